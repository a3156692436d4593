package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/lab/control"
)

const sweepValues = "{sweepInterval: 5s, operatorConfig: {logging: debug}}"

// awaitSweeps waits until debris would have gone, had the sweep seen it as such.
func (s *scene) awaitSweeps() {
	s.t.Helper()
	goal := -1
	s.eventually(func(ctx context.Context) error {
		var pods corev1.PodList
		if err := s.cluster.Client.List(ctx, &pods, client.InNamespace(s.cluster.Namespace),
			client.MatchingLabels{"app": "operator"}); err != nil || len(pods.Items) != 1 {
			return fmt.Errorf("the operator has %d Pods (%w)", len(pods.Items), err)
		}
		log, err := s.cluster.Agent.Logs(s.cluster.Namespace, pods.Items[0].Name)
		sweeps := strings.Count(log, "swept")
		if goal < 0 {
			goal = sweeps + 3
		}
		if err == nil && sweeps < goal {
			err = fmt.Errorf("%d sweeps to go", goal-sweeps)
		}
		return err
	})
}

// plantFleet leaves a fleet's ledger and Secret behind, with an offline device
// that only the ledger proves to be ours.
func (s *scene) plantFleet(name, parentType, kept string) {
	device := s.tailnet.AddOfflineDevice(name, "tag:k8s")
	labels := fmt.Sprintf(`tailscale.com/managed: "true", tailscale.com/parent-resource: %[1]s, tailscale.com/parent-resource-ns: shop,
  tailscale.com/parent-resource-type: %[2]s, towline.dev/fleet: %[1]s`, name, parentType)
	check(s.t, s.cluster.Apply(s.t.Context(), fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: tailscale, name: %[1]s-devices, labels: {%[2]s, towline.dev/part: ledger}},
  data: {devices.json: '{"kept": %[3]q, "devices": {"0": {"id": %[4]q}}}'}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: tailscale, name: %[1]s-0, labels: {%[2]s}}}`, name, labels, kept, device.ID)))
}

// plantDebris leaves one of each thing that the sweep removes, named junk-...,
// and next to each a thing that it must not, named precious-....
func (s *scene) plantDebris() {
	s.plantFleet("junk-fleet", "svc", "")
	s.plantFleet("precious-kept", "svc", "precious-kept")
	s.plantFleet("precious-unknown", "future", "")
	s.tailnet.AddOfflineDevice("junk-device", "tag:k8s", ownerTag)
	s.tailnet.AddOfflineDevice("precious-device", "tag:k8s")
	for name, owner := range map[string]string{"junk": "cluster-east", "precious": "cluster-west"} {
		_, err := s.tailnet.PutService(control.ServiceSpec{Name: "svc:" + name + "-address",
			Ports: []string{"tcp:443"}, Tags: []string{"tag:k8s"},
			Annotations: map[string]string{ownerAnnotation: fmt.Sprintf(`{"ownerRefs":[{"operatorID":%q}]}`, owner)}})
		check(s.t, err)
		_, err = s.tailnet.CreateKey(control.KeySpec{Tags: []string{"tag:k8s"},
			Description: "towline " + names.Hash(12, owner) + " " + name + "-key"})
		check(s.t, err)
	}
}

// planted lists what is left of the things whose names begin with a prefix.
func (s *scene) planted(prefix string) []string {
	all, err := s.inventory(s.t.Context())
	check(s.t, err)
	for _, device := range s.tailnet.Devices() {
		all = append(all, "device "+device.Label)
	}
	for _, key := range s.tailnet.Keys() {
		if key.State == control.KeyUnused {
			all = append(all, key.Description)
		}
	}
	return slices.DeleteFunc(all, func(item string) bool { return !strings.Contains(item, prefix) })
}

func (s *scene) awaitPlanted(prefix string, want int) {
	s.t.Helper()
	s.eventually(func(context.Context) error {
		if left := s.planted(prefix); len(left) != want {
			return fmt.Errorf("%q are left, want %d things", left, want)
		}
		return nil
	})
}

func (s *scene) checkPlanted(prefix string, want int, when string) {
	s.t.Helper()
	if left := s.planted(prefix); len(left) != want {
		s.t.Fatalf("%s, %q are left, want %d things", when, left, want)
	}
}

// checkBadListings lets each replace the one before with no gap, and ends with the last.
func (s *scene) checkBadListings(last interface{ Remove() }) {
	d, _ := s.tailnet.DeviceNamed("front-0")
	partial := fmt.Sprintf(`{"devices": [{"nodeId": %q, "name": %q, "machineKey": %q, "tags": ["tag:k8s", %q], "authorized": true}]}`,
		d.ID, d.Name, d.MachineKey, ownerTag)
	for name, fault := range map[string]control.Fault{
		"empty":       {Path: "/devices", Body: `{"devices": []}`},
		"partial":     {Path: "/devices", Body: partial},
		"failed":      {Path: "/devices", Status: http.StatusInternalServerError},
		"unparseable": {Path: "/vip-services", Reply: control.ReplyMalformed},
	} {
		next := s.tailnet.Inject(fault)
		last.Remove()
		last = next
		s.awaitSweeps()
		s.checkPlanted("junk-", 6, "after a listing that is "+name)
	}
	last.Remove()
}

func TestSweep_Slow(t *testing.T) {
	t.Parallel()
	s := newWorld(t, worldOptions{Values: []string{ownerValues, sweepValues}, Prepare: defineOwnerTag}).scene(t, "shop")
	s.plantDebris()
	stale := s.tailnet.AddOfflineDevice("own", "tag:k8s", ownerTag)
	s.awaitSweeps()
	s.checkPlanted("junk-", 6, "in an empty cluster")

	outage := s.tailnet.Inject(control.Fault{Method: http.MethodGet, Path: "/vip-services", Reply: control.ReplyEmpty})
	s.apply(backend("web"), group("front", "ingress", 1), ingress("shared", toService("web"), on("front")),
		exposedAs("own", "own"), exposedAs("spare", "spare"))
	own := s.deviceNamed("own", stale.ID)
	s.awaitCondition(&corev1.Service{}, "spare", tsv1.ConditionProxyReady, true)
	s.awaitApp(s.url("shared", "/"), "web")
	s.checkBadListings(outage)

	check(t, s.cluster.Apply(t.Context(), `{apiVersion: v1, kind: Secret, metadata: {namespace: tailscale, name: junk-certificate, annotations: {towline.dev/exposure: shared.junk},
  labels: {tailscale.com/managed: "true", tailscale.com/secret-type: certs, tailscale.com/parent-resource-type: ingress, towline.dev/fleet: front}}}`))
	s.awaitPlanted("junk-", 0)
	s.awaitSweeps()
	s.checkPlanted("precious-", 9, "after the sweep")

	t.Run("a kept device is let go as documented", func(t *testing.T) {
		command := strings.NewReplacer("NAMESPACE", "shop", "NAME", "boxed").Replace(documentedCommands(t, "operate/names.md")[0])
		s := s.in(t)
		s.apply(exposedAs("boxed", "boxed", keepDevice))
		s.awaitCondition(&corev1.Service{}, "boxed", tsv1.ConditionProxyReady, true)
		s.remove(&corev1.Service{}, "boxed")
		s.awaitPlanted("ts-boxed", 2)
		s.awaitSweeps()
		s.checkPlanted("ts-boxed", 2, "while it is kept")
		check(t, s.runScript(t.Context(), t.TempDir(), command))
		s.awaitNoTrace("boxed")
	})
	t.Run("a credential for another tailnet destroys nothing", func(t *testing.T) { s.in(t).checkWrongCredential(own) })
}

func (s *scene) checkWrongCredential(own control.Device) {
	other, err := theLab.NewTailnet(control.Options{Domain: "wrong.ts.net"})
	check(s.t, err)
	defer func() { _ = other.Close() }()
	other.AddOfflineDevice("bystander", ownerTag)
	credential := other.AddCredential(control.Credential{})
	check(s.t, s.cluster.Install(s.t.Context(), ownerValues, sweepValues,
		fmt.Sprintf("{loginServer: %q, oauth: {clientId: %q, clientSecret: %q}}",
			s.cluster.LoginServer(other), credential.ClientID, credential.Secret)))

	s.awaitCondition(&corev1.Service{}, "own", tsv1.ConditionProxyReady, true, own.IPv4.String(), "the credential is for tailnet wrong.ts.net")
	s.awaitEvent(&networkingv1.Ingress{}, "shared", "Warning", "WrongTailnet")
	s.remove(&corev1.Service{}, "spare")
	s.awaitSweeps()
	s.awaitApp("http://"+own.IPv4.String(), "web")
	s.awaitApp(s.url("shared", "/"), "web")
	if writes := slices.DeleteFunc(other.Calls(), func(c control.Call) bool { return !c.IsWrite() }); len(writes) > 0 {
		s.t.Errorf("the other tailnet was written to: %+v", writes)
	}

	// The device of the deleted Service was not forgotten.
	check(s.t, s.cluster.Install(s.t.Context(), ownerValues, sweepValues))
	s.awaitNoTrace("spare")
	s.awaitApp("http://"+own.IPv4.String(), "web")
}
