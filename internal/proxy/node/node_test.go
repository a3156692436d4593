package node

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/background"
	"github.com/towline-k8s/towline/internal/proxy/state"
	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

// Logging in and serving are tested through the whole proxy. These tests hold
// the library's behaviour that only shows from inside.

// secrets is one Secret in memory.
type secrets struct{ data map[string][]byte }

func (s *secrets) Patch(_ context.Context, _ string, _ types.PatchType, patch []byte,
	_ metav1.PatchOptions, _ ...string) (*corev1.Secret, error) {
	var change corev1.Secret
	if err := json.Unmarshal(patch, &change); err != nil {
		return nil, err
	}
	maps.Copy(s.data, change.Data)
	maps.DeleteFunc(s.data, func(_ string, value []byte) bool { return value == nil })
	return &corev1.Secret{Data: maps.Clone(s.data)}, nil
}

type closed struct{}

func (closed) TCP(_, _ netip.AddrPort) func(net.Conn)       { return nil }
func (closed) UDP(_, _ netip.AddrPort) func(net.Conn)       { return nil }
func (closed) Funnel(netip.AddrPort, uint16) func(net.Conn) { return nil }
func (closed) Ping(netip.Addr) bool                         { return false }
func (closed) Shut(netip.AddrPort) bool                     { return false }

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func startControl(t *testing.T) *control.Server {
	server, err := control.Start(control.Options{})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, server.Close()) })
	return server
}

// testNode is a Node that can be stopped.
type testNode struct {
	*Node
	stop func()
}

func startNode(t *testing.T, server *control.Server, hostname string, edits ...func(*wire.Config)) (testNode, wire.Config) {
	key, err := server.CreateKey(control.KeySpec{Tags: []string{"tag:k8s"}, Preauthorized: true})
	must.Succeed(t, err)
	secret := state.NewSecret(&secrets{data: map[string][]byte{}}, &corev1.Secret{})
	t.Cleanup(background.Start(secret.Run))
	config := wire.Config{Node: wire.Node{Hostname: hostname, ServerURL: server.URL(), AuthKey: key.Secret}}
	for _, edit := range edits {
		edit(&config)
	}
	n := runNode(t, Options{State: secret, Dir: t.TempDir(), PodUID: "pod", Scale: 0.1, Handler: closed{}, Budget: tcp.NewBudget(1 << 20),
		MayResume: func() bool { return true }, OnStatus: func() {}, OnTailnet: func() {}}, config)
	eventually(t, hostname+" runs", func() bool { return n.Status().Running })
	return n, config
}

func runNode(t *testing.T, opts Options, config wire.Config) testNode {
	n := New(opts)
	n.Configure(config)
	stop := background.Start(n.Run)
	t.Cleanup(stop)
	return testNode{n, stop}
}

func TestTheControlPlanesFetchOfServicesIsNoticed(t *testing.T) {
	n, _ := startNode(t, startControl(t), "host")
	// Only a fetch, never the time-out, lists a Service that is not advertised.
	n.Host("svc:quiet", Service{TCPPorts: []uint16{443}})
	acks := &n.instance.Load().acks
	eventually(t, "the fetch is noticed", func() bool {
		acks.mu.Lock()
		defer acks.mu.Unlock()
		_, listed := acks.known["svc:quiet"]
		return listed
	})
}

func TestConfirmation(t *testing.T) {
	const name = "svc:web"
	var acks acknowledgements
	start := time.Now()
	step := func(when string, connected bool, after time.Duration, want bool) {
		t.Helper()
		if got := acks.confirmed(name, connected, start.Add(after)); got != want {
			t.Errorf("%s: confirmed is %v", when, got)
		}
	}
	advertised := map[tailcfg.ServiceName]Service{name: {Advertised: true}}
	acks.expect(advertised, start)
	step("before a fetch", true, 0, false)
	step("with the control plane away", false, time.Hour, false)
	acks.fetched([]*tailcfg.VIPService{{Name: name, Active: true}})
	step("after a fetch", false, 0, true)
	acks.expect(nil, start)
	step("withdrawn", true, time.Hour, false)
	acks.expect(advertised, start)
	step("advertised again", true, 0, false)
	step("never fetched", true, ackTimeout, true)
}

func TestRoutesAreAcceptedOnlyWhenAskedFor(t *testing.T) {
	server := startControl(t)
	router, _ := startNode(t, server, "router")
	n, config := startNode(t, server, "client")
	subnet := netip.MustParsePrefix("192.0.2.0/24")
	router.SetRouting(Routing{Routes: []netip.Prefix{subnet}})
	eventually(t, "the router is known", func() bool { return slices.Equal(n.Resolve("Router."+server.Domain()+"."), router.Status().Own) })

	for _, accept := range []bool{true, false} {
		config.Node.AcceptRoutes = accept
		n.Configure(config)
		eventually(t, "the route follows the config", func() bool { return n.Routed(subnet.Addr().Next()) == accept })
	}
	if n.instance.Load().server.Prefs().CorpDNS() {
		t.Error("the device takes the tailnet's DNS settings")
	}
}

func TestDialNeverLeavesTheTailnet(t *testing.T) {
	n, _ := startNode(t, startControl(t), "client")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer func() { must.Succeed(t, listener.Close()) }()
	if _, err := n.Dial(t.Context(), "tcp", netip.MustParseAddrPort(listener.Addr().String())); !errors.Is(err, ErrNoRoute) {
		t.Errorf("got %v, want ErrNoRoute", err)
	}
}

func TestAppConnectorKeepsLearnedRoutesAcrossEdits(t *testing.T) {
	n, _ := startNode(t, startControl(t), "connector")
	first, second, learned := netip.MustParsePrefix("192.0.2.0/25"),
		netip.MustParsePrefix("192.0.2.128/25"), netip.MustParsePrefix("198.51.100.1/32")
	advertises := func(want ...netip.Prefix) {
		t.Helper()
		eventually(t, "the routes are advertised", func() bool { return slices.Equal(n.Status().Routes, want) })
	}
	n.SetRouting(Routing{Routes: []netip.Prefix{first}, AppConnector: true})
	advertises(first)
	must.Succeed(t, n.instance.Load().server.AdvertiseRoute(learned))
	advertises(first, learned)
	n.SetRouting(Routing{Routes: []netip.Prefix{second}, AppConnector: true})
	advertises(second, learned)
	n.SetRouting(Routing{Routes: []netip.Prefix{second}})
	advertises(second)
}

func TestAppConnectorAdvertisesThePolicysRoutesAfterARestart(t *testing.T) {
	server, route := startControl(t), netip.MustParsePrefix("198.51.100.0/24")
	must.Succeed(t, server.EditPolicy(func(policy *control.Policy) {
		policy.AppConnectors = []control.AppConnector{{Name: "app", Connectors: []string{"tag:k8s"}, Routes: []netip.Prefix{route}}}
	}))
	n, config := startNode(t, server, "connector")
	n.SetRouting(Routing{AppConnector: true})
	eventually(t, "the route is advertised and stored", func() bool {
		stored, err := n.instance.Load().server.ReadRouteInfo()
		return err == nil && len(stored.Control) > 0 && slices.Contains(n.Status().Routes, route)
	})

	n.stop()
	n = runNode(t, n.opts, config)
	n.SetRouting(Routing{AppConnector: true})
	eventually(t, "the route is advertised again", func() bool { return slices.Contains(n.Status().Routes, route) })

	must.Succeed(t, server.EditPolicy(func(policy *control.Policy) { policy.AppConnectors[0].Routes = nil }))
	eventually(t, "the route leaves with the policy's", func() bool { return len(n.Status().Routes) == 0 })
}
