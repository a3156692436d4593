package e2e_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/gatewayapi"
)

// TestClosedUnlessOpened tries each guard and each closing edit with real packets, on a dual-stack cluster.
func TestClosedUnlessOpened(t *testing.T) {
	t.Parallel()
	s := newWorld(t, worldOptions{Cluster: lab.ClusterOptions{Family: lab.DualStack}}).scene(t, "shop")
	s.apply(group("in", "ingress", 1), group("out", "egress", 1), backend("web"))
	s.sideBySide(3, parts{
		"a standalone Service": func(s *scene) { s.checkServiceGuards("alone") },
		"a shared Service":     func(s *scene) { s.checkServiceGuards("shared", on("in")) },
		"another controller":   (*scene).checkForeignGuards,
		"an invalid Ingress":   (*scene).checkInvalidIngressCloses,
		"a move":               (*scene).checkMovingIngressFollows,
		"invalid egress":       (*scene).checkInvalidEgressCloses,
		"a kept device":        (*scene).checkMoveKeepsDevice,
		"another namespace":    (*scene).checkOtherNamespace,
	})
}

func (s *scene) checkServiceGuards(name string, annotations ...string) {
	svc, user, echo := &corev1.Service{}, s.user(), []uint16{7}
	opens := func(addrs []netip.Addr) {
		for _, addr := range addrs {
			user.open("tcp", netip.AddrPortFrom(addr, 7), 1)
			user.open("udp", netip.AddrPortFrom(addr, 7), 1)
		}
	}
	s.apply(tailnetService(name, ourLoadBalancer+toApp("web"), append(annotations, "towline.dev/allow: "+control.DefaultUser)...))
	addrs := user.resolve(name)
	opens(addrs)
	s.setAnnotation(svc, name, "towline.dev/allow", "tag:prod")
	user.awaitClosed(echo, addrs...)

	s.t.Log("an IPv4 range judges the device, whichever family it calls over")
	s.setAnnotation(svc, name, "towline.dev/allow", "tag:prod, "+s.laptop.IPv4.String())
	opens(addrs)
	s.patch(svc, name, `{"spec": {"loadBalancerSourceRanges": ["203.0.113.0/24"]}}`)
	user.awaitClosed(echo, addrs...)
	s.awaitEvent(svc, name, "Warning SourceRangesExcludeTailnet")
	s.patch(svc, name, `{"spec": {"loadBalancerSourceRanges": ["100.64.0.0/10"]}}`)
	opens(addrs)

	s.t.Log("a rule closes an invalid Service too")
	s.patch(svc, name, `{"metadata": {"annotations": {"tailscale.com/tags": "no tag", "towline.dev/allow": "tag:prod"}}}`)
	user.awaitClosed(echo, addrs...)
}

func (s *scene) checkForeignGuards() {
	const name, nginx = "orders", "nginx.ingress.kubernetes.io/"
	ing, url := &networkingv1.Ingress{}, s.url(name, "/")
	s.apply(ingress(name, toService("web"), on("in"),
		nginx+"auth-type: basic", nginx+"whitelist-source-range: "+s.laptop.IPv4.String(), nginx+"rewrite-target: /"))
	s.awaitStatus(url, http.StatusForbidden)
	s.awaitEvent(ing, name, "Warning ForeignGuard", "auth-type", "towline.dev/waive-guards")
	s.awaitEvent(ing, name, "Warning ForeignAnnotation", "URLRewrite")
	s.setAnnotation(ing, name, "towline.dev/waive-guards", nginx+"auth-type")
	s.awaitApp(url, "web")

	s.t.Log("a path rule needs no path of its own")
	s.setAnnotation(ing, name, "towline.dev/allow-paths", "/admin: tag:prod")
	s.awaitStatus(url+"admin/users", http.StatusForbidden)
	s.awaitApp(url, "web")
	s.setAnnotation(ing, name, nginx+"whitelist-source-range", "100.127.255.0/24")
	s.awaitStatus(url, http.StatusForbidden)
}

func prefixPaths(backends ...string) (spec string) {
	for i, service := range backends {
		spec += fmt.Sprintf("{path: /p%d, pathType: Prefix, backend: {service: {name: %s, port: {number: 80}}}}, ", i, service)
	}
	return "rules: [{http: {paths: [" + spec + "]}}]"
}

func (s *scene) checkInvalidIngressCloses() {
	const name, plain = "wiki", "tailscale.com/http-endpoint: enabled"
	s.apply(ingress(name, prefixPaths("web", "web"), on("in"), plain))
	s.awaitApp(s.url(name, "/p1"), "web")
	s.awaitApp("http://"+s.fqdn(name)+"/p0", "web")

	s.apply(ingress(name, prefixPaths("web"), on("misspelt")))
	s.awaitStatus(s.url(name, "/p1"), http.StatusNotFound)
	s.user().awaitClosed([]uint16{80}, s.user().resolve(name)...)
	s.awaitApp(s.url(name, "/p0"), "web")

	s.apply(ingress(name, prefixPaths("oauth2-proxi"), on("in")))
	s.awaitStatus(s.url(name, "/p0"), http.StatusServiceUnavailable)
}

// checkMovingIngressFollows moves an Ingress to a group that has no replica, so its old name serves for good.
func (s *scene) checkMovingIngressFollows() {
	const headless = "{apiVersion: v1, kind: Service, metadata: {name: pods}, spec: {clusterIP: None, selector: {app: %s}, ports: [{port: " +
		"80, targetPort: 8080}]}}"
	s.apply(appPods("next", 1), group("empty", "ingress", 0), fmt.Sprintf(headless, "web"),
		ingress("before", prefixPaths("pods", "web"), on("in")))
	s.awaitApp(s.url("before", "/p1"), "web")
	s.patch(&networkingv1.Ingress{}, "before", `{"metadata": {"annotations": {"tailscale.com/proxy-group": "empty"}}, "spec": {"tls": [{"hosts": ["after"]}],
		"rules": [{"http": {"paths": [{"path": "/p0", "pathType": "Prefix", "backend": {"service": {"name": "pods", "port": {"number": 80}}}}]}}]}}`)
	s.awaitStatus(s.url("before", "/p1"), http.StatusNotFound)
	s.apply(fmt.Sprintf(headless, "next"))
	s.awaitApp(s.url("before", "/p0"), "next")
}

func (s *scene) checkInvalidEgressCloses() {
	s.announce(s.laptop.Netns, "laptop", 7000, 7001)
	s.apply(egressTo("db", s.laptop.IPv4.String(), []string{"7000", "7001"}, on("out")))
	pod := s.clientPod("client")
	pod.reaches("db:7001", "laptop", "tcp")
	svc := &corev1.Service{}
	s.patch(svc, "db", `{"metadata": {"annotations": {"tailscale.com/proxy-group": "misspelt"}}, "spec": {"ports": [{"name": "tcp-7000", "port": 7000}]}}`)
	s.awaitEvent(svc, "db", "Warning ProxyGroupNotFound")
	pod.misses("db:7001", "laptop")
	pod.reaches("db:7000", "laptop", "tcp")
	s.setAnnotation(svc, "db", "tailscale.com/tailnet-ip", "not-a-target")
	pod.misses("db:7000", "laptop")
	s.patch(svc, "db", fmt.Sprintf(
		`{"metadata": {"annotations": {"tailscale.com/proxy-group": "out", "tailscale.com/tailnet-ip": "%s"}}}`, s.laptop.IPv4))
	pod.reaches("db:7000", "laptop", "tcp")
}

func (s *scene) checkMoveKeepsDevice() {
	const name, keep = "kept", `towline.dev/keep-device: "true"`
	s.apply(tailnetService(name, toApp("web"), keep))
	s.awaitApp("http://"+s.fqdn(name), "web")
	device := s.deviceNamed(name, "")
	s.apply(tailnetService(name, toApp("web"), keep, on("in")))
	s.awaitEvent(&corev1.Service{}, name, "Warning DeviceKept")
	s.awaitApp("http://"+s.fqdn(name), "web")

	s.setAnnotation(&corev1.Service{}, name, "tailscale.com/hostname", "moved")
	s.exposure(towlinev1.SourceService, name, func(e *towlinev1.Exposure) bool { return e.Spec.Shared != nil && e.Ready() })
	if now, _ := s.tailnet.DeviceNamed(name); now.ID != device.ID {
		s.t.Errorf("the device went from %q to %q", device.ID, now.ID)
	}
}

func (s *scene) checkOtherNamespace() {
	billing, db := s.scene(s.t, "billing"), &corev1.Service{}
	billing.apply(backend("db"))
	billing.get(db, "db")
	const external = "{apiVersion: v1, kind: Service, metadata: {name: hop}, spec: {type: ExternalName, externalName: " +
		"db.billing.svc.cluster.local}}"
	const slice = `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: sliced, labels: {kubernetes.io/service-name: sliced}},
  addressType: IPv4, ports: [{port: 7000}], endpoints: [{addresses: [%s]}]}`
	s.apply(external, fmt.Sprintf(slice, s.addressesOfPod("billing", "app", "db")[0]),
		tailnetService("named", "type: ExternalName, externalName: db.billing"),
		tailnetService("numbered", "type: ExternalName, externalName: "+db.Spec.ClusterIP),
		tailnetService("resolved", "type: ExternalName, externalName: hop.shop.svc.cluster.local"),
		tailnetService("sliced", "ports: [{port: 7000}]"))
	all := []string{"named", "numbered", "resolved", "sliced"}
	refused := func() {
		for _, name := range all {
			s.awaitProxyCondition(name, false, tsv1.ReasonProxyInvalid, "leads into namespace billing", "ReferenceGrant")
		}
	}
	refused()
	s.user().awaitClosed([]uint16{app.EchoPort}, s.user().resolve("resolved")...)

	check(s.t, gatewayapi.Install(s.t.Context(), s.cluster, gatewayapi.Standard, "referencegrants"))
	billing.apply(`{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {name: shop},
  spec: {from: [{group: "", kind: Service, namespace: shop}], to: [{group: "", kind: Service, name: db}]}}`)
	var addrs []netip.Addr
	for _, name := range all {
		addrs = append(addrs, s.user().resolve(name)[0])
		s.user().hold(addrs[len(addrs)-1], app.EchoPort)
	}

	s.t.Log("without the grant they close, and keep their devices")
	billing.remove(gatewayObject("ReferenceGrant"), "shop")
	refused()
	s.user().awaitClosed([]uint16{app.EchoPort}, addrs...)
	s.user().awaitPing(addrs...)
}

// checkTagOwners relies on the lab's policy, which gives tag:prod to the operator's tag, and that to nobody.
func (h headscaleScene) checkTagOwners() {
	const name, foreign = "climber", "tag:k8s-operator"
	svc := &corev1.Service{}
	h.apply(tailnetService(name, toApp("web"), "tailscale.com/tags: "+foreign),
		tailnetService("tagged", toApp("web"), on(headscaleGroup), "tailscale.com/tags: tag:prod"))
	h.awaitProxyCondition(name, false, tsv1.ReasonProxyInvalid, foreign, "tagOwners")
	h.awaitCondition(svc, "tagged", tsv1.ConditionIngressSvcValid, false, "a shared address has no tags")

	h.setAnnotation(svc, name, "tailscale.com/tags", "tag:prod")
	before := h.node(name, isOnline)
	// An invalid Service keeps only what it had, so it must serve before the next edit.
	h.awaitApp("http://"+before.IPAddresses[0].String(), "web")
	h.setAnnotation(svc, name, "tailscale.com/tags", "tag:prod,"+foreign)
	h.awaitProxyCondition(name, false, tsv1.ReasonProxyInvalid, foreign)
	h.awaitApp("http://"+before.IPAddresses[0].String(), "web")
	if after := h.node(name, isOnline); after.ID != before.ID || len(after.Tags) != 1 || after.Tags[0] != "tag:prod" {
		h.t.Errorf("the node went from %+v to %+v", before, after)
	}
	h.remove(svc, name)
}
