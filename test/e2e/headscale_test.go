package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/headscale"
)

// TestHeadscale runs against the real server if HEADSCALE_BIN is set, else against the lab's model.
func TestHeadscale(t *testing.T) {
	t.Parallel()
	h := newHeadscaleScene(t)
	h.awaitPrinted("doctor -n headscale ingress/first", 0,
		"ok +credentials +Headscale accepts Secret operator-headscale", "ok +tags", "ok +device +in the tailnet: edge-0")
	t.Run("rotation", func(t *testing.T) { h.part(headscaleScene.checkRotation)(h.in(t)) })
	h.sideBySide(3, parts{
		"failover":        h.part(headscaleScene.checkFailover),
		"shared Ingress":  h.part(headscaleScene.checkSharedIngress),
		"shared Service":  h.part(headscaleScene.checkSharedService),
		"standalone":      h.part(headscaleScene.checkStandalone),
		"signed identity": h.part(headscaleScene.checkSigning),
		"own domains":     h.part(headscaleScene.checkOwnDomains),
		"Connector":       h.part(headscaleScene.checkConnector),
		"Gateways":        h.part(headscaleScene.checkGateways),
		"tags":            h.part(headscaleScene.checkTagOwners),
		"egress":          h.part(headscaleScene.checkEgress),
		"Tailnet":         h.part(headscaleScene.checkFurtherServer),
	})
	t.Run("pool", func(t *testing.T) {
		h.scene = h.in(t)
		h.checkPool()
	})
	t.Run("expired key and restart", func(t *testing.T) {
		h.scene = h.in(t)
		h.checkExpiredKey()
	})
	t.Run("uninstall", func(t *testing.T) {
		h.scene = h.in(t)
		h.uninstall("", []string{"removed device " + headscaleGroup + "-0"}, "--yes", "--details")
		h.awaitNoNode(func(n headscale.Node) bool { return slices.Contains(n.Tags, "tag:k8s") })
	})
}

func (h headscaleScene) checkSharedIngress() {
	h.awaitCondition(&tsv1.ProxyGroup{}, headscaleGroup, "NamesOffered", true,
		"dns: {nameservers: {split: {k8s.example.com: [100.100.0.1]}}}", `"autoApprovers": {"routes": {"100.100.0.0/24": ["tag:k8s"]}}`)
	if got := h.awaitApp(inZone("first"), "web").Headers; got.Get("Tailscale-User-Login") != control.DefaultUser ||
		got.Get("X-Forwarded-For") != h.laptop.IPv4.String() {
		h.t.Errorf("the backend is told %v", got)
	}

	host := "shop." + headscaleZone
	h.apply(strings.Replace(ingress("shop", toService("web"), on(headscaleGroup)), "hosts: [shop]", "hosts: [shop], secretName: shop-tls", 1))
	route, before := h.route(towlinev1.SourceIngress, "shop"), h.pods(headscaleGroup)
	h.kubectl("wait", "ingress/shop", "--for=jsonpath={.status.loadBalancer.ingress[0].hostname}="+host, fmt.Sprint("--timeout=", *patience))
	for range 2 { // The second is a renewal.
		h.serveCertificate(h.ns, "shop-tls", host, host)
	}
	if after := h.pods(headscaleGroup); !maps.Equal(after, before) {
		h.t.Errorf("the Pods went from %v to %v", before, after)
	}

	h.remove(&networkingv1.Ingress{}, "shop")
	h.awaitNoNode(func(n headscale.Node) bool { return slices.Contains(n.AvailableRoutes, route) })
	h.eventually(func(ctx context.Context) error {
		addrs, err := h.laptop.LookupHost(ctx, host)
		if dnsErr, ok := errors.AsType[*net.DNSError](err); !ok || !dnsErr.IsNotFound {
			return fmt.Errorf("%s resolves to %v (%w)", host, addrs, err)
		}
		return nil
	})
}

func (h headscaleScene) checkSharedService() {
	const expose = `tailscale.com/expose: "true"`
	h.apply(backend("echo", expose, on(headscaleGroup)))
	route := h.route(towlinev1.SourceService, "echo")
	if !headscaleRange.Contains(route.Addr()) {
		h.t.Errorf("%s is outside %s", route, headscaleRange)
	}
	h.user().checkEchoes(app.EchoPort, route.Addr())
	h.user().awaitPing(route.Addr())
	h.user().awaitClosed([]uint16{app.HTTPPort, 9002}, route.Addr())
	h.awaitApp("http://headscale-echo."+headscaleZone, "echo")

	// Others take the address, and then the Service is moved to one that no policy approves.
	_, err := h.server.AddOfflineNode(h.t.Context(), "squatter", "tag:prod", route)
	check(h.t, err)
	h.awaitEvent(&corev1.Service{}, "echo", "AddressClash", "squatter")
	h.setAnnotation(&corev1.Service{}, "echo", "towline.dev/address", h.laptop.IPv4.String())
	h.awaitCondition(&corev1.Service{}, "echo", tsv1.ConditionIngressSvcConfigured, false, `node "laptop"`, "choose another")
	h.user().hold(route.Addr(), app.EchoPort)()

	h.setAnnotation(&corev1.Service{}, "echo", "towline.dev/address", "100.102.0.7")
	h.awaitCondition(&corev1.Service{}, "echo", tsv1.ConditionIngressSvcConfigured, false,
		`"autoApprovers": {"routes": {"100.102.0.7/32": ["tag:k8s"]}}`)
	h.setAnnotation(&corev1.Service{}, "echo", "towline.dev/address", "100.100.0.2")
	h.awaitCondition(&corev1.Service{}, "echo", tsv1.ConditionIngressSvcConfigured, true)
	h.user().hold(netip.MustParseAddr("100.100.0.2"), app.EchoPort)()
}

func (h headscaleScene) checkFailover() {
	h.apply(group("pair", "ingress", 2), ingress("steady", toService("web"), on("pair")))
	h.awaitCondition(&tsv1.ProxyGroup{}, "pair", tsv1.ConditionProxyGroupReady, true)
	route := h.route(towlinev1.SourceIngress, "steady")
	h.awaitApp(inZone("steady"), "web")
	h.rollUnderLoad("pair", inZone("steady"), 4)

	h.route(towlinev1.SourceIngress, "steady")
	primary := "pair-1"
	if slices.Contains(h.node("pair-0", isOnline).SubnetRoutes, route) {
		primary = "pair-0"
	}
	release := h.killUnderLoad(primary, inZone("steady"), 4)
	release()
}

func (h headscaleScene) checkStandalone() {
	h.apply(ingress("alone", toService("web"), `tailscale.com/funnel: "true"`),
		backend("plain", `tailscale.com/expose: "true"`, "tailscale.com/hostname: plain"))
	h.awaitEvent(&networkingv1.Ingress{}, "alone", "Warning", "Headscale has no Funnel")
	h.awaitApp(amongNodes("alone"), "web")
	if events := h.kubectl("get", "events", "--field-selector=involvedObject.name=alone"); strings.Contains(events, "HTTPSNotEnabled") {
		h.t.Errorf("a missing ACME challenge is reported:\n%s", events)
	}

	first := h.node("plain", isOnline)
	h.user().checkEchoes(app.EchoPort, first.IPAddresses...)
	check(h.t, h.server.Call(h.t.Context(), "DELETE", "/node/"+first.ID, nil, nil))
	second := h.node("plain", func(n headscale.Node) bool { return n.Online && n.ID != first.ID })
	h.user().hold(second.IPAddresses[0], app.EchoPort)()

	h.setAnnotation(&corev1.Service{}, "plain", "tailscale.com/hostname", "renamed")
	h.setAnnotation(&corev1.Service{}, "plain", "tailscale.com/tags", "tag:prod")
	h.node("renamed", func(n headscale.Node) bool { return n.ID == second.ID && slices.Equal(n.Tags, []string{"tag:prod"}) })

	h.remove(&corev1.Service{}, "plain")
	h.remove(&networkingv1.Ingress{}, "alone")
	h.awaitNoNode(func(n headscale.Node) bool { return n.GivenName == "alone" || n.ID == second.ID })
}

func headscaleConnector(name, spec string) string {
	return connectorWith(name, "hostname: "+name+", "+spec)
}

func (h headscaleScene) checkConnector() {
	web := &corev1.Service{}
	h.get(web, "web")
	route := netip.MustParsePrefix(web.Spec.ClusterIP + "/32")
	h.apply(headscaleConnector("apps", "appConnector: {}"),
		headscaleConnector("router", fmt.Sprintf("subnetRouter: {advertiseRoutes: [%s]}", route)))
	h.awaitCondition(&tsv1.Connector{}, "apps", tsv1.ConditionConnectorReady, false, "Headscale has no app connectors")
	h.awaitCondition(&tsv1.Connector{}, "router", tsv1.ConditionConnectorReady, false, fmt.Sprintf(
		`"autoApprovers": {"routes": {"%s": ["tag:k8s"]}}`, route))

	check(h.t, h.server.ApproveRoutes(h.t.Context(), h.node("router", isOnline).ID, route))
	h.awaitCondition(&tsv1.Connector{}, "router", tsv1.ConditionConnectorReady, true)
	visitor := h.peer("visitor")
	h.eventually(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		_, err := visitor.Get(ctx, "http://"+web.Spec.ClusterIP)
		return err
	})
	h.remove(&tsv1.Connector{}, "router")
	h.awaitNoNode(func(n headscale.Node) bool { return n.GivenName == "router" || n.GivenName == "apps" })
}

// peer joins a stock client that accepts routes.
func (h headscaleScene) peer(hostname string) *lab.Client {
	peer, err := h.join(h.t.Context(), hostname)
	check(h.t, err)
	h.t.Cleanup(func() { _ = peer.Close() })
	return peer
}

func (h headscaleScene) checkEgress() {
	h.announce(h.laptop.Netns, "laptop", 7000)
	h.apply(group("out", "egress", 1), egressTo("by-group", h.laptop.FQDN, bothProtocols, on("out")),
		egressTo("by-itself", h.laptop.IPv4.String(), bothProtocols))
	pod := h.clientPod("client")
	pod.reaches("by-group:7000", "laptop")
	pod.reaches("by-itself:7000", "laptop")
}

// checkExpiredKey also restarts the operator, which then has only the cluster to tell it the addresses.
func (h headscaleScene) checkExpiredKey() {
	before, load := h.route(towlinev1.SourceIngress, "first"), h.startTraffic(inZone("first"), 1)
	check(h.t, h.server.ExpireAPIKey(h.t.Context(), h.apiKey))
	h.awaitCondition(&tsv1.ProxyGroup{}, headscaleGroup, tsv1.ConditionProxyGroupReady, true, "headscale apikeys create")
	h.kubectl("-n", h.cluster.Namespace, "delete", "pod", "-l", "app=operator")
	h.apply(ingress("late", toService("web"), on(headscaleGroup)))
	h.awaitEvent(&networkingv1.Ingress{}, "late", "Warning", "has expired", "headscale apikeys create")

	key, err := h.server.NewAPIKey(h.t.Context())
	check(h.t, err)
	h.patch(&corev1.Secret{}, h.ours("operator-headscale"), fmt.Sprintf(`{"stringData": {"api_key": %q}}`, key))
	h.awaitApp(inZone("late"), "web")
	if after := h.route(towlinev1.SourceIngress, "first"); after != before {
		h.t.Errorf("the address went from %s to %s", before, after)
	}
	if result := load.end(); len(result.broken)+len(result.unconnected) > 0 {
		h.t.Errorf("requests failed: %v %v", result.broken, result.unconnected)
	}
}
