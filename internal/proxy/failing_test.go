package proxy

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// awaitFailing also wants the replica to go on serving, and its Pod to stay ready.
func (p *pod) awaitFailing(e *towlinev1.Exposure, want wire.Failing, call func()) {
	p.t.Helper()
	p.await("a backend fails", func(r wire.Report) bool {
		call()
		entry := r.Exposures[e.Name]
		return entry.Failing != nil && *entry.Failing == want && entry.Serving && entry.Problem == nil
	})
	p.awaitReady()
}

func (p *pod) awaitWorking(e *towlinev1.Exposure) {
	p.t.Helper()
	p.await("no backend fails", func(r wire.Report) bool { return r.Exposures[e.Name].Failing == nil })
}

func TestAClosedBackendIsReportedUntilItOpens(t *testing.T) {
	w := newWorld(t)
	p, user, backend := w.newPod("db", 0, true).start(), w.newLaptop("laptop"), netip.MustParseAddrPort(w.freeAddr())
	e := w.expose("db", towlinev1.ExposureSpec{Fleet: "db", Device: &towlinev1.Device{}, Forward: forwardTo(7, backend)})
	addr := netip.MustParseAddr(p.awaitServing(e).Device.Addresses[0])
	w.eventually("the port is refused", func() error { return user.refused(addr, 7) })
	datagrams, err := user.dial(t.Context(), "udp", netip.AddrPortFrom(addr, 7).String())
	w.check(err)
	want := wire.Failing{Backend: wire.BackendPort{Protocol: corev1.ProtocolTCP, Port: 7}, Cause: wire.CauseRefused, Others: 1, Total: true}
	p.awaitFailing(e, want, func() { _, _ = datagrams.Write([]byte("?")) })
	w.check(datagrams.Close())

	listener, err := net.Listen("tcp", backend.String())
	w.check(err)
	socket, err := net.ListenPacket("udp", backend.String())
	w.check(err)
	p.awaitWorking(e)
	w.check(errors.Join(listener.Close(), socket.Close()))
}

func TestASitesBackendThatHangsUpIsReportedBesideOneThatWorks(t *testing.T) {
	w := newWorld(t)
	p, user := w.newPod("web", 0, true).start(), w.newLaptop("laptop")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	var mended atomic.Bool
	server := &http.Server{DisableGeneralOptionsHandler: true, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if !mended.Load() {
			panic(http.ErrAbortHandler)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() { w.check(server.Close()) }()
	bad := leadTo("/api", towlinev1.Backend{Service: "api", Port: 80, Addresses: []string{listener.Addr().String()}})
	plain := towlinev1.Listener{Protocol: towlinev1.ListenHTTP, Port: 80, Rules: []towlinev1.Rule{bad, rulesOf(w.site("good"))[0]}}
	e := w.expose("web", towlinev1.ExposureSpec{Fleet: "web", Device: &towlinev1.Device{},
		HTTP: &towlinev1.HTTP{Site: towlinev1.NewSite(plain)}})
	browser := user.browser(netip.MustParseAddr(p.awaitServing(e).Device.Addresses[0]))

	w.eventually("the answer has the cause", func() error {
		got, err := fetch(browser, "http://web/api")
		return errors.Join(err, expect(got == answer{http.StatusBadGateway, "Service api closed the connection or gave no valid answer\n"}, got))
	})
	want := wire.Failing{Backend: wire.BackendPort{Service: "api", Protocol: corev1.ProtocolTCP, Port: 80},
		Cause: wire.CauseNoAnswer, Total: true}
	p.awaitFailing(e, want, func() {})
	want.Total = false
	p.awaitFailing(e, want, func() { _, _ = fetch(browser, "http://web/") })
	mended.Store(true)
	p.awaitWorking(e)
}

func TestAnEgressTargetsClosedPortIsReportedUntilItOpens(t *testing.T) {
	w := newWorld(t)
	p, target, local := w.newPod("out", 0, false), w.newLaptop("db"), netip.MustParseAddrPort(w.freeAddr())
	p.opts.EgressGroup = true
	e := w.expose("db", towlinev1.ExposureSpec{Fleet: "out", Egress: &towlinev1.Egress{
		FQDN:  "db." + w.control.Domain(),
		Ports: []towlinev1.EgressPort{{Protocol: corev1.ProtocolTCP, Port: 7, PodPort: int32(local.Port())}},
	}})
	p.start().awaitServing(e)
	conn, err := net.Dial("tcp", local.String())
	if err == nil {
		defer func() { _ = conn.Close() }()
	}
	want := wire.Failing{Backend: wire.BackendPort{Protocol: corev1.ProtocolTCP, Port: 7}, Cause: wire.CauseRefused, Total: true}
	p.awaitFailing(e, want, func() {})
	listener, err := target.server.Listen("tcp", ":7")
	w.check(err)
	go echoStreams(listener)
	p.awaitWorking(e)
}

// Headscale takes its relay with it. One proxy is left with a peer, and the other with nothing.
func TestAProxyThatHearsFromNobodySaysSo(t *testing.T) {
	w := newWorld(t)
	server, lone, busy := w.startHeadscale(), w.newPod("lone", 0, true), w.newPod("db", 0, true)
	lone.useHeadscale(server)
	busy.useHeadscale(server)
	e := w.expose("db", towlinev1.ExposureSpec{Fleet: "db", Device: &towlinev1.Device{}, Forward: forwardTo(7, w.echoServer())})
	lone.start().awaitRunning()
	device, user := busy.start().awaitServing(e).Device, w.newHeadscaleUser(server)
	to := netip.AddrPortFrom(netip.MustParseAddr(device.Addresses[0]), 7)
	w.eventually("the path is direct", func() error {
		return errors.Join(user.echo(t.Context(), to), busy.probe(wire.PeersPath(busy.opts.PodUID, busy.opts.Pod), http.StatusOK, `"direct":1`))
	})

	w.check(server.Close())
	lone.await("its uplink is lost", func(r wire.Report) bool { return r.Device.Running && r.Device.UplinkLost })
	lone.awaitReady()
	busy.await("it still has one", func(r wire.Report) bool { return r.Device.Running && !r.Device.UplinkLost })
}

func TestAnAccessRuleThatNoPeerPassesIsReported(t *testing.T) {
	w := newWorld(t)
	p, user, forward := w.newPod("db", 0, true).start(), w.newLaptop("laptop"), forwardTo(7, w.echoServer())
	forward.Access = &towlinev1.Access{Tags: []string{"tag:misspelt"}}
	e := w.expose("db", towlinev1.ExposureSpec{Fleet: "db", Device: &towlinev1.Device{}, Forward: forward})
	addr := netip.MustParseAddr(p.awaitServing(e).Device.Addresses[0])
	w.eventually("the user is refused", func() error { return user.refused(addr, 7) })
	if entry := p.awaitProblem(e, reason.NobodyAdmitted); !entry.Serving || !entry.Problem.Blocks() {
		t.Errorf("got %+v", entry)
	}
	p.awaitReady()
	w.edit(e, func() { e.Spec.Forward.Guard = onlyUser() })
	p.awaitServing(e)
}
