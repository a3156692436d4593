package e2e_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/lab/cluster"
)

func TestBadAnnotationsNameTheLikelyIntent(t *testing.T) {
	s := newScene(t, "slips")
	// None of these is complete enough to get a proxy.
	slips := []struct {
		obj                    client.Object
		name, manifest, advice string
	}{
		{&corev1.Service{}, "misspelt", appService("misspelt", `tailscale.com/exposed: "true"`), "you may mean tailscale.com/expose"},
		{&corev1.Service{}, "prefix", appService("prefix", `tailscale.io/expose: "true"`), "you may mean tailscale.com/expose"},
		{&corev1.Service{}, "value", appService("value", `tailscale.com/expose: "yes"`), `write exactly "true"`},
		{&corev1.Service{}, "unexposed", appService("unexposed", "tailscale.com/hostname: slips"), "the Service is not exposed"},
		{&corev1.Service{}, "misplaced", appService("misplaced", `tailscale.com/funnel: "true"`), "set it on an Ingress"},
		{&corev1.Service{}, "dotted", appService("dotted", `tailscale.com/expose: "true"`, "tailscale.com/hostname: slips.example.com"), "without the tailnet's domain"},
		{&corev1.Service{}, "label", `{apiVersion: v1, kind: Service, metadata: {name: label, labels: {tailscale.com/expose: "true"}}, spec: {clusterIP: None}}`, "move it to metadata.annotations"},
		{&networkingv1.Ingress{}, "funel", ingress("funel", toService("missing"), `tailscale.com/funel: "true"`), "you may mean tailscale.com/funnel"},
		{&networkingv1.Ingress{}, "grouped", ingress("grouped", toService("missing"), on("slips"), `tailscale.com/funnel: "true"`), "without tailscale.com/proxy-group"},
		{&networkingv1.Ingress{}, "legacy", "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: legacy, annotations: {kubernetes.io/ingress.class: tailscale}}, spec: {" + toService("missing") + "}}", "spec.ingressClassName"},
		{&tsv1.Connector{}, "slips", "{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: slips, annotations: {tailscale.com/tags: 'tag:prod'}}, spec: {replicas: 0, exitNode: true}}", "set spec.tags"},
	}
	var manifests []string
	for _, slip := range slips {
		manifests = append(manifests, slip.manifest)
	}
	s.apply(manifests...)
	for _, slip := range slips {
		s.awaitEvent(slip.obj, slip.name, "Warning", slip.advice)
	}
}

func TestObjectsOfOtherClassesAreNeverWritten(t *testing.T) {
	s := newScene(t, "other-classes")
	ours := s.scene(t, "other-classes-marker")
	t.Cleanup(ours.clear)
	// A warning about a later object of each kind shows that the operator has seen the earlier ones.
	awaitSeen := func(marker string) {
		ours.apply(appService(marker, "tailscale.com/nonsense: x"), ingress(marker, toService("missing")))
		ours.awaitEvent(&corev1.Service{}, marker, "UnknownAnnotation")
		ours.awaitEvent(&networkingv1.Ingress{}, marker, "InvalidIngressBackend")
	}
	mark, err := s.cluster.Mark()
	check(t, err)
	const settings = `annotations: {tailscale.com/hostname: other, tailscale.com/funnel: "true", tailscale.com/proxy-group: other, tailscale.com/nonsense: x}`
	s.apply(appService("plain"),
		"{apiVersion: v1, kind: Service, metadata: {name: classless}, spec: {type: LoadBalancer, "+toApp("web")+"}}",
		"{apiVersion: v1, kind: Service, metadata: {name: metal, "+settings+"}, spec: {type: LoadBalancer, loadBalancerClass: example.com/metal, "+toApp("web")+"}}",
		"{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: nginx, "+settings+"}, spec: {ingressClassName: nginx, "+toService("plain")+"}}",
		"{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: classless, "+settings+"}, spec: {"+toService("plain")+"}}")
	s.kubectl("patch", "service/metal", "ingress/nginx", "--subresource=status", "--type=merge", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "198.51.100.1"}]}}}`)
	awaitSeen("created")
	s.kubectl("delete", "services,ingresses", "--all")
	awaitSeen("deleted")

	writes, err := s.cluster.WritesSince(mark)
	check(t, err)
	byOperator := writes.ByServiceAccountsOf(s.cluster.Namespace)
	in := func(ns string) cluster.Writes {
		return byOperator.Where(func(w cluster.Write) bool { return w.Namespace == ns })
	}
	if len(in(s.ns)) > 0 || len(in(ours.ns)) == 0 {
		t.Errorf("the operator wrote %v among the other classes, and %d times among its own", in(s.ns), len(in(ours.ns)))
	}
}
