package takeover

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab/apiserver"
	"github.com/towline-k8s/towline/test/must"
)

// newerCRDs are the chart's, as a later release of upstream's might have grown them.
func newerCRDs(t *testing.T) map[string]*definition {
	rendered, err := renderWith(t, nil)
	must.Succeed(t, err)
	crds := map[string]*definition{}
	for _, obj := range rendered.crds() {
		crd := &definition{}
		must.Succeed(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, crd))
		if kind := crd.Spec.Names.Kind; slices.Contains([]string{"ProxyGroup", "Connector", "Tailnet", "DNSConfig"}, kind) {
			crd.Labels, crds[kind] = nil, crd
		}
	}
	text := properties{Type: "string"}
	group := schemaOf(*crds["ProxyGroup"], "v1alpha1").Properties["spec"].Properties
	group["zone"], group["unused"] = text, text
	group["weight"] = properties{Type: "integer", Default: &apiextensionsv1.JSON{Raw: []byte("1")}}
	pod := schemaOf(*crds["DNSConfig"], "v1alpha1").Properties["spec"].Properties["nameserver"].Properties["pod"]
	pod.Properties["tolerations"].Items.Schema.Properties["until"] = text
	for kind, stored := range map[string]bool{"Connector": false, "Tailnet": true, "DNSConfig": false} {
		versions := &crds[kind].Spec.Versions
		next := (*versions)[0]
		next.Name, next.Storage, (*versions)[0].Storage = "v1", stored, !stored
		*versions = append(*versions, next)
	}
	for _, kind := range []string{"Tunnel", "Idle"} {
		plural := strings.ToLower(kind) + "s"
		crds[kind] = &definition{ObjectMeta: metav1.ObjectMeta{Name: plural + ".tailscale.com"}, Spec: crds["ProxyGroup"].Spec}
		crds[kind].Spec.Names = apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural}
	}
	return crds
}

// newerObjects are in use, but for those named gone, which only show that their kinds are served.
const newerObjects = `
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: zoned}, spec: {type: ingress, zone: a, weight: 2}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: plain}, spec: {type: ingress}}
---
{apiVersion: tailscale.com/v1alpha1, kind: DNSConfig, metadata: {name: names},
 spec: {nameserver: {pod: {nodeSelector: {a: b}, imagePullSecrets: [{name: pull}], tolerations: [{key: a}, {key: b, until: noon}]}}}}
---
{apiVersion: tailscale.com/v1, kind: Connector, metadata: {name: exit}, spec: {exitNode: true}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Tunnel, metadata: {name: deep}, spec: {type: egress}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Idle, metadata: {name: gone}, spec: {type: egress}}
---
{apiVersion: tailscale.com/v1, kind: Tailnet, metadata: {name: gone}, spec: {credentials: {secretName: a}}}
`

func TestPlanForARenamedAndNewerUpstream(t *testing.T) {
	scheme, ctx := testScheme(t), t.Context()
	must.Succeed(t, apiextensionsv1.AddToScheme(scheme))
	server := apiserver.New(t, apiserver.Options{Scheme: scheme})
	c := server.Client
	for _, crd := range newerCRDs(t) {
		must.Succeed(t, c.Create(ctx, crd))
	}
	objects, err := parseManifest(newerObjects)
	must.Succeed(t, err)
	for _, obj := range objects {
		// A new kind is served a moment later.
		served := func(ctx context.Context) (bool, error) { err = c.Create(ctx, obj.DeepCopy()); return err == nil, nil }
		must.Succeed(t, errors.Join(wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, served), err))
		if obj.GetName() == "gone" {
			must.Succeed(t, c.Delete(ctx, obj))
		}
	}
	operator := load(t, "operator.yaml")[0].(*appsv1.Deployment)
	operator.Name, operator.Spec.Template.Labels["app"] = "ts-mesh", "ts-mesh"
	operator.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "ts-mesh"}}
	for _, obj := range []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: operator.Namespace}}, operator} {
		must.Succeed(t, c.Create(ctx, obj))
	}

	cluster, err := Connect(ctx, c, server.Config, "")
	must.Succeed(t, err)
	plan, err := cluster.PlanTakeover(ctx, Options{})
	must.Succeed(t, err)
	want := []string{
		"Connector exit is written as version v1,",
		"DNSConfig names sets spec.nameserver.pod.tolerations[1].until,",
		"ProxyGroup zoned sets spec.weight,",
		"ProxyGroup zoned sets spec.zone,",
		"tailnets.tailscale.com are stored as version v1,",
		"Tunnel deep is of a kind",
	}
	if !slices.EqualFunc(plan.Obstacles, want, strings.HasPrefix) {
		t.Errorf("the obstacles are:\n%s\nwant:\n%s", strings.Join(plan.Obstacles, "\n"), strings.Join(want, "\n"))
	}
	_, err = cluster.PlanTakeover(ctx, Options{Values: Values{"fullnameOverride": "other"}})
	if err == nil || !strings.Contains(err.Error(), "would rename Deployment ts-mesh to other") {
		t.Errorf("with another name: got %v", err)
	}
}
