package proxy

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/net/tsaddr"
	"tailscale.com/types/dnstype"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/crowd"
)

const notAllowed = "not allowed by ruleset"

var portSeven = []towlinev1.TargetPort{{Protocol: corev1.ProtocolTCP, Port: 7}, {Protocol: corev1.ProtocolUDP, Port: 7}}

func (w *world) grantOnly(grants ...control.Grant) {
	w.check(w.control.EditPolicy(func(p *control.Policy) { p.Grants = grants }))
}

func grant(from string, to ...string) control.Grant {
	return control.Grant{Src: []string{from}, Dst: to, Ports: []string{"*"}}
}

func TestWideEgressCarriesEachCallerUnderItsOwnTags(t *testing.T) {
	w := newWorld(t)
	// Nothing is granted the other way, so replies pass only as such.
	w.grantOnly(grant("tag:red", "tag:server", "tag:other", "svc:web-db"), grant("tag:blue", "tag:server"))
	host := w.startEgressPool()
	one := w.newServer("one", "tag:server")
	w.newServer("other", "tag:other")
	w.control.AddOfflineDevice("hidden", "tag:secret")
	for _, name := range []string{"svc:web-db", "svc:web-hidden"} {
		_, err := w.control.PutService(control.ServiceSpec{Name: name, Ports: []string{control.DoNotValidate}, Tags: []string{proxyTag}})
		w.check(err)
	}
	servers := []towlinev1.EgressTarget{{Tag: "tag:server"}}
	red := w.newWide(host, "red", "127.0.1.1", towlinev1.WideEgress{Ports: portSeven,
		To: append(servers, towlinev1.EgressTarget{Name: "web-*." + w.control.Domain()})})
	blue := w.newWide(host, "blue", "127.0.1.2", towlinev1.WideEgress{Ports: portSeven, To: servers})
	red.awaitPeers("one", "web-db")
	blue.awaitPeers("one")
	host.awaitReady()

	atOne, open := w.peerService("one"), map[string]net.Conn{}
	for _, network := range []string{"udp", "tcp"} {
		for _, g := range []wideEgress{red, blue} {
			name := g.exposure.Name
			open[name] = w.awaitAnswer(func() (net.Conn, error) { return g.Dial(network, atOne) }, "one [tag:"+name+"]")
		}
	}
	throughProxy := red.awaitThrough("one:7", "one [tag:red]")
	red.awaitThrough(netip.AddrPortFrom(one, 7).String(), "one [tag:red]")
	red.refuses("other:7", notAllowed)
	red.refuses("one:8", notAllowed)
	red.refuses(red.report().Device.Addresses[0]+":7", notAllowed)

	// The set follows the tailnet.
	late := w.control.AddOfflineDevice("late", "tag:server")
	blue.awaitPeers("late", "one")
	w.check(w.control.DeleteDevice(late.ID))
	blue.awaitPeers("one")
	for _, series := range []string{
		"towline_egress_pool_refused_flows_total ",
		`towline_exposure_open_connections{exposure="blue",protocol="udp"`,
	} {
		w.check(host.probe("/metrics", http.StatusOK, series))
	}

	// An edit ends the flows that it closes, and no other.
	red.change(func(spec *towlinev1.WideEgress) {
		spec.To = []towlinev1.EgressTarget{{Tag: "tag:other"}, {Tag: "tag:secret"}}
	})
	w.awaitReset(open["red"])
	w.awaitReset(throughProxy)
	red.awaitTrouble(reason.TargetNotFound, "no peer that matches tag:secret")
	toOther := red.awaitThrough("other:7", "other [tag:red]")
	got, err := ask(open["blue"], testTimeout)
	w.check(errors.Join(err, expect(got == "one [tag:blue]", got)))

	// So does a change of the tailnet.
	device, _ := w.control.DeviceNamed("one")
	w.check(w.control.SetDeviceTags(device.ID, []string{"tag:other"}))
	w.awaitReset(open["blue"])
	blue.awaitTrouble(reason.NoMatch, "tag:server")

	w.remove(red.exposure)
	w.awaitReset(toOther)
	red.await("it is gone", func(r wire.Report) bool { return len(r.Exposures) == 0 })
}

func TestWideEgressLeadsEachNameToItsOwnPeer(t *testing.T) {
	const size = 100
	w := newWorld(t)
	g := w.newWide(w.startEgressPool(), "red", "127.0.4.1",
		towlinev1.WideEgress{Ports: portSeven, To: []towlinev1.EgressTarget{{Tag: "tag:server"}}})
	g.awaitTrouble(reason.NoMatch, "tag:server")
	peers := crowd.New(w.control, netip.MustParseAddr("127.0.0.1"), func(name string, conn net.Conn) { answerWith(t.Context(), conn, name) })
	t.Cleanup(func() { w.check(peers.Close()) })
	w.check(peers.Add(size, "tag:server"))
	g.await("it matches them all", func(r wire.Report) bool { return len(r.Exposures["red"].Peers) == size })
	for i := range size {
		g.awaitThrough(crowd.Hostname(i)+":7", crowd.Hostname(i))
	}
}

func TestWideEgressTellsOfAPortThatNoPeerAnswersOn(t *testing.T) {
	w := newWorld(t)
	host := w.startEgressPool()
	w.newLaptop("closed", "tag:server")
	g := w.newWide(host, "red", "127.0.3.1", towlinev1.WideEgress{Ports: portSeven, To: []towlinev1.EgressTarget{{Tag: "tag:server"}}})
	g.awaitPeers("closed")
	g.refuses("closed:7", "connection refused")
	g.await("the port fails", func(r wire.Report) bool {
		failing := r.Exposures["red"].Failing
		return failing != nil && failing.Backend.Port == 7 && failing.Cause == wire.CauseRefused && failing.Total
	})
	w.newServer("open", "tag:server")
	g.await("one peer that answers is enough", func(r wire.Report) bool { return r.Exposures["red"].Failing == nil })
}

func TestWideEgressReachesSubnetsAndTheInternet(t *testing.T) {
	w := newWorld(t)
	w.grantOnly(grant("tag:lan", "192.168.77.0/24", "192.168.78.0/24", control.Internet, "tag:server"), grant("tag:server", "tag:lan"))
	host, peer := w.startEgressPool(), w.newLaptop("peer", "tag:server")
	peerAddr, _ := peer.server.TailscaleIPs()
	b := &beyond{ctx: t.Context(), records: map[string]string{
		"db.corp.example.": "192.168.78.5", "peer.corp.example.": peerAddr.String(), "printer.office.example.": "192.168.77.6",
		"www.example.com.": "203.0.113.80", "inside.example.com.": "192.168.78.9", "www.example.org.": "203.0.113.81",
	}}
	subnets := []netip.Prefix{netip.MustParsePrefix("192.168.77.0/24"), netip.MustParsePrefix("192.168.78.0/24")}
	w.startRouter("gate", b, towlinev1.Router{Routes: []string{subnets[0].String(), subnets[1].String()}})
	w.control.SetRouteApproval(control.Everywhere, control.ManualApproval)
	for _, zone := range []string{"corp.example", "office.example"} {
		w.control.SetSplitDNS(zone, &dnstype.Resolver{Addr: "192.168.78.53"})
	}
	// Without this the exit node would be asked, and would ask this machine's resolver.
	w.control.SetNameservers(&dnstype.Resolver{Addr: "203.0.113.53", UseWithExitNode: true})

	g := w.newWide(host, "lan", "127.0.2.1", towlinev1.WideEgress{To: []towlinev1.EgressTarget{
		{CIDR: "192.168.77.0/24"}, {Name: "*.corp.example"}, {CIDR: "192.168.99.0/24"}}})
	g.awaitTrouble(reason.NoRouteToTarget, "no route into 192.168.99.0/24")
	g.awaitThrough("192.168.77.5:5432", "192.168.77.5:5432")
	g.awaitThrough("[::ffff:192.168.77.5]:22", "192.168.77.5:22")
	g.awaitThrough("DB.corp.example.:5432", "192.168.78.5:5432")
	g.awaitThrough("printer.office.example:631", "192.168.77.6:631")
	g.refuses("192.168.78.7:5432", notAllowed)
	g.refuses("peer.corp.example:7", notAllowed)
	g.refuses("192.168.99.1:80", "host unreachable")
	g.refuses("www.example.com:80", "host unreachable")

	// Nothing gets in, though the policy would let it.
	own := netip.MustParseAddr(g.report().Device.Addresses[0])
	w.eventually("the device refuses its proxy's port", func() error { return peer.refused(own, netip.MustParseAddrPort(g.proxy).Port()) })

	g.change(func(spec *towlinev1.WideEgress) {
		spec.ExitNode, spec.To = "exit", []towlinev1.EgressTarget{{Name: "*.example.com"}, {CIDR: "192.168.77.0/24"}}
	})
	g.awaitTrouble(reason.ExitNodeUnavailable, "sees no device")
	w.grantOnly(grant("tag:lan", "192.168.77.0/24", "192.168.78.0/24", control.Internet, proxyTag))
	exitPod, exit := w.startRouter("exit", b, towlinev1.Router{ExitNode: true})
	g.awaitTrouble(reason.ExitNodeUnavailable, "be approved")
	w.check(w.control.ApproveRoutes(exit.ID, tsaddr.ExitRoutes()...))
	g.awaitServing(g.exposure)
	byName := g.awaitThrough("www.example.com:443", "203.0.113.80:443")
	g.refuses("www.example.org:443", notAllowed)
	g.refuses("203.0.113.80:443", notAllowed)
	g.refuses("inside.example.com:443", notAllowed)

	g.change(func(spec *towlinev1.WideEgress) { spec.To = []towlinev1.EgressTarget{{CIDR: "0.0.0.0/0"}} })
	g.awaitThrough("www.example.org:443", "203.0.113.81:443")
	g.refuses("192.168.99.1:80", "host unreachable")
	g.refuses(host.opts.HealthAddrs[0], notAllowed)
	w.check(socksDatagram(g, netip.MustParseAddrPort("203.0.113.9:123")))
	got, err := ask(byName, testTimeout)
	w.check(errors.Join(err, expect(got == "203.0.113.80:443", got)))

	g.change(func(spec *towlinev1.WideEgress) { spec.ExitNode = "" })
	w.awaitReset(byName)
	g.change(func(spec *towlinev1.WideEgress) { spec.ExitNode = exit.IPv4.String() })
	g.awaitServing(g.exposure)
	w.grantOnly(grant("tag:lan", proxyTag))
	g.awaitTrouble(reason.ExitNodeUnavailable, "autogroup:internet")
	w.grantOnly(grant("tag:lan", control.Internet))
	g.awaitServing(g.exposure)
	exitPod.stop()
	g.await("the exit node is gone", func(r wire.Report) bool { return reasonOf(r.Exposures["lan"].Problem) == reason.ExitNodeUnavailable })

	b.mu.Lock()
	defer b.mu.Unlock()
	for _, refused := range []string{"192.168.78.7", "192.168.78.9", "192.168.99.1"} {
		w.check(expect(!slices.Contains(b.dialled, netip.MustParseAddr(refused)), refused))
	}
}

// socksDatagram checks that a datagram reaches an IPv4 target through a UDP association, and is answered.
func socksDatagram(g wideEgress, to netip.AddrPort) error {
	control, err := g.Dial("tcp", g.proxy)
	if err != nil {
		return err
	}
	defer control.Close()
	_, _ = control.Write([]byte{5, 1, 0, 5, 3, 0, 1, 0, 0, 0, 0, 0, 0})
	reply := make([]byte, 12)
	if _, err := io.ReadFull(control, reply); err != nil {
		return err
	}
	relay := netip.AddrPortFrom(netip.AddrFrom4([4]byte(reply[6:])), uint16(reply[10])<<8|uint16(reply[11]))
	header := string(slices.Concat([]byte{0, 0, 0, 1}, to.Addr().AsSlice(), []byte{byte(to.Port() >> 8), byte(to.Port())}))
	g.awaitAnswer(func() (net.Conn, error) {
		conn, err := g.Dial("udp", relay.String())
		return headed{conn, header}, err
	}, header+to.String())
	return nil
}

// headed puts a header before each datagram.
type headed struct {
	net.Conn
	header string
}

func (c headed) Write(p []byte) (int, error) { return c.Conn.Write(append([]byte(c.header), p...)) }
