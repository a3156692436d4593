package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tailscale.com/ipn/store/mem"
	"tailscale.com/tailcfg"
	"tailscale.com/types/logger"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/headscale"
)

// startElsewhere runs the replica as a new Pod, which has none of the last one's files, nor its UDP address.
func (p *pod) startElsewhere() *pod {
	p.opts.Dir, p.opts.WireGuardPort = p.t.TempDir(), netip.MustParseAddrPort(p.freeAddr()).Port()
	return p.start()
}

// crash stands for a kill of the container: the files stay, and nothing is handed over.
func (p *pod) crash() {
	p.stop()
	state := p.secret(p.opts.Pod)
	p.edit(state, func() { delete(state.Data, wire.KeyNetworkMap) })
}

// awaitMapCached waits until a restart would find a map.
func (p *pod) awaitMapCached(device wire.Device) {
	p.t.Helper()
	p.awaitStored(device)
	p.eventually("the map is cached", func() error {
		_, err := os.Stat(filepath.Join(p.opts.Dir, p.opts.Pod, "netmap"))
		return err
	})
}

func TestRestartsDuringAnOutageServeKnownPeersByTheLastPolicy(t *testing.T) {
	w := newWorld(t)
	p, user, backend := w.newPod("db", 0, true).start(), w.newLaptop("laptop"), w.echoServer()
	forward := forwardTo(7, backend)
	forward.Ports = append(forward.Ports, forwardTo(8, backend).Ports...)
	e := w.expose("db", towlinev1.ExposureSpec{Fleet: "db", Device: &towlinev1.Device{}, Forward: forward})
	device := p.awaitServing(e).Device
	addr := netip.MustParseAddr(device.Addresses[0])
	user.awaitEcho(addr, 8)
	w.check(w.control.EditPolicy(func(policy *control.Policy) {
		policy.Grants = []control.Grant{{Src: []string{"*"}, Dst: []string{"*"}, Ports: []string{"7"}}}
	}))
	w.eventually("the policy has closed a port", func() error {
		return errors.Join(user.echo("tcp", addr, 7), expect(user.echo("tcp", addr, 8) != nil, "an answer"))
	})
	p.awaitMapCached(device)

	w.control.SetOutage(true)
	p.crash()
	p.startContainer()
	user.awaitEcho(addr, 7)
	p.awaitReady()
	p.stop()
	p.startElsewhere().await("it serves, with a notice", func(r wire.Report) bool {
		entry := r.Exposures[e.Name]
		return entry.Serving && reasonOf(entry.Problem) == reason.CachedNetworkMap && !entry.Problem.Blocks() &&
			reasonOf(r.Device.Problem) == reason.CachedNetworkMap
	})
	user.awaitEcho(addr, 7)
	// The new Pod itself may be why it cannot log in, so a rollout must stop at it.
	w.check(p.probe(wire.PathReady, http.StatusServiceUnavailable, "cached network map"))
	if user.echo("tcp", addr, 8) == nil {
		t.Error("the restarts have reopened a port")
	}

	w.control.SetOutage(false)
	p.awaitServing(e)
	p.awaitReady()
	p.awaitStored(device)
}

func TestAGroupsPrimaryRestartsDuringAnOutage(t *testing.T) {
	w := newWorld(t)
	p, user := w.newPod("edge", 0, false).start(), w.newLaptop("laptop")
	e, addrs := w.share("db", towlinev1.ExposureSpec{Fleet: "edge", Forward: forwardTo(7, w.echoServer())})
	device := p.awaitServing(e).Device
	w.newPod("edge", 1, false).start().awaitServing(e)
	w.awaitPrimary("db", device.ID)
	user.awaitEcho(addrs[0], 7)
	p.awaitMapCached(device)

	w.control.SetOutage(true)
	p.stop()
	p.startElsewhere().awaitProblem(e, reason.CachedNetworkMap)
	user.awaitEcho(addrs[0], 7)
	w.check(p.probe(wire.PathReady, http.StatusServiceUnavailable, "cached network map"))
}

func TestAPodThatMayBeFencedUsesNoCachedMap(t *testing.T) {
	w := newWorld(t)
	p := w.newPod("out", 0, false)
	p.opts.EgressGroup = true
	p.awaitMapCached(p.start().awaitRunning())
	checkpoint := (&host{opts: p.opts}).openCheckpoint()
	w.eventually("the checkpoint names the Pod", func() error {
		kept := checkpoint.Load()
		return expect(kept != nil && string(kept.State.Data[wire.KeyPodUID]) == string(p.opts.PodUID), "another")
	})
	p.crash()

	// Errors at registration count the time that passes.
	failing := w.control.Inject(control.LimitRegistrations(p.opts.Pod, time.Second))
	p.apiDown.Store(true)
	p.startContainer()
	w.eventually("the map has long been due", func() error { return expect(failing.Hits() > 5, failing.Hits()) })
	w.check(p.probe(wire.PathReady, http.StatusServiceUnavailable, "limits logins"))
	p.apiDown.Store(false)
	p.awaitReady()
}

func (w *world) startHeadscale() *headscale.Server {
	server, err := headscale.Start(w.t.Context(), headscale.Options{
		Addr: netip.MustParseAddr("127.0.0.1"), Log: filepath.Join(w.t.TempDir(), "headscale.log")})
	w.check(err)
	w.t.Cleanup(func() { w.check(server.Close()) })
	return server
}

func (p *pod) useHeadscale(server *headscale.Server) {
	key, err := server.AuthKey(p.t.Context(), proxyTag)
	p.check(err)
	p.configure(func(c *wire.Config) {
		c.Node.ServerURL, c.Node.AuthKey, c.Settings.ControlCA = server.URL, key, string(server.CA)
	})
}

// headscaleUser is a client that trusts Headscale's private authority, as a laptop cannot. It takes no flows.
type headscaleUser struct{ *tsinternal.Server }

func (headscaleUser) TCP(_, _ netip.AddrPort) func(net.Conn)       { return nil }
func (headscaleUser) UDP(_, _ netip.AddrPort) func(net.Conn)       { return nil }
func (headscaleUser) Funnel(netip.AddrPort, uint16) func(net.Conn) { return nil }
func (headscaleUser) Ping(netip.Addr) bool                         { return false }
func (headscaleUser) Shut(netip.AddrPort) bool                     { return false }

func (w *world) newHeadscaleUser(server *headscale.Server) headscaleUser {
	key, err := server.AuthKey(w.t.Context())
	w.check(err)
	user, err := tsinternal.Start(tsinternal.Config{
		Dir: w.t.TempDir(), Hostname: "laptop", ControlURL: server.URL, AuthKey: key, Authority: string(server.CA),
		Store: new(mem.Store), Handler: headscaleUser{}, Budget: tcp.NewBudget(16 << 20), Logf: logger.Discard,
		OnServicesFetched: func([]*tailcfg.VIPService) {}, OnControlError: func(error) {},
	})
	w.check(err)
	w.t.Cleanup(func() { w.check(user.Close()) })
	return headscaleUser{user}
}

func (u headscaleUser) echo(ctx context.Context, to netip.AddrPort) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	conn, err := u.Dial(ctx, "tcp", to)
	if err != nil {
		return err
	}
	return errors.Join(echoes(conn), conn.Close())
}

// Headscale takes its relay with it, so only a direct path is left.
func TestRestartsAfterHeadscaleHasEnded(t *testing.T) {
	w := newWorld(t)
	server, p := w.startHeadscale(), w.newPod("db", 0, true)
	p.useHeadscale(server)
	e := w.expose("db", towlinev1.ExposureSpec{Fleet: "db", Device: &towlinev1.Device{}, Forward: forwardTo(7, w.echoServer())})
	device, user := p.start().awaitServing(e).Device, w.newHeadscaleUser(server)
	to := netip.AddrPortFrom(netip.MustParseAddr(device.Addresses[0]), 7)
	awaitEcho := func(when string) {
		began := time.Now()
		w.eventually("it answers "+when, func() error { return user.echo(t.Context(), to) })
		t.Logf("it answered %s within %s", when, time.Since(began).Round(100*time.Millisecond))
	}
	w.eventually("the path is direct", func() error {
		return errors.Join(user.echo(t.Context(), to), p.probe(wire.PeersPath(p.opts.PodUID, p.opts.Pod), http.StatusOK, `"direct":1`))
	})
	p.awaitMapCached(device)

	w.check(server.Close())
	p.crash()
	p.startContainer()
	awaitEcho("in a new container")
	p.stop()
	p.startElsewhere()
	awaitEcho("in a new Pod")
}
