package tcp

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sort"
	"sync"
	"testing"
	"time"

	"github.com/towline-k8s/towline/test/must"
)

const (
	testPacketSize = 1280
	// tunnelOverhead is what WireGuard, UDP and IPv4 add to a packet at a bottleneck.
	tunnelOverhead = 60
	// deliveryTick joins deliveries, as a network card's interrupts do.
	deliveryTick = 250 * time.Microsecond
	servicePort  = 80
)

// shape is what one direction of a simulated link does to packets. The zero value is a perfect link.
type shape struct {
	rtt time.Duration
	// mbit is the bottleneck's rate, and queue the longest wait there.
	mbit  float64
	queue time.Duration
	// loss, reorder and duplicate are shares of the packets. Reordered ones are late by late.
	loss, reorder, duplicate float64
	late                     time.Duration
	// corrupt is the share of the packets that have a bit flipped after the IP header.
	corrupt float64
	// jitter holds packets back for up to so long, and then lets them go together and in order, as Wi-Fi does.
	jitter time.Duration
	// hiccup holds packets back for so long, about four times a second, as a busy machine does.
	hiccup time.Duration
	// drop, if set, loses the packets that it chooses. It may change them.
	drop func(packet []byte) bool
}

type transit struct {
	due    time.Time
	packet []byte
}

// lane is one direction of a link.
type lane struct {
	deliver func(packet []byte)
	wake    chan struct{}

	mu                   sync.Mutex
	shape                shape
	random               *rand.Rand
	busyUntil, heldUntil time.Time
	underWay             []transit
	spare                [][]byte
	laneCounts
}

type laneCounts struct {
	packets, overflows int
	// queued is the sum of the waits at the bottleneck.
	queued time.Duration
}

func (l *lane) set(s shape) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shape = s
}

// counts gives what has happened since it was last called.
func (l *lane) counts() (counts laneCounts) {
	l.mu.Lock()
	defer l.mu.Unlock()
	counts, l.laneCounts = l.laneCounts, counts
	return counts
}

func (l *lane) send(packet []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, now := l.shape, time.Now()
	if l.random.Float64() < s.loss || s.drop != nil && s.drop(packet) {
		return
	}
	if s.corrupt > 0 && l.random.Float64() < s.corrupt {
		ip, _ := parseIP(packet)
		packet[ip.length+l.random.IntN(len(packet)-ip.length)] ^= 1 << l.random.IntN(8)
	}
	wait := max(0, l.busyUntil.Sub(now))
	if s.mbit > 0 && wait > s.queue {
		l.overflows++
		return
	}
	l.packets, l.queued, l.busyUntil = l.packets+1, l.queued+wait, now.Add(wait)
	if s.mbit > 0 {
		l.busyUntil = l.busyUntil.Add(time.Duration(float64(len(packet)+tunnelOverhead) * 8e3 / s.mbit))
	}
	due := l.busyUntil.Add(s.rtt / 2)
	if s.jitter > 0 {
		if due.After(l.heldUntil) {
			l.heldUntil = due.Add(time.Duration(l.random.Int64N(int64(s.jitter))))
		}
		due = l.heldUntil
	}
	if s.hiccup > 0 {
		if due.After(l.heldUntil) {
			l.heldUntil = due.Add(time.Duration(l.random.Int64N(int64(500 * time.Millisecond))))
		}
		if l.heldUntil.Sub(due) < s.hiccup {
			due = l.heldUntil
		}
	}
	if l.random.Float64() < s.reorder {
		due = due.Add(s.late)
	}
	l.carry(due, packet)
	if l.random.Float64() < s.duplicate {
		l.carry(due.Add(s.late), packet)
	}
}

func (l *lane) carry(due time.Time, packet []byte) {
	var copied []byte
	if last := len(l.spare) - 1; last >= 0 {
		copied, l.spare = l.spare[last], l.spare[:last]
	}
	i := len(l.underWay)
	if i > 0 && l.underWay[i-1].due.After(due) {
		i = sort.Search(i, func(i int) bool { return l.underWay[i].due.After(due) })
	}
	l.underWay = slices.Insert(l.underWay, i, transit{due, append(copied[:0], packet...)})
	if i == 0 {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

func (l *lane) run(stop <-chan struct{}) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-stop:
			return
		case <-l.wake:
		case <-timer.C:
		}
		l.mu.Lock()
		for len(l.underWay) > 0 && !l.underWay[0].due.After(time.Now()) {
			packet := l.underWay[0].packet
			l.underWay = l.underWay[1:]
			l.mu.Unlock()
			l.deliver(packet)
			l.mu.Lock()
			l.spare = append(l.spare, packet)
		}
		if len(l.underWay) > 0 {
			timer.Reset(max(time.Until(l.underWay[0].due), deliveryTick))
		}
		l.mu.Unlock()
	}
}

// network joins servers to clients through one link. Packets go down to the clients.
type network struct {
	t        *testing.T
	down, up *lane
	hosts    sync.Map // netip.Addr to *host
	count    byte
	// six gives new hosts IPv6 addresses.
	six bool
	// foreign, if set, takes the packets for addresses that no host has. They go to another TCP, which sends into up.
	foreign func(packet []byte)
}

// newNetwork gives a network that runs in virtual time if it is made in a synctest bubble.
func newNetwork(t *testing.T, s shape, seed uint64) *network {
	n, stop := &network{t: t}, make(chan struct{})
	for i, l := range []**lane{&n.down, &n.up} {
		*l = &lane{deliver: n.deliver, wake: make(chan struct{}, 1), shape: s, random: rand.New(rand.NewPCG(seed, uint64(i)))}
		go (*l).run(stop)
	}
	t.Cleanup(func() { close(stop) })
	return n
}

func (n *network) set(s shape) {
	n.down.set(s)
	n.up.set(s)
}

func (n *network) deliver(packet []byte) {
	e, seg, ok := parse(packet)
	if !ok {
		return
	}
	found, _ := n.hosts.Load(e.local.Addr())
	switch h, ok := found.(*host); {
	case !ok && n.foreign != nil:
		n.foreign(packet)
	case ok && !h.Input(packet) && intact(packet) && seg.has(flagACK) && !seg.has(flagRST):
		// A device resets the segments that are nobody's.
		h.out.send(build(e, segment{seq: seg.ack, flags: flagRST}))
	}
}

// host is a Stack on a network. It accepts connections to servicePort, and refuses all others.
type host struct {
	*Stack
	addr     netip.Addr
	accepted chan *Conn
	out      *lane
}

func testOptions(accepted chan<- *Conn) Options {
	return Options{
		Accept: func(_, dst netip.AddrPort) func(net.Conn) {
			if dst.Port() != servicePort {
				return nil
			}
			return func(c net.Conn) { accepted <- c.(*Conn) }
		},
		Listens:    func(_, _ netip.AddrPort) bool { return true },
		PacketSize: func(netip.Addr) int { return testPacketSize },
		Relayed:    func(netip.Addr) bool { return false },
		Budget:     NewBudget(64 << 20), FirstPort: 32768, KeepaliveIdle: 5 * time.Minute, KeepaliveInterval: 75 * time.Second,
	}
}

// pump gives each of a Stack's packets to send, until the Stack is closed.
func pump(s *Stack, send func(packet []byte)) {
	buffers, sizes := make([][]byte, 48), make([]int, 48)
	for i := range buffers {
		buffers[i] = make([]byte, testPacketSize)
	}
	for {
		n, err := s.Output(buffers, sizes, 0)
		if err != nil {
			return
		}
		for i := range n {
			send(buffers[i][:sizes[i]])
		}
	}
}

// newHost gives a host that sends into a lane, and fails the test if it holds any of its Budget in the end.
func (n *network) newHost(out *lane, edits ...func(*Stack)) *host {
	n.count++
	h := &host{addr: netip.AddrFrom4([4]byte{100, 64, 0, n.count}), accepted: make(chan *Conn, 1024), out: out}
	if n.six {
		h.addr = netip.AddrFrom16([16]byte{0xfd, 0x7a, 15: n.count})
	}
	h.Stack = NewStack(testOptions(h.accepted))
	for _, edit := range edits {
		edit(h.Stack)
	}
	n.hosts.Store(h.addr, h)
	go pump(h.Stack, out.send)
	n.t.Cleanup(func() {
		h.Close()
		if used := h.options.Budget.Used(); used != 0 {
			n.t.Errorf("%s holds %d bytes after it has closed", h.addr, used)
		}
	})
	return h
}

func (n *network) newServer(edits ...func(*Stack)) *host { return n.newHost(n.down, edits...) }
func (n *network) newClient(edits ...func(*Stack)) *host { return n.newHost(n.up, edits...) }

// connect gives both ends of a new connection, which are closed when the test ends.
func (n *network) connect(client, server *host) (dialled, accepted *Conn) {
	dialled = must.Get(client.Dial(n.t.Context(), client.addr, netip.AddrPortFrom(server.addr, servicePort)))
	accepted = <-server.accepted
	n.t.Cleanup(func() {
		dialled.Abort()
		accepted.Abort()
	})
	return dialled, accepted
}
