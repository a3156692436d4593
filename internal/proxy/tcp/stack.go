package tcp

import (
	"context"
	"hash/maphash"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// maxHandshakes bounds the inbound connections that are not yet established.
	// Further SYNs are dropped, and the caller sends them again.
	maxHandshakes        = 8192
	maxHandshakesPerPeer = maxHandshakes * 2 / 3
	// flushTimeout is how long Close waits for the link to take the last resets.
	flushTimeout = time.Second
)

// Options configure a Stack. All must be set.
type Options struct {
	// Accept is called for each inbound connection before its handshake, and may block.
	// The function that it returns owns the established connection. Nil refuses it.
	Accept func(src, dst netip.AddrPort) func(net.Conn)
	// Listens reports whether a SYN is the Stack's to answer. It must not block.
	Listens func(src, dst netip.AddrPort) bool
	// PacketSize gives the largest IP packet that reaches an address. It must not block.
	PacketSize func(netip.Addr) int
	// Relayed reports whether packets from an address come through DERP. It must not block.
	Relayed func(netip.Addr) bool
	Budget  *Budget
	// FirstPort is the lowest source port that Dial uses.
	FirstPort uint16
	// KeepaliveIdle is how long a peer may be silent before it is probed, and KeepaliveInterval the time between probes.
	KeepaliveIdle, KeepaliveInterval time.Duration
}

// instant is a time on a Stack's monotonic clock. Zero means never.
type instant = time.Duration

// ends name a connection.
type ends struct{ local, remote netip.AddrPort }

// Stack holds the connections of one device. Its methods are safe for concurrent use, but only one goroutine may call Output.
type Stack struct {
	options Options
	epoch   time.Time
	// initialSequence and newController are variables for tests.
	initialSequence func(ends) uint32
	newController   func(mss int) controller
	// timestampOffset keeps the clock's age from peers.
	timestampOffset uint32
	// packetID is Output's alone.
	packetID uint16

	// mu may be taken with a Conn's lock held.
	mu         sync.Mutex
	conns      map[ends]*Conn
	handshakes int
	ofPeer     map[netip.Addr]int
	nextPort   int
	// ready has the connections with something to send, in turn.
	ready ring[*Conn]
	// wanted wakes Output, and emptied wakes Close.
	wanted, emptied sync.Cond
	closing, closed bool
}

// NewStack returns a Stack with no connections. It starts no goroutine.
func NewStack(options Options) *Stack {
	s := &Stack{
		options:         options,
		epoch:           time.Now().Add(-time.Second),
		newController:   newModel,
		timestampOffset: rand.Uint32(),
		conns:           map[ends]*Conn{},
		ofPeer:          map[netip.Addr]int{},
		nextPort:        rand.IntN(math.MaxUint16),
	}
	s.wanted.L, s.emptied.L = &s.mu, &s.mu
	// RFC 6528: the numbers of one pair of ends rise with the clock, and tell nothing of another's.
	seed := maphash.MakeSeed()
	s.initialSequence = func(e ends) uint32 {
		return uint32(maphash.Comparable(seed, e)) + uint32(s.now()/(4*time.Microsecond))
	}
	return s
}

func (s *Stack) now() instant { return time.Since(s.epoch) }

// timestamp is an instant as the timestamps option gives it.
func (s *Stack) timestamp(at instant) uint32 { return s.timestampOffset + uint32(at/time.Millisecond) }

// Input takes an IP packet, and reports whether it was the Stack's. It does not block, and keeps no reference to the packet.
// The caller must reset TCP segments that are nobody's.
func (s *Stack) Input(packet []byte) bool {
	e, seg, ok := parse(packet)
	if !ok {
		s.inputICMP(packet)
		return false
	}
	if c := s.find(e); c != nil && (!intact(packet) || c.input(seg)) {
		return true
	}
	if !seg.opens() || !s.options.Listens(e.remote, e.local) {
		return false
	}
	if intact(packet) {
		s.open(e, seg)
	}
	return true
}

func (s *Stack) find(e ends) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conns[e]
}

// inputICMP fails a dial whose SYN a router could not deliver.
func (s *Stack) inputICMP(packet []byte) {
	if e, seq, ok := parseUnreachable(packet); ok {
		if c := s.find(e); c != nil {
			c.unreachable(seq)
		}
	}
}

// open begins the handshake of an inbound connection.
func (s *Stack) open(e ends, syn segment) {
	c, peer := s.newConn(e, deciding), e.remote.Addr()
	c.takeSYN(syn)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing || s.conns[e] != nil || s.handshakes >= maxHandshakes || s.ofPeer[peer] >= maxHandshakesPerPeer {
		return
	}
	s.conns[e] = c
	s.handshakes++
	s.ofPeer[peer]++
	go s.accept(c)
}

func (s *Stack) accept(c *Conn) {
	serve := s.options.Accept(c.remote, c.local)
	established := c.answer(serve != nil)
	s.mu.Lock()
	s.handshakes--
	s.ofPeer[c.remote.Addr()]--
	if s.ofPeer[c.remote.Addr()] == 0 {
		delete(s.ofPeer, c.remote.Addr())
	}
	s.mu.Unlock()
	if established {
		serve(c)
	} else {
		c.Abort()
	}
}

// Dial connects from a free port of a local address.
func (s *Stack) Dial(ctx context.Context, from netip.Addr, to netip.AddrPort) (*Conn, error) {
	c, err := s.bind(from, to)
	if err == nil {
		err = c.connect(ctx)
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(to), Err: err}
	}
	return c, nil
}

// bind takes ports in turn, so that the peer has forgotten a port's last connection before the next.
func (s *Stack) bind(from netip.Addr, to netip.AddrPort) (*Conn, error) {
	if !from.IsValid() || from.BitLen() != to.Addr().BitLen() {
		return nil, syscall.EADDRNOTAVAIL
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return nil, net.ErrClosed
	}
	ports := math.MaxUint16 + 1 - int(s.options.FirstPort)
	for range ports {
		s.nextPort = (s.nextPort + 1) % ports
		e := ends{netip.AddrPortFrom(from, s.options.FirstPort+uint16(s.nextPort)), to}
		if s.conns[e] == nil {
			s.conns[e] = s.newConn(e, synSent)
			return s.conns[e], nil
		}
	}
	return nil, syscall.EADDRNOTAVAIL
}

// Output waits until there is a packet to send, and writes as many as there are, each at the offset of its buffer.
// It gives io.EOF once the Stack is closed.
func (s *Stack) Output(buffers [][]byte, sizes []int, offset int) (n int, err error) {
	for n < len(buffers) {
		c, err := s.nextReady(n == 0)
		if c == nil {
			return n, err
		}
		n += c.output(buffers[n:], sizes[n:], offset)
	}
	return n, nil
}

func (s *Stack) nextReady(wait bool) (*Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for wait && s.ready.len() == 0 {
		if s.closed {
			return nil, io.EOF
		}
		s.emptied.Broadcast()
		s.wanted.Wait()
		// A goroutine that is woken runs next, ahead of those with more to send.
		// Letting them go first makes the batch, and delays nothing on an idle proxy.
		s.mu.Unlock()
		runtime.Gosched()
		s.mu.Lock()
	}
	if s.ready.len() == 0 {
		return nil, nil
	}
	return s.ready.pop(), nil
}

func (s *Stack) schedule(c *Conn) {
	s.mu.Lock()
	s.ready.push(c)
	s.mu.Unlock()
	s.wanted.Signal()
}

func (s *Stack) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns[c.ends] == c {
		delete(s.conns, c.ends)
	}
}

// Close resets every connection, gives the link a moment to take the resets, and ends Output.
func (s *Stack) Close() {
	s.mu.Lock()
	s.closing = true
	conns := slices.Collect(maps.Values(s.conns))
	s.mu.Unlock()
	for _, c := range conns {
		c.Abort()
	}

	stop := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closed = true
		s.wanted.Broadcast()
		s.emptied.Broadcast()
	}
	defer time.AfterFunc(flushTimeout, stop).Stop()
	s.mu.Lock()
	for len(s.conns) > 0 && !s.closed {
		s.emptied.Wait()
	}
	s.mu.Unlock()
	stop()
	for _, c := range conns {
		c.mu.Lock()
		c.end(net.ErrClosed)
		c.mu.Unlock()
	}
}
