package kernel

import (
	"context"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/tailscale/wireguard-go/tun"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
	"tailscale.com/ipn"
	"tailscale.com/ipn/store/mem"
	"tailscale.com/tailcfg"
	"tailscale.com/tsnet"
	"tailscale.com/types/logger"
	"tailscale.com/types/nettype"
	"tailscale.com/wgengine/magicsock"

	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/isolate"
	"github.com/towline-k8s/towline/test/must"
)

const (
	smallMTU = 1280
	// transferSize would take minutes if batches were lost.
	transferSize = 2 << 20
)

// The peer's machine is behind the cluster's router.
var routerAddr, machineAddr = netip.MustParseAddr("10.0.1.1"), netip.MustParseAddr("10.0.1.2")

// tunnel is a real device in the Pod, and a peer that runs the stock library with the kernel's TCP, as tailscaled does.
type tunnel struct {
	*rig
	server *tsinternal.Server
	// exposed leads to backend.
	exposed netip.AddrPort
	backend net.Listener
	peer    netip.Addr
}

// narrowings are the ways in which the path comes to have a small MTU.
var narrowings = map[string]func(*rig){
	"the Pod's link": (*rig).narrowLink,
	"a router":       (*rig).narrowRouter,
	"a black hole":   (*rig).narrowSilently,
}

func (r *rig) narrowLink() {
	r.check(netlink.LinkSetMTU(must.Get(netlink.LinkByName("eth0")), smallMTU))
	r.cluster.do(func() error { return netlink.LinkSetMTU(must.Get(netlink.LinkByName("cluster")), smallMTU) })
}

func (r *rig) narrowRouter() {
	for name, host := range map[string]netip.Addr{"cluster": four.podIP, "machine": machineAddr} {
		r.cluster.do(func() error {
			return netlink.RouteAdd(&netlink.Route{LinkIndex: must.Get(netlink.LinkByName(name)).Attrs().Index,
				Dst: netlink.NewIPNet(host.AsSlice()), MTU: smallMTU})
		})
	}
}

func (r *rig) narrowSilently() {
	noICMP := netlink.NewRule()
	noICMP.IPProto, noICMP.Type = unix.IPPROTO_ICMP, unix.RTN_BLACKHOLE
	r.cluster.do(func() error { return netlink.RuleAdd(noICMP) })
	r.narrowRouter()
}

func (r *rig) wireMachine() {
	r.cluster.do(func() error {
		veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "eth0", PeerNamespace: netlink.NsFd(r.tailnet.handle)}
		veth.Name = "machine"
		r.check(netlink.LinkAdd(veth))
		r.check(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
		return isolate.Raise("machine", prefixes(routerAddr)...)
	})
	r.tailnet.do(func() error {
		r.check(isolate.Raise("eth0", prefixes(machineAddr)...))
		return netlink.RouteAdd(&netlink.Route{Gw: routerAddr.AsSlice()})
	})
}

func onBothPaths(t *testing.T, test func(t *testing.T, kernel bool)) {
	t.Run("user space", func(t *testing.T) { test(t, false) })
	t.Run("kernel", func(t *testing.T) { test(t, true) })
}

func newTunnel(t testing.TB, kernel bool, narrow func(*rig)) *tunnel {
	r := &rig{TB: t, addresses: four, pod: namespace{t, must.Get(netns.Get())}, cluster: newNamespace(t), tailnet: newNamespace(t)}
	// An earlier test's rules would take WireGuard's datagrams for egress.
	rules := must.Get(nftables.New())
	rules.FlushRuleset()
	r.check(rules.Flush())
	r.wireCluster()
	r.wireMachine()
	narrow(r)
	// The control plane's STUN server tells the peer its address.
	plane := must.Get(control.Start(control.Options{Addrs: []netip.Addr{four.podIP}}))
	t.Cleanup(func() { r.check(plane.Close()) })
	newKey := func() string {
		return must.Get(plane.CreateKey(control.KeySpec{Tags: []string{"tag:k8s"}, Preauthorized: true})).Secret
	}
	u := &tunnel{rig: r, backend: r.cluster.listen(at(four.hosts[1], 8080))}
	u.startDevice(plane.URL(), newKey(), kernel)
	u.startPeer(plane.URL(), newKey())
	return u
}

func (u *tunnel) startDevice(controlURL, key string, kernel bool) {
	backend := l4.AddrPort(u.backend.Addr())
	relay := l4.NewEngine(l4.Options{}).Relay("test", func(ctx context.Context, _ l4.Flow) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", backend.String())
	})
	u.Cleanup(relay.Close)
	config := tsinternal.Config{
		Budget: tcp.NewBudget(64 << 20),
		Dir:    u.TempDir(), Hostname: "proxy", ControlURL: controlURL, AuthKey: key, Store: new(mem.Store), Handler: relayTCP{relay},
		Logf: logger.Discard, OnServicesFetched: func([]*tailcfg.VIPService) {}, OnControlError: func(error) {},
	}
	if kernel {
		u.Path = must.Get(Open(Options{Addresses: []netip.Addr{four.podIP}, Find: func(netip.Addr) *Forwarder { return u.found.Load() }}))
		u.Cleanup(u.Close)
		u.found.Store(u.Forwarder(relay, nil))
		config.Kernel = u.Path
	}
	u.server = must.Get(tsinternal.Start(config))
	u.Cleanup(func() { u.check(u.server.Close()) })
	u.eventually("the device runs", func() bool { return u.server.State() == ipn.Running })
	u.exposed = at(u.server.NetMapNoPeers().GetAddresses().At(0).Addr(), 80)
	if kernel {
		u.check(u.found.Load().Set(onBoth(Tailnet, u.exposed, to(backend))))
	}
}

func (u *tunnel) startPeer(controlURL, key string) {
	peer := &tsnet.Server{Dir: u.TempDir(), Hostname: "peer", ControlURL: controlURL, AuthKey: key,
		Logf: logger.Discard, UserLogf: logger.Discard}
	u.tailnet.do(func() (err error) { peer.Tun, err = tun.CreateTUN("tailnet", tailnetMTU); return err })
	u.check(peer.Start())
	u.Cleanup(func() { u.check(peer.Close()) })
	u.tailnet.adopt(peer.Sys().MagicSock.Get())
	ctx, cancel := context.WithDeadline(u.Context(), deadline())
	defer cancel()
	own := must.Get(peer.Up(ctx)).TailscaleIPs
	u.peer = own[0]
	u.tailnet.do(func() error { return isolate.Raise("tailnet", u.peer.String()+"/10") })
	u.eventually("the path is direct", func() bool {
		// A datagram has the device look for a path, and starts no probe.
		if conn, err := u.server.Dial(u.Context(), "udp", at(u.peer, 9)); err == nil {
			_, _ = conn.Write([]byte("?"))
			_ = conn.Close()
		}
		for _, path := range u.server.PeerPaths() {
			return strings.HasPrefix(path.CurAddr, machineAddr.String())
		}
		return false
	})
}

// adopt moves a peer's WireGuard sockets into the namespace.
func (p namespace) adopt(sockets *magicsock.Conn) {
	fields := reflect.ValueOf(sockets).Elem()
	lock4 := (*sync.Mutex)(fields.FieldByName("pconn4").FieldByName("mu").Addr().UnsafePointer())
	lock6 := (*sync.Mutex)(fields.FieldByName("pconn6").FieldByName("mu").Addr().UnsafePointer())
	lock4.Lock()
	lock6.Lock()
	*(*nettype.PacketListener)(fields.FieldByName("testOnlyPacketListener").Addr().UnsafePointer()) = p
	lock6.Unlock()
	lock4.Unlock()
	sockets.Rebind()
	sockets.ReSTUN("moved")
}

// ListenPacket opens a WireGuard socket in the namespace.
func (p namespace) ListenPacket(ctx context.Context, network, address string) (conn net.PacketConn, err error) {
	err = p.try(func() (err error) { conn, err = new(net.ListenConfig).ListenPacket(ctx, network, address); return err })
	return conn, err
}

// relayTCP serves in user space what the kernel does not take.
type relayTCP struct{ relay *l4.Relay }

func (h relayTCP) TCP(src, dst netip.AddrPort) func(net.Conn) {
	serve, _ := h.relay.OpenTCP(src, dst)
	return serve
}

func (relayTCP) UDP(_, _ netip.AddrPort) func(net.Conn)       { return nil }
func (relayTCP) Funnel(netip.AddrPort, uint16) func(net.Conn) { return nil }
func (relayTCP) Ping(netip.Addr) bool                         { return false }
func (relayTCP) Shut(netip.AddrPort) bool                     { return false }

// connect gives the peer's and the backend's end of a new connection.
func (u *tunnel) connect() (client, backend net.Conn) {
	u.check(u.backend.(*net.TCPListener).SetDeadline(deadline()))
	client, backend = u.tailnet.dial("tcp", u.exposed), must.Get(u.backend.Accept())
	u.Cleanup(func() { _ = backend.Close() })
	return client, backend
}

func (u *tunnel) transfer(from, to net.Conn, size int) {
	u.Helper()
	go func() { _, _ = from.Write(make([]byte, size)) }()
	u.check(to.SetReadDeadline(deadline()))
	if n, err := io.CopyN(io.Discard, to, int64(size)); err != nil {
		u.Fatalf("%d of %d bytes reached %s: %v", n, size, to.LocalAddr(), err)
	}
}

func (u *tunnel) awaitPacketSize(want int) {
	u.Helper()
	u.eventually("the path is probed", func() bool { return u.server.PacketSize(u.peer) == want })
}

// fragmented counts the IPv4 datagrams that the Pod, the router and the peer's machine have split.
func (u *tunnel) fragmented() (count int) {
	for _, p := range []namespace{u.pod, u.cluster, u.tailnet} {
		p.do(func() error {
			lines := strings.Split(string(must.Get(os.ReadFile("/proc/thread-self/net/snmp"))), "\n")
			count += must.Get(strconv.Atoi(strings.Fields(lines[1])[slices.Index(strings.Fields(lines[0]), "FragOKs")]))
			return nil
		})
	}
	return count
}

// transferWhole fails if the data is fragmented. Where it is not, a path that drops fragments makes no difference.
func (u *tunnel) transferWhole(from, to net.Conn) {
	u.Helper()
	before := u.fragmented()
	u.transfer(from, to, transferSize)
	// A transfer is over 1,700 datagrams. Probes may be fragmented.
	if n := u.fragmented() - before; n > 100 {
		u.Errorf("%d datagrams for %s were fragmented", n, to.LocalAddr())
	}
}

func TestTCPCrossesASmallMTUWithoutFragments(t *testing.T) {
	for name, narrow := range narrowings {
		t.Run(name, func(t *testing.T) {
			onBothPaths(t, func(t *testing.T, kernel bool) {
				u := newTunnel(t, kernel, narrow)
				client, backend := u.connect()
				u.transferWhole(backend, client)
				u.transferWhole(client, backend)
				u.awaitPacketSize(1216)
			})
		})
	}
}

func TestAnOpenConnectionFollowsTheNarrowingOfItsPath(t *testing.T) {
	onBothPaths(t, func(t *testing.T, kernel bool) {
		u := newTunnel(t, kernel, func(*rig) {})
		u.awaitPacketSize(tailnetMTU)
		client, backend := u.connect()
		u.narrowRouter()
		u.awaitPacketSize(1216)
		u.transfer(client, backend, transferSize)
		u.transferWhole(client, backend)
		u.transfer(backend, client, transferSize)
		u.transferWhole(backend, client)
	})
}

func TestABatchThatExceedsThePodsMTUArrives(t *testing.T) {
	const datagrams, fullSize = 8, tailnetMTU - 28
	u := newTunnel(t, true, (*rig).narrowLink)
	backend := u.cluster.listenPacket("udp", u.backend.Addr()).(*net.UDPConn)
	client := u.tailnet.dial("udp", u.exposed)
	must.Get(client.Write([]byte("?")))
	_, from := u.receive(backend)
	u.check(must.Get(backend.SyscallConn()).Control(func(fd uintptr) {
		u.check(unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_SEGMENT, fullSize))
	}))
	must.Get(backend.WriteTo(make([]byte, datagrams*fullSize), from))
	for i := range datagrams {
		if n, err := client.Read(make([]byte, tailnetMTU)); n != fullSize {
			t.Fatalf("datagram %d has %d bytes: %v", i, n, err)
		}
	}
}

func BenchmarkSmallMTU(b *testing.B) {
	const chunk = 8 << 20
	cases := maps.Clone(narrowings)
	cases["none"] = func(*rig) {}
	for path, kernel := range map[string]bool{"user space": false, "kernel": true} {
		for name, narrow := range cases {
			for _, direction := range []string{"download", "upload"} {
				b.Run(path+"/"+name+"/"+direction, func(b *testing.B) {
					u := newTunnel(b, kernel, narrow)
					u.eventually("the path is probed", func() bool { return u.server.PacketSize(u.peer) > 1200 })
					to, from := u.connect()
					if direction == "upload" {
						to, from = from, to
					}
					b.SetBytes(chunk)
					before := cpuTime(b)
					for b.Loop() {
						u.transfer(from, to, chunk)
					}
					b.ReportMetric(float64(b.N*chunk)/1e6/(cpuTime(b)-before).Seconds(), "MB/cpu-s")
				})
			}
		}
	}
}

// cpuTime is that of both ends. On a busy machine it varies less than the rate.
func cpuTime(b *testing.B) time.Duration {
	var usage unix.Rusage
	must.Succeed(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
