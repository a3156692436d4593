package status

import (
	"strings"
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

func TestExposureWithoutItsObjectHasARow(t *testing.T) {
	const serving = exposure + "status: {serving: 1, replicas: 1}"
	hidden := snapshotOf(t, deployed, serving)
	hidden.Hidden[towlinev1.SourceService] = true
	for name, s := range map[string]*Snapshot{"with no operator": snapshotOf(t, serving), "with Services hidden": hidden} {
		if rows := s.Rows(); len(rows) != 1 || rows[0].State != Serving {
			t.Errorf("%s, the rows are %+v", name, rows)
		}
	}
}

func TestTailscalesOperatorIsNoted(t *testing.T) {
	const deployment = `apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, status: {readyReplicas: 1},
 spec: {template: {spec: {containers: [{name: operator, args: [], env: [{name: PROXY_IMAGE}, {name: OPERATOR_SECRET}]}]}}}`
	theirs, ours := snapshotOf(t, deployment).Notes(), snapshotOf(t, strings.Replace(deployment, "[]", "[operator]", 1)).Notes()
	if len(theirs) != 1 || !strings.Contains(theirs[0], "is Tailscale's") || len(ours) > 0 {
		t.Errorf("the notes are %q for Tailscale's operator, and %q for ours", theirs, ours)
	}
}

func TestASettingFromAConfigMapClaimsALoadBalancer(t *testing.T) {
	s := snapshotOf(t,
		`apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, spec: {template: {spec: {containers: [{name: operator, envFrom: [{configMapRef: {name: settings}}]}]}}}`,
		`apiVersion: v1, kind: Service, metadata: {namespace: shop, name: db}, spec: {type: LoadBalancer, clusterIP: 10.0.0.9, ports: [{port: 80}]},
 status: {loadBalancer: {ingress: [{ip: 100.64.0.1}]}}`)
	s.Hidden[KindExposure] = true
	if rows := s.Rows(); len(rows) != 1 || strings.Join(rows[0].Addresses, " ") != "100.64.0.1" {
		t.Errorf("the rows are %+v, want one with the Service's address", rows)
	}
}

func TestUnreadableSettingsAreNoted(t *testing.T) {
	notes := snapshotOf(t, `apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, status: {readyReplicas: 1},
 spec: {template: {spec: {containers: [{name: operator, envFrom: [{secretRef: {name: absent}}]}]}}}`).Notes()
	if len(notes) != 1 || !strings.Contains(notes[0], "defaults are assumed") {
		t.Errorf("the notes are %q", notes)
	}
}
