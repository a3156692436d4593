package e2e_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/lab/headscale"
)

const (
	gatewayNamespace = "gateways"
	// grantingNamespace is watched too, and holds what Gateways reach by a grant.
	grantingNamespace = "gateways-data"
	gatewayGroup      = "edge"
)

// withdrawV1 leaves a CRD serving only its older versions, as earlier releases of the Gateway API do.
const withdrawV1 = `[{"op": "replace", "path": "/spec/versions/0/served", "value": false}]`

// TestGatewayAPI follows one operator from before the CRDs come until after they go.
func TestGatewayAPI(t *testing.T) {
	t.Parallel()
	w := newWorld(t, worldOptions{
		Values: []string{fmt.Sprintf("watchNamespaces: [%s, %s]", gatewayNamespace, grantingNamespace)},
		Prepare: func(w *world) error {
			w.scene(t, gatewayNamespace)
			w.scene(t, grantingNamespace)
			return nil
		},
	})
	s := w.scene(t, gatewayNamespace)
	operator := func() string {
		return s.kubectl("get", "pods", "-n", s.cluster.Namespace, "-l", "app=operator", "-o",
			"jsonpath={.items[*].metadata.uid} {..restartCount}")
	}
	before := operator()
	s.apply(group(gatewayGroup, "ingress", 1), backend("web"))
	s.awaitCondition(&tsv1.ProxyGroup{}, gatewayGroup, tsv1.ConditionProxyGroupAvailable, true)

	check(t, gatewayapi.Install(t.Context(), s.cluster, gatewayapi.Standard,
		"gatewayclasses", "gateways", "listenersets", "httproutes", "grpcroutes", "referencegrants", "backendtlspolicies"))
	s.awaitGatewayLine("GatewayClass", "tailscale", "itself: Accepted=True")
	s.sideBySide(3, parts{
		"example on a device":  gatewayExample,
		"flows on a group":     gatewayFlows,
		"certificates":         gatewayCertificates,
		"grants while invalid": gatewayGrants,
		"namespace selectors":  gatewaySelectors,
		"rivals and leavers":   gatewayRivals,
		"listener sets":        gatewaySets,
	})
	if t.Failed() {
		return
	}
	s.checkAtRest(func() { s.kubectl("annotate", "gateways,httproutes,services", "--all", "example.com/touched=yes") })

	s.remove(gatewayObject("Gateway"), "portal")
	s.awaitNoTrace("portal")
	s.awaitGatewayStatus("HTTPRoute", "hello", func(status gatewayStatus, _ []string) bool { return len(status.Parents) == 0 })

	// The other Gateways go with their kind.
	crds := slices.DeleteFunc(strings.Fields(s.kubectl("get", "crds", "-o", "name")), func(name string) bool {
		return !strings.HasSuffix(name, ".gateway.networking.k8s.io")
	})
	s.kubectl(append([]string{"delete", fmt.Sprint("--timeout=", *patience)}, crds...)...)
	s.remove(&tsv1.ProxyGroup{}, gatewayGroup)
	s.awaitNoTrace("")
	check(t, gatewayapi.Install(t.Context(), s.cluster, gatewayapi.Standard, "gateways", "gatewayclasses"))
	s.awaitGatewayLine("GatewayClass", "tailscale", "itself: Accepted=True")
	if after := operator(); after != before {
		t.Errorf("the operator's Pod and its restarts went from %s to %s", before, after)
	}
}

func gatewayExample(s *scene) {
	s.applyFromDisk(helloApp, examplesDir+"gateway/gateway.yaml")
	if fqdn, addrs := s.awaitProgrammed("portal"); fqdn != s.fqdn("portal") || addrs[0] != s.deviceCalled("portal", "tag:k8s").IPv4 {
		s.t.Errorf("the Gateway shows %s and %v", fqdn, addrs)
	}
	notRestarted := s.watchRestarts(s.servingFleet("Gateway", "portal"))
	if login := s.awaitApp(s.url("portal", "/"), "app").Headers.Get("Tailscale-User-Login"); login != control.DefaultUser {
		s.t.Errorf("the backend is told that the caller is %q", login)
	}
	if to := s.awaitStatus("http://"+s.fqdn("portal")+"/a?b", http.StatusMovedPermanently).Get("Location"); to != s.url("portal", "/a?b") {
		s.t.Errorf("port 80 leads to %q", to)
	}

	for _, path := range []string{"/admin", "//admin/users", "/x/%2e%2e/admin"} {
		s.awaitRefusal(s.url("portal", path))
	}
	route, gateway := gatewayObject("HTTPRoute"), gatewayObject("Gateway")
	s.setAnnotation(route, "hello-admin", "towline.dev/allow", control.DefaultUser)
	s.awaitApp(s.url("portal", "/admin"), "app")
	s.setAnnotation(route, "hello-admin", "towline.dev/allow", control.DefaultUser+", group:admins")
	s.awaitStatus(s.url("portal", "/admin"), http.StatusForbidden)
	s.awaitGatewayLine("HTTPRoute", "hello-admin", "on portal: Accepted=False InvalidAccessRule", "group:admins")
	s.awaitEvent(route, "hello-admin", "Warning InvalidAccessRule")

	s.setAnnotation(gateway, "portal", "towline.dev/allow", "tag:ci")
	s.awaitStatus(s.url("portal", "/"), http.StatusForbidden)
	s.setAnnotation(gateway, "portal", "towline.dev/allow", "")
	s.awaitApp(s.url("portal", "/"), "app")
	notRestarted()

	device := s.deviceCalled("portal", "tag:k8s")
	check(s.t, s.tailnet.AuthorizeDevice(device.ID, false))
	if status := s.awaitGatewayLine("Gateway", "portal", "itself: Programmed=False", "approv"); len(status.Addresses) == 0 {
		s.t.Error("the addresses went before the device")
	}
	check(s.t, s.tailnet.AuthorizeDevice(device.ID, true))
	s.awaitProgrammed("portal")
}

// awaitRefusal waits until a URL is refused as forbidden or as malformed.
func (s *scene) awaitRefusal(url string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		_, err := s.laptop.Get(ctx, url)
		if err == nil || !strings.Contains(err.Error(), "403 Forbidden") && !strings.Contains(err.Error(), "400 Bad Request") {
			return fmt.Errorf("%s is not refused: %w", url, err)
		}
		return nil
	})
}

func gatewayFlows(s *scene) {
	s.apply(gatewayOf("flows", secureListener+`,
  {name: tcp, protocol: TCP, port: 7}, {name: udp, protocol: UDP, port: 7},
  {name: tls, protocol: TLS, port: 443, hostname: unopened.example.com, tls: {mode: Passthrough}}`, on(gatewayGroup)),
		routeOf("GRPCRoute", "health", "flows",
			"rules: [{matches: [{method: {service: grpc.health.v1.Health}}], backendRefs: [{name: web, port: 80}]}]"),
		fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: web-tls}, spec: {selector: {app: web}, ports: [{port: 443, "+
			"targetPort: %d}]}}", app.HTTPSPort))
	s.awaitGatewayLine("Gateway", "flows", "listener tcp: ResolvedRefs=False InvalidRouteKinds", "install its CRD")

	check(s.t, gatewayapi.Install(s.t.Context(), s.cluster, gatewayapi.Experimental, "tcproutes", "udproutes", "tlsroutes"))
	s.kubectl("patch", "crd", "tcproutes.gateway.networking.k8s.io", "--type=json", "--patch="+withdrawV1)
	s.apply(routeOf("TCPRoute", "echo", "flows", toPort("web", app.EchoPort)),
		routeOf("UDPRoute", "echo", "flows", toPort("web", app.EchoPort)),
		routeOf("TLSRoute", "unopened", "flows", toPort("web-tls", 443)))
	for kind, name := range map[string]string{"GRPCRoute": "health", "TCPRoute": "echo", "UDPRoute": "echo", "TLSRoute": "unopened"} {
		s.awaitGatewayLine(kind, name, "on flows: Accepted=True")
	}
	_, addrs := s.awaitProgrammed("flows")
	s.user().checkEchoes(7, addrs...)
	s.awaitStatus(s.url("flows", "/"), http.StatusNotFound)
	s.checkGRPC("flows")

	s.eventually(func(ctx context.Context) error {
		reply, err := s.fetchUnverified(ctx, addrs[0], "unopened.example.com")
		if err == nil && (!reply.TLS || reply.Headers.Get("Tailscale-User-Login") != "") {
			err = fmt.Errorf("the connection was opened on the way: %+v", reply)
		}
		return err
	})
}

// fetchUnverified gets a name's site from an address, whatever its certificate.
func (s *scene) fetchUnverified(ctx context.Context, addr netip.Addr, name string) (reply app.Reply, err error) {
	transport := s.laptop.Transport()
	defer transport.CloseIdleConnections()
	transport.TLSClientConfig = &tls.Config{ServerName: name, InsecureSkipVerify: true}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+addr.String(), nil)
	if err != nil {
		return reply, err
	}
	req.Host = name
	return askApp(transport, req)
}

// grantOf lets a kind in the Gateways' namespace refer to every object of another in grantingNamespace.
func grantOf(name, from, to string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {namespace: %s, name: %s},
  spec: {from: [{group: gateway.networking.k8s.io, kind: %s, namespace: %s}], to: [{group: "", kind: %s}]}}`, grantingNamespace, name, from, gatewayNamespace, to)
}

func gatewayCertificates(s *scene) {
	host, secret := s.fqdn("secured"), grantingNamespace+"/site"
	s.apply(gatewayOf("secured", fmt.Sprintf(
		"%s, {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{namespace: %s, name: site}]}}",
		plainListener, grantingNamespace), on(gatewayGroup)), routeOf("HTTPRoute", "secured", "secured", toPort("web", 80)))
	s.awaitGatewayLine("Gateway", "secured", "listener https: ResolvedRefs=False RefNotPermitted")
	s.apply(grantOf("secrets", "Gateway", "Secret"))
	s.awaitGatewayLine("Gateway", "secured", "listener https: ResolvedRefs=False InvalidCertificateRef", "does not exist")
	s.awaitApp("http://"+host, "web")
	for range 2 { // The second is a renewal.
		s.serveCertificate(grantingNamespace, "site", host, host)
	}
	s.awaitGatewayLine("Gateway", "secured", "listener https: Programmed=True")

	s.patch(&corev1.Secret{}, secret, `{"stringData": {"tls.key": "mismatched"}}`)
	s.awaitGatewayLine("Gateway", "secured", "listener https: ResolvedRefs=False InvalidCertificateRef", "last good content")
	_, addrs := s.awaitProgrammed("secured")
	s.eventually(func(ctx context.Context) error {
		_, err := s.fetchUnverified(ctx, addrs[0], host)
		return err
	})

	s.remove(gatewayObject("ReferenceGrant"), grantingNamespace+"/secrets")
	s.awaitGatewayLine("Gateway", "secured", "listener https: Programmed=False Invalid", "not granted")
	s.user().awaitClosed([]uint16{443}, addrs[0])
	s.eventually(func(ctx context.Context) error {
		copies, err := s.cluster.Kubectl(ctx, "get", "secrets", "-n", s.cluster.Namespace,
			"-o", "name", "-l", "tailscale.com/parent-resource=secured")
		if copies != "" {
			return fmt.Errorf("the operator keeps %s", copies)
		}
		return err
	})
}

func gatewayGrants(s *scene) {
	url := "http://" + s.fqdn("granted")
	s.world.scene(s.t, grantingNamespace).apply(backend("data"))
	s.apply(gatewayOf("granted", plainListener, on(gatewayGroup)), grantOf("services", "HTTPRoute", "Service"),
		routeOf("HTTPRoute", "granted", "granted", fmt.Sprintf("rules: [{backendRefs: [{namespace: %s, name: data, port: 80}]}, "+
			"{matches: [{path: {value: /unwatched}}], backendRefs: [{namespace: default, name: kubernetes, port: 443}]}]", grantingNamespace)))
	s.awaitApp(url, "data")
	s.awaitStatus(url+"/unwatched", http.StatusInternalServerError)

	s.setAnnotation(gatewayObject("Gateway"), "granted", "tailscale.com/hostname", "not.a.label")
	s.awaitGatewayLine("Gateway", "granted", "itself: Accepted=False Invalid", "not.a.label")
	s.awaitApp(url, "data")
	s.remove(gatewayObject("ReferenceGrant"), grantingNamespace+"/services")
	s.awaitStatus(url, http.StatusInternalServerError)
	s.awaitGatewayLine("HTTPRoute", "granted", "on granted: ResolvedRefs=False RefNotPermitted", grantingNamespace+"/data")

	// A move to a device of its own.
	s.apply(gatewayOf("granted", plainListener), routeOf("HTTPRoute", "granted", "granted", toPort("web", 80)))
	device := s.deviceCalled("granted", "tag:k8s")
	s.awaitApp("http://"+device.IPv4.String(), "web")
}

// gatewaySelectors moves a route between two listeners by a label on its namespace.
func gatewaySelectors(s *scene) {
	const label = "example.com/team"
	unlabelled, labelled := "http://"+s.fqdn("selective"), "http://"+s.fqdn("selective")+":8080"
	s.apply(gatewayOf("selective", fmt.Sprintf(`
  {name: unlabelled, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: Selector, selector: {matchExpressions: [{key: %[1]s, operator: DoesNotExist}]}}}},
  {name: labelled, protocol: HTTP, port: 8080, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {%[1]s: shop}}}}}`, label), on(gatewayGroup)))
	s.world.scene(s.t, grantingNamespace).apply(routeOf("HTTPRoute", "guest", "selective, namespace: "+gatewayNamespace,
		"rules: [{filters: [{type: RequestRedirect, requestRedirect: {hostname: example.com}}]}]"))
	s.awaitStatus(unlabelled, http.StatusFound)
	s.awaitStatus(labelled, http.StatusNotFound)

	s.kubectl("label", "namespace", grantingNamespace, label+"=shop")
	s.awaitStatus(unlabelled, http.StatusNotFound)
	s.awaitStatus(labelled, http.StatusFound)

	s.kubectl("label", "namespace", grantingNamespace, "--overwrite", label+"=other")
	s.awaitGatewayLine("HTTPRoute", grantingNamespace+"/guest", "on selective: Accepted=False NotAllowedByListeners")
	s.awaitStatus(labelled, http.StatusNotFound)
}

func gatewayRivals(s *scene) {
	url := "http://" + s.fqdn("first")
	s.apply(gatewayOf("first", plainListener, on(gatewayGroup)), routeOf("HTTPRoute", "a-older", "first", toPort("web", 80)))
	s.awaitApp(url, "web")
	s.apply(strings.Replace(gatewayOf("second", plainListener, on(gatewayGroup)), "hostname: second", "hostname: first", 1),
		routeOf("HTTPRoute", "b-newer", "first", "rules: [{filters: [{type: RequestRedirect, requestRedirect: {hostname: example.com}}]}]"),
		routeOf("HTTPRoute", "extended", "first", "rules: [{matches: [{path: {value: /sso}}], backendRefs: [{name: web, port: 80}], "+
			"filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: sso}}]}]"))
	if status := s.awaitGatewayLine("Gateway", "second",
		"itself: Programmed=False AddressNotAssigned", "Gateway gateways/first"); len(status.Addresses) > 0 {
		s.t.Errorf("the newer Gateway shows %v", status.Addresses)
	}
	s.awaitGatewayLine("HTTPRoute", "b-newer", "on first: Accepted=True", "a-older is older")
	s.awaitGatewayLine("HTTPRoute", "extended", "on first: Accepted=False UnsupportedValue", "ExtensionRef")
	s.awaitStatus(url+"/sso", http.StatusInternalServerError)
	s.awaitApp(url, "web")

	s.awaitGatewayLine("HTTPRoute", "a-older", "on first: Accepted=True")
	s.kubectl("patch", "httproute", "a-older", "--subresource=status", "--type=json", `--patch=[{"op": "add", "path": "/status/parents/-", "value":
		{"parentRef": {"name": "theirs"}, "controllerName": "example.com/other", "conditions":
		[{"type": "Accepted", "status": "True", "reason": "Accepted", "message": "", "lastTransitionTime": "2025-01-01T00:00:00Z"}]}}]`)
	s.apply(routeOf("HTTPRoute", "a-older", "theirs", toPort("web", 80)))
	s.awaitGatewayStatus("HTTPRoute", "a-older", func(status gatewayStatus, _ []string) bool {
		return len(status.Parents) == 1 && status.Parents[0].ControllerName == "example.com/other"
	})
	s.awaitStatus(url, http.StatusFound)
	s.remove(gatewayObject("Gateway"), "second")

	s.apply("{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroupPolicy, metadata: {name: groups}, spec: {ingress: [" + gatewayGroup + "]}}")
	s.eventually(func(ctx context.Context) error {
		_, err := s.cluster.Kubectl(ctx, "annotate", "-n", s.ns, "gateway/first",
			"--overwrite", "--dry-run=server", "tailscale.com/proxy-group=forbidden")
		if err == nil || !strings.Contains(err.Error(), `may use only "`+gatewayGroup) {
			return fmt.Errorf("the policy lets a Gateway name another group: %w", err)
		}
		return nil
	})
}

// checkGateways serves HTTPS and UDP, from a device and from a group.
func (h headscaleScene) checkGateways() {
	check(h.t, gatewayapi.Install(h.t.Context(), h.cluster, gatewayapi.Standard, "gatewayclasses", "gateways", "httproutes"))
	check(h.t, gatewayapi.Install(h.t.Context(), h.cluster, gatewayapi.Experimental, "udproutes"))
	const listeners = secureListener + ", {name: udp, protocol: UDP, port: 7}"
	gateways := map[string]string{"gate-device": amongNodes("gate-device"), "gate-shared": inZone("gate-shared")}
	h.apply(gatewayOf("gate-device", listeners), gatewayOf("gate-shared", listeners, on(headscaleGroup)))
	for name := range gateways {
		h.apply(routeOf("HTTPRoute", name, name, toPort("web", 80), "towline.dev/allow: "+control.DefaultUser),
			routeOf("UDPRoute", name, name, toPort("web", app.EchoPort)))
	}
	for name, url := range gateways {
		fqdn, addrs := h.awaitProgrammed(name)
		if "https://"+fqdn+"/" != url {
			h.t.Errorf("Gateway %s shows the name %s", name, fqdn)
		}
		h.awaitApp(url, "web")
		h.user().open("udp", netip.AddrPortFrom(addrs[0], 7), 1)
		h.setAnnotation(gatewayObject("HTTPRoute"), name, "towline.dev/allow", "tag:ci")
		h.awaitStatus(url, http.StatusForbidden)
	}
	route := h.route("Gateway", "gate-shared")
	for name := range gateways {
		h.remove(gatewayObject("Gateway"), name)
	}
	h.awaitNoNode(func(n headscale.Node) bool {
		return n.GivenName == "gate-device" || slices.Contains(n.AvailableRoutes, route)
	})
}
