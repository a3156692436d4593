package wide

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/background"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/node"
	"github.com/towline-k8s/towline/test/must"
)

// The whole proxy is tested with real peers in package proxy. These tests hold what needs a Hub's insides.

const (
	patience          = 60 * time.Second
	peerPod, proxyPod = 10007, 2007
	first, second     = "127.84.1.1", "127.84.1.2"
)

var (
	// podAddr is on loopback and this process's alone, so that fixed ports are free.
	podAddr = netip.AddrFrom4([4]byte{127, 128 + byte(os.Getpid()>>16), byte(os.Getpid() >> 8), byte(os.Getpid())})
	server  = node.Peer{Name: "db.tail.example", Addrs: []netip.Addr{netip.MustParseAddr("100.64.0.1")}, Tags: []string{"tag:server"}}
	gateway = node.Peer{Name: "gw.tail.example", Addrs: []netip.Addr{netip.MustParseAddr("100.64.0.2")}, Exit: &node.ExitNode{ID: "gw"}}
)

// device opens no socket. Each of its connections answers with its name, and it has a route to everything.
type device struct {
	name  string
	peers []node.Peer
}

func (d device) Dial(context.Context, string, netip.AddrPort) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		for _, err := far.Read(make([]byte, 64)); err == nil; _, err = far.Read(make([]byte, 64)) {
			_, _ = io.WriteString(far, d.name)
		}
	}()
	return near, nil
}

func (d device) PeerNamed(name string) (node.Peer, bool) {
	if i := slices.IndexFunc(d.peers, func(p node.Peer) bool { return p.Name == name }); i >= 0 {
		return d.peers[i], true
	}
	return node.Peer{}, false
}

func (d device) PeersAt(addr netip.Addr) []node.Peer {
	return slices.DeleteFunc(slices.Clone(d.peers), func(p node.Peer) bool { return !slices.Contains(p.Addrs, addr) })
}

func (d device) Resolve(name string) []netip.Addr {
	peer, _ := d.PeerNamed(name)
	return peer.Addrs
}

func (d device) RouteTo(addr netip.Addr) (tailcfg.StableNodeID, bool) {
	if node.OnInternet(addr) {
		return gateway.Exit.ID, true
	}
	return "", true
}

func (d device) ChangedPeers() (changed []string, all bool) {
	for _, peer := range d.peers {
		changed = append(changed, peer.Name)
	}
	return changed, true
}

func (device) Routed(netip.Addr) bool              { return true }
func (device) DNS() (string, tailcfg.DNSConfig)    { return "tail.example", tailcfg.DNSConfig{} }
func (device) ForgetChanges()                      {}
func (device) UseExitNode(tailcfg.StableNodeID)    {}
func (device) ExitNodeInUse() tailcfg.StableNodeID { return gateway.Exit.ID }

type rig struct {
	*Hub
	t     *testing.T
	stale atomic.Bool
	made  int64
}

func newRig(t *testing.T, callerWait time.Duration) *rig {
	r := &rig{t: t}
	r.Hub = NewHub(Options{Addresses: []netip.Addr{podAddr}, Scale: 0.01, Log: logr.Discard(),
		CallersCurrent: func() bool { return !r.stale.Load() }})
	r.patience, r.beyondPod = callerWait, l4.Guard(netip.MustParseAddr("10.1.0.9"))
	t.Cleanup(background.Start(r.Run))
	r.eventually("the callers are current", r.current.Load)
	return r
}

func (r *rig) openPeer() {
	r.SetPorts("db", []wire.PeerPort{
		{Peer: server.Name, Protocol: corev1.ProtocolTCP, Port: 7, PodPort: peerPod},
		{Peer: server.Name, Protocol: corev1.ProtocolUDP, Port: 7, PodPort: peerPod},
	})
}

func (r *rig) eventually(what string, ok func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("still waiting until %s", what)
		}
	}
}

// object is a TailnetEgress in the namespace of its name, unless that has a slash.
type object struct {
	*Egress
	obj *towlinev1.Exposure
}

func (r *rig) add(name string, callers ...string) object {
	r.made++
	namespace, _, _ := strings.Cut(name, "/")
	obj := &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(r.made, 0)}}
	obj.Spec.Source.Namespace = namespace
	obj.Spec.WideEgress = &towlinev1.WideEgress{To: []towlinev1.EgressTarget{{Tag: "tag:server"}},
		Ports: []towlinev1.TargetPort{{Protocol: corev1.ProtocolTCP, Port: 7}, {Protocol: corev1.ProtocolUDP, Port: 7}}}
	o := object{r.Add(obj, device{name, []node.Peer{server, gateway}}, l4.NewEngine(l4.Options{}), nil, func() {}), obj}
	r.t.Cleanup(o.Close)
	o.list(callers...)
	return o
}

func (o object) edit(change func(*towlinev1.WideEgress)) State {
	change(o.obj.Spec.WideEgress)
	return o.Update(o.obj.DeepCopy())
}

func (o object) list(addrs ...string) State {
	return o.edit(func(spec *towlinev1.WideEgress) {
		spec.Callers = nil
		for _, addr := range addrs {
			spec.Callers = append(spec.Callers, towlinev1.Caller{Pod: "pod", Addresses: []string{addr}})
		}
	})
}

// connect gives nil if the connection is reset before it is seen to be made.
func (r *rig) connect(network, from string, port uint16) net.Conn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	if network == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: net.ParseIP(from)}
	}
	conn, err := dialer.Dial(network, netip.AddrPortFrom(podAddr, port).String())
	if err != nil {
		return nil
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	must.Succeed(r.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// expect checks which device answers, or for "" that the connection ends.
func (r *rig) expect(conn net.Conn, want string) {
	r.t.Helper()
	var (
		buffer  = make([]byte, 64)
		n       int
		err     error
		timeout net.Error
	)
	if conn != nil {
		if want != "" {
			_, _ = io.WriteString(conn, "?")
		}
		n, err = conn.Read(buffer)
	}
	if string(buffer[:n]) != want || errors.As(err, &timeout) && timeout.Timeout() {
		r.t.Errorf("got %q (%v), want %q", buffer[:n], err, want)
	}
}

func TestOnlyListedPodsGetThrough(t *testing.T) {
	r := newRig(t, time.Millisecond)
	r.openPeer()
	red, blue := r.add("red", first), r.add("blue")
	blue.edit(func(spec *towlinev1.WideEgress) { spec.ProxyPort = proxyPod })
	open := r.connect("tcp", first, peerPod)
	r.expect(open, "red")
	r.expect(r.connect("udp", first, peerPod), "red")
	r.expect(r.connect("tcp", second, peerPod), "")
	r.expect(r.connect("tcp", first, proxyPod), "")
	must.Get(r.connect("udp", second, peerPod).Write([]byte("?")))
	r.eventually("both strangers are counted", func() bool { return r.Unclaimed() == 2 })
	if got := r.Sample("blue", 7); !slices.Equal(got, server.Addrs) {
		t.Errorf("a trial would dial %v", got)
	}
	if got := r.PodAt(netip.MustParseAddr(first)); got != "red/pod" {
		t.Errorf("the caller is %q", got)
	}

	// The address passes to a Pod of the other namespace, whose list is ahead.
	blue.list(first)
	r.expect(r.connect("tcp", first, peerPod), "")
	r.expect(r.connect("tcp", first, proxyPod), "")
	red.list()
	r.expect(open, "")
	r.expect(r.connect("tcp", first, peerPod), "blue")
}

func TestTheOldestObjectThatAllowsAFlowCarriesIt(t *testing.T) {
	r := newRig(t, time.Millisecond)
	r.openPeer()
	old, young := r.add("shop/z"), r.add("shop/a", first)
	old.list(first)
	open := r.connect("tcp", first, peerPod)
	r.expect(open, "shop/z")
	old.edit(func(spec *towlinev1.WideEgress) { spec.Ports = spec.Ports[1:] })
	r.expect(open, "")
	r.expect(r.connect("tcp", first, peerPod), "shop/a")
	r.expect(r.connect("udp", first, peerPod), "shop/z")

	// Without ports, and by range, an object serves through its proxy only.
	young.edit(func(spec *towlinev1.WideEgress) { spec.Ports = nil })
	old.edit(func(spec *towlinev1.WideEgress) {
		spec.Ports, spec.To = []towlinev1.TargetPort{{Protocol: corev1.ProtocolTCP, Port: 7}}, []towlinev1.EgressTarget{{CIDR: "100.64.0.0/10"}}
	})
	r.expect(r.connect("tcp", first, peerPod), "")
}

func TestANewPodWaitsToBeListed(t *testing.T) {
	r := newRig(t, patience)
	r.openPeer()
	red := r.add("red")
	red.edit(func(spec *towlinev1.WideEgress) { spec.ProxyPort = proxyPod })
	waiting := func(n int) func() bool {
		return func() bool {
			r.callers.mu.Lock()
			defer r.callers.mu.Unlock()
			return r.callers.allWaiting == n
		}
	}
	for range maxWaitingFromOne {
		r.connect("tcp", second, peerPod)
	}
	r.eventually("a stranger's connections wait", waiting(maxWaitingFromOne))
	r.expect(r.connect("tcp", second, peerPod), "")

	toPeer, toProxy := r.connect("tcp", first, peerPod), r.connect("tcp", first, proxyPod)
	must.Get(io.WriteString(toProxy, "CONNECT db:7 HTTP/1.0\r\n\r\n"))
	r.eventually("the new Pod's wait too", waiting(maxWaitingFromOne+2))
	red.list(first, second)
	r.expect(toPeer, "red")
	const established = "HTTP/1.1 200"
	if got := must.Get(io.ReadAll(io.LimitReader(toProxy, int64(len(established))))); string(got) != established {
		t.Errorf("the proxy answers %q", got)
	}
	r.eventually("none waits", waiting(0))
}

func TestWithoutAnOperatorOnlyOpenFlowsGoOn(t *testing.T) {
	r := newRig(t, time.Millisecond)
	r.openPeer()
	red := r.add("red", first)
	open := r.connect("tcp", first, peerPod)
	r.expect(open, "red")
	r.stale.Store(true)
	r.eventually("the callers are stale", func() bool { return !r.current.Load() })
	if state := red.list(first); state.Serving || state.Problem.Reason != reason.CallersStale {
		t.Errorf("its state is %+v", state)
	}
	r.expect(r.connect("tcp", first, peerPod), "")
	r.expect(open, "red")
}

func TestAPortThatIsTakenIsToldAndTriedAgain(t *testing.T) {
	r := newRig(t, time.Millisecond)
	taken := must.Get(net.Listen("tcp", fmt.Sprint(podAddr, ":", peerPod)))
	r.openPeer()
	red, blue := r.add("red"), r.add("blue")
	if state := red.list(first); !state.Serving || state.Problem == nil || state.Problem.Reason != reason.PortUnavailable {
		t.Errorf("its state is %+v", state)
	}
	if state := blue.edit(func(spec *towlinev1.WideEgress) { spec.Ports = spec.Ports[1:] }); state.Problem != nil {
		t.Errorf("one that does not use the port has %v", state.Problem)
	}
	must.Succeed(t, taken.Close())
	r.eventually("the port is open", func() bool { return red.list(first).Problem == nil })
	r.expect(r.connect("tcp", first, peerPod), "red")
	r.SetPorts("db", nil)
	must.Succeed(t, must.Get(net.Listen("tcp", fmt.Sprint(podAddr, ":", peerPod))).Close())
}

// This only asks for verdicts, and nothing is dialled.
func TestNoSpecOpensWhatIsLocal(t *testing.T) {
	all := newRig(t, 0).add("all")
	all.edit(func(spec *towlinev1.WideEgress) {
		spec.ExitNode, spec.To = "gw", []towlinev1.EgressTarget{{CIDR: "0.0.0.0/0"}, {CIDR: "::/0"}}
	})
	for text, want := range map[string]error{
		"10.1.0.8": nil, "203.0.113.1": nil, "2001:db8::1": nil, "fd7a:115c:a1e0:b1a:0:7:a01:8": nil,
		"10.1.0.9": errLocal, "::ffff:10.1.0.9": errLocal, "fd7a:115c:a1e0:b1a:0:7:a01:9": errLocal,
		"127.0.0.1": errLocal, "::1": errLocal, "::ffff:127.0.0.1": errLocal, "fd7a:115c:a1e0:b1a:0:7:7f00:1": errLocal,
		"0.0.0.0": errLocal, "::": errLocal, "224.0.0.1": errLocal, "255.255.255.255": errLocal,
		"169.254.0.7": errLocal, "fe80::7": errLocal, "64:ff9b::a9fe:7": errLocal, "2001:db8::1%eth0": errLocal,
		"100.100.100.100": errLocal, "fd7a:115c:a1e0::53": errLocal, "fd7a:115c:a1e0:b1a:0:7:6464:6464": errLocal,
		"64:ff9b::a01:8": node.ErrNoRoute,
	} {
		if got := all.judge(hop{addr: netip.MustParseAddr(text)}); !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestOnlyEntriesThatLeadNowhereAreProblems(t *testing.T) {
	o := newRig(t, 0).add("one")
	for _, c := range []struct {
		exit string
		to   towlinev1.EgressTarget
		want reason.Reason
	}{
		{"", towlinev1.EgressTarget{Name: "d*.tail.example"}, ""},
		{"", towlinev1.EgressTarget{Name: "x*.tail.example"}, reason.TargetNotFound},
		{"", towlinev1.EgressTarget{CIDR: "203.0.113.0/24"}, reason.NoRouteToTarget},
		{"gw", towlinev1.EgressTarget{CIDR: "203.0.113.0/24"}, ""},
		{"gw.tail.example", towlinev1.EgressTarget{CIDR: "0.0.0.0/0"}, ""},
		{"100.64.0.2", towlinev1.EgressTarget{CIDR: "10.0.0.0/8"}, reason.NoRouteToTarget},
		{"db", towlinev1.EgressTarget{Tag: "tag:server"}, reason.ExitNodeUnavailable},
	} {
		state := o.edit(func(spec *towlinev1.WideEgress) { spec.ExitNode, spec.To = c.exit, append(spec.To[:1], c.to) })
		var got reason.Reason
		if state.Problem != nil {
			got = state.Problem.Reason
		}
		if got != c.want || !state.Serving || !slices.Equal(state.Peers, []string{server.Name}) {
			t.Errorf("%+v: got %+v, %v", c, state, state.Problem)
		}
	}
}
