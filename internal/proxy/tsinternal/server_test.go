package tsinternal

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/cert"
	"tailscale.com/ipn"
	"tailscale.com/ipn/store/mem"
	"tailscale.com/net/tstun"
	"tailscale.com/tailcfg"
	"tailscale.com/types/logger"

	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

const (
	timeout  = time.Minute
	echoPort = 7
)

// echo serves echoPort as the relay does, with the speed-ups for connections.
type echo struct{ disabled Disabled }

func (e echo) TCP(_, dst netip.AddrPort) func(net.Conn) {
	if dst.Port() != echoPort {
		return nil
	}
	return e.serve
}

func (e echo) UDP(src, dst netip.AddrPort) func(net.Conn) { return e.TCP(src, dst) }
func (echo) Funnel(netip.AddrPort, uint16) func(net.Conn) { return nil }
func (echo) Ping(netip.Addr) bool                         { return false }
func (echo) Shut(netip.AddrPort) bool                     { return false }

func (e echo) serve(conn net.Conn) {
	defer conn.Close()
	await, release := AwaitData(conn, e.disabled)
	defer release()
	for buf := make([]byte, 64<<10); ; {
		await()
		n, err := conn.Read(buf)
		if err != nil {
			return
		}
		if _, err := conn.Write(buf[:n]); err != nil {
			return
		}
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func startControl(t *testing.T) *control.Server {
	server := must.Get(control.Start(control.Options{}))
	t.Cleanup(func() { must.Succeed(t, server.Close()) })
	return server
}

func newConfig(t *testing.T, server *control.Server, hostname string) Config {
	key := must.Get(server.CreateKey(control.KeySpec{Tags: []string{"tag:k8s"}, Preauthorized: true}))
	return Config{
		Dir: t.TempDir(), Hostname: hostname, ControlURL: server.URL(), AuthKey: key.Secret,
		Store: new(mem.Store), Handler: echo{}, Logf: logger.Discard, Budget: tcp.NewBudget(64 << 20),
		OnServicesFetched: func([]*tailcfg.VIPService) {}, OnControlError: func(error) {},
	}
}

func startServer(t *testing.T, server *control.Server, hostname string, disabled Disabled) *Server {
	config := newConfig(t, server, hostname)
	config.Disabled, config.Handler = disabled, echo{disabled}
	s := must.Get(Start(config))
	t.Cleanup(func() {
		// Close reports a stack that it cannot find, and stops the device all the same.
		if _, moved := stackOf(s.stack); (s.Close() == nil) != (moved == nil) {
			t.Errorf("%s did not close as expected", hostname)
		}
	})
	eventually(t, hostname+" runs", func() bool { return s.State() == ipn.Running })
	return s
}

func addressesOf(s *Server) (addrs []netip.Addr) {
	for _, prefix := range s.NetMapNoPeers().GetAddresses().All() {
		addrs = append(addrs, prefix.Addr())
	}
	return addrs
}

func dial(t *testing.T, from *Server, network string, to netip.Addr) (conn net.Conn) {
	t.Helper()
	eventually(t, "the client connects", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, known := from.PeerForIP(to); known {
			conn, _ = from.Dial(ctx, network, netip.AddrPortFrom(to, echoPort))
		}
		return conn != nil
	})
	must.Succeed(t, conn.SetDeadline(time.Now().Add(timeout)))
	return conn
}

// expectEchoes sends messages of these sizes, each once the one before has come back.
func expectEchoes(t *testing.T, conn net.Conn, sizes ...int) {
	t.Helper()
	defer conn.Close()
	random := rand.NewChaCha8([32]byte{})
	for _, size := range sizes {
		sent, echoed := make([]byte, size), make([]byte, size)
		must.Get(random.Read(sent))
		var writer errgroup.Group
		writer.Go(func() error {
			_, err := conn.Write(sent)
			return err
		})
		must.Get(io.ReadFull(conn, echoed))
		must.Succeed(t, writer.Wait())
		if !bytes.Equal(sent, echoed) {
			t.Fatalf("%d bytes came back changed", size)
		}
	}
}

// expectTraffic runs two devices, of which these speed-ups must be in the given state and the rest on.
func expectTraffic(t *testing.T, disabled Disabled, state State, speedups ...Speedup) {
	control := startControl(t)
	host, client := startServer(t, control, "host", disabled), startServer(t, control, "client", disabled)
	want := map[Speedup]State{}
	for _, speedup := range allSpeedups {
		want[speedup] = On
	}
	for _, speedup := range speedups {
		want[speedup] = state
	}
	if disabled.Has(OwnTCP) {
		delete(want, GSO)
	}
	if diff := cmp.Diff(want, host.Speedups()); diff != "" {
		t.Error(diff)
	}
	for _, addr := range addressesOf(host) {
		expectEchoes(t, dial(t, client, "tcp", addr), 1, 100, 100, 100, 256<<10, 100)
		expectEchoes(t, dial(t, client, "udp", addr), 100, 1000)
		// The library's own handler would dial this port on loopback.
		listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
		local := netip.AddrPortFrom(addr, netip.MustParseAddrPort(listener.Addr().String()).Port())
		if _, err := client.Dial(t.Context(), "tcp", local); err == nil || !strings.Contains(err.Error(), "refused") {
			t.Errorf("a port that the Handler declines gives %v", err)
		}
		must.Succeed(t, listener.Close())
	}
}

func TestTrafficFlowsWithSpeedupsSwitchedOff(t *testing.T) {
	lists := []string{"", "all", "gso, lazy-read-buffers"}
	for _, speedup := range allSpeedups {
		lists = append(lists, string(speedup))
	}
	for _, list := range lists {
		t.Run(list, func(t *testing.T) {
			t.Parallel()
			disabled := must.Get(ParseDisabled(list))
			expectTraffic(t, disabled, Off, disabled...)
		})
	}
}

// replace changes a package variable for one test, which must not be parallel.
func replace[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

func TestTrafficFlowsWhenAHookDoesNotFit(t *testing.T) {
	for name, c := range map[string]struct {
		field    *string
		movedTo  string
		fallback []Speedup
	}{
		"no stack":    {&unexported.stack, "moved", nil},
		"no endpoint": {&unexported.endpoint, "moved", []Speedup{LazyReadBuffers}},
	} {
		t.Run(name, func(t *testing.T) {
			replace(t, c.field, c.movedTo)
			expectTraffic(t, nil, Fallback, c.fallback...)
		})
	}
}

// offloadingTUN stands for the kernel's TUN device.
type offloadingTUN struct{ TUN }

func (offloadingTUN) DisableTCPGRO() {}
func (offloadingTUN) DisableUDPGRO() {}

func (greedy) OpenTUN() (TUN, error) { return offloadingTUN{tstun.NewFake()}, nil }

func TestADeviceDoesNotStartWithoutAHookThatIsNoSpeedup(t *testing.T) {
	authority, _, err := cert.GenerateSelfSignedCertKey("control.test", nil, nil)
	must.Succeed(t, err)
	for name, c := range map[string]struct {
		field *string
		edit  func(*Config)
	}{
		"a private authority":        {&unexported.derpRoots, func(c *Config) { c.Authority = string(authority) }},
		"the control plane's dial":   {&unexported.newClient, func(*Config) {}},
		"the key for path discovery": {&unexported.discoKey, func(*Config) {}},
		"the kernel path":            {&unexported.stack, func(c *Config) { c.Kernel = greedy{} }},
	} {
		t.Run(name, func(t *testing.T) {
			replace(t, c.field, "moved")
			config := newConfig(t, startControl(t), "host")
			c.edit(&config)
			if _, err := Start(config); err == nil || !strings.Contains(err.Error(), "no field moved") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAnUnknownSpeedupIsNamedWithTheKnownOnes(t *testing.T) {
	_, err := ParseDisabled("gso, turbo")
	if err == nil || !strings.Contains(err.Error(), `"turbo"`) || !strings.Contains(err.Error(), string(OwnTCP)) {
		t.Errorf("got %v", err)
	}
}
