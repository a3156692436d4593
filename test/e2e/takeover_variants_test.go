package e2e_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"tailscale.com/tailcfg"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/lab/sandbox"
	"github.com/towline-k8s/towline/lab/upstream"
)

// uploadingClass undoes the lab's TS_NO_LOGS_NO_SUPPORT. The uploads go to a web proxy in the lab, which refuses them.
func uploadingClass(t *testing.T, name string) string {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(lab.HubIPv4, 0).String())
	check(t, err)
	server := &http.Server{Handler: &officeProxy{asked: map[string]bool{}}}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return proxyClass(name, fmt.Sprintf(`statefulSet: {pod: {tailscaleContainer: {env: [{name: TS_NO_LOGS_NO_SUPPORT, value: "false"},
  {name: HTTPS_PROXY, value: "http://%s"}, {name: NO_PROXY, value: 10.0.0.0/8}]}}}`, listener.Addr()))
}

func TestTakeoverOfARenamedOperatorWithFlowLogs_Slow(t *testing.T) {
	t.Parallel()
	s := newUpstreamWorld(t, worldOptions{UpstreamName: "mesh", Values: []string{"proxyConfig: {defaultProxyClass: logs}"}}).scene(t, "shop")
	check(t, s.tailnet.EditPolicy(func(p *control.Policy) {
		p.NodeAttrs = append(p.NodeAttrs,
			control.NodeAttr{Targets: []string{"tag:k8s"}, Caps: tailcfg.NodeCapMap{tailcfg.CapabilityDataPlaneAuditLogs: nil}})
	}))
	s.apply(uploadingClass(t, "logs"), backend("web", `tailscale.com/expose: "true"`))
	s.awaitApp("http://"+s.fqdn("shop-web"), "web")
	before := s.belongings()

	// The operator joins no tailnet, so it uploads nothing itself.
	s.takeoverEnds(0, []string{"go on sending their logs", "serves 1 of 1 objects"}, "--yes",
		"--set-string", "operatorConfig.extraEnv[2].name=TS_NO_LOGS_NO_SUPPORT,operatorConfig.extraEnv[2].value=false")
	s.awaitProxies("towline")
	s.awaitApp("http://"+s.fqdn("shop-web"), "web")
	s.checkKept(before, "the takeover")
	s.awaitGone(&appsv1.Deployment{}, s.ours("operator"))
	s.helm("uninstall", upstream.Release)
	if output, err := s.typed(t.Context(), "doctor", "-n", s.ns, "service/web").CombinedOutput(); err != nil {
		t.Errorf("doctor ends with %v:\n%s", err, output)
	}

	// The user's word beats what was inherited.
	upgrade := func(value string) {
		s.helm("upgrade", "towline", "../../charts/towline", "--disable-openapi-validation", "--reuse-values", "--set", "logUpload="+value)
	}
	upgrade("false")
	s.awaitCondition(&corev1.Service{}, "web", tsv1.ConditionProxyReady, false, "logUpload")
	upgrade("")
	s.awaitCondition(&corev1.Service{}, "web", tsv1.ConditionProxyReady, true)

	s.takeoverEnds(0, []string{"runs namespace tailscale again"}, "--rollback", "--yes")
	s.awaitProxies("tailscale/")
	s.awaitApp("http://"+s.fqdn("shop-web"), "web")
	s.checkKept(before, "the rollback")
	s.checkNothingOfOurs()
}

// Tailscale's operator runs only on a Headscale that has Tailscale's API, which the lab does not model.
func TestTakeoverOnHeadscale_Slow(t *testing.T) {
	if os.Getenv(headscale.BinVariable) == "" {
		t.Skip("set " + headscale.BinVariable + " to a Headscale later than 0.29")
	}
	t.Parallel()
	ctx, host := t.Context(), netip.MustParseAddr("192.168.70.10")
	server, err := headscale.Start(ctx, headscale.Options{
		Addr: lab.HubIPv4, Log: filepath.Join(sandbox.RunDir(), t.Name()+"-headscale.log"),
		AutoApprove: map[netip.Prefix][]string{netip.PrefixFrom(host, 32): {"tag:k8s"}},
	})
	check(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	id, secret, err := server.OAuthClient(ctx)
	if err != nil && strings.Contains(err.Error(), "404") {
		t.Skip(err)
	}
	check(t, err)

	h, w := headscaleScene{server: server}, &world{}
	w.laptop, err = h.join(ctx, "desk")
	check(t, err)
	w.cluster, err = theLab.NewCluster(ctx, lab.ClusterOptions{PodSecurity: "privileged", Trust: server.CA})
	check(t, err)
	t.Cleanup(func() {
		if w.endWith(t, secret); t.Failed() {
			w.cluster.Dump()
			t.Logf("the cluster's logs are in %s", w.cluster.LogDir())
		}
		_, _ = w.cluster.Close(), w.laptop.Close()
	})
	values := fmt.Sprintf("{loginServer: %q, oauth: {clientId: %q, clientSecret: %q}}", server.URL, id, secret)
	check(t, upstream.Install(ctx, w.cluster, values))
	s := w.scene(t, "shop")
	s.announce(w.laptop.Netns, "desk", 7000)
	s.apply(routedHost(host), tailnetService("web", ourLoadBalancer+toApp("host")), egressTo("desk", w.laptop.IPv4.String(), []string{"7000"}),
		connectorWith("router", fmt.Sprintf("hostname: router, subnetRouter: {advertiseRoutes: [%s/32]}", host)))
	pod := s.clientPod("client")
	paths := []servedPath{
		{"standalone Service", s.probeApp("http://web."+headscale.Domain, "host")},
		{"Connector", s.probeApp(appAt(host, 80), "host")},
		{"standalone egress", func(ctx context.Context) error {
			return pod.try(ctx, probeTimeout, "tcp", "desk.shop.svc.cluster.local.:7000", "desk")
		}},
	}
	s.awaitPaths(paths)
	nodes := func() (all []string) {
		listed, err := server.Nodes(ctx)
		check(t, err)
		for _, node := range listed {
			all = append(all, fmt.Sprint(node.ID, node.GivenName, node.IPAddresses, node.Tags))
		}
		return slices.Sorted(slices.Values(all))
	}
	before := nodes()

	s.takeoverEnds(0, []string{"serves 3 of 3 objects"}, "--yes")
	s.awaitProxies("towline")
	s.awaitPaths(paths)
	// A device that is taken for offline shows only after some listings.
	listings := server.Faults.Inject(control.Fault{Method: http.MethodGet, Path: "/devices"})
	s.eventually(func(context.Context) error {
		if listings.Hits() < 15 {
			return fmt.Errorf("the devices were listed %d times", listings.Hits())
		}
		return nil
	})
	for _, service := range []string{"web", "desk"} {
		s.awaitCondition(&corev1.Service{}, service, tsv1.ConditionProxyReady, true)
	}
	s.awaitCondition(&tsv1.Connector{}, "router", tsv1.ConditionConnectorReady, true)
	if after := nodes(); !slices.Equal(before, after) {
		t.Errorf("the nodes went from %q to %q", before, after)
	}
}
