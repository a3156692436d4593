package tcp

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/towline-k8s/towline/test/must"
)

var links = flag.Uint64("links", 40, "the number of seeded random links to try")

func TestConnIsANetConn(t *testing.T) {
	n := newNetwork(t, shape{}, 1)
	client, server := n.newClient(), n.newServer()
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		a, b := n.connect(client, server)
		return a, b, func() { _, _ = a.Close(), b.Close() }, nil
	})
}

// withPair runs a test in virtual time, on both ends of a connection. The edits are for both Stacks.
func withPair(t *testing.T, s shape, test func(t *testing.T, n *network, client, server *Conn), edits ...func(*Stack)) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t, s, 1)
		client, server := n.connect(n.newClient(edits...), n.newServer(edits...))
		test(t, n, client, server)
	})
}

var cleanLink, deadLink = shape{rtt: 20 * ms}, shape{loss: 1}

// hiding blanks options of these kinds in SYNs, so that neither end uses them.
func hiding(kinds []byte) func(packet []byte) bool {
	return func(packet []byte) bool {
		e, seg, _ := parse(packet)
		if !seg.has(flagSYN) {
			return false
		}
		for rest := seg.options; len(rest) > 0; rest = rest[1:] {
			if rest[0] == header.TCPOptionNOP {
				continue
			}
			length := int(rest[1])
			if slices.Contains(kinds, rest[0]) {
				copy(rest, slices.Repeat([]byte{header.TCPOptionNOP}, length))
			}
			rest = rest[length-1:]
		}
		finishPacket(packet, ends{e.remote, e.local}, seg, 0)
		return false
	}
}

// dice makes a test's random choices.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) shape() shape {
	return shape{
		rtt: pick(d, 0, ms, 20*ms, 150*ms, 700*ms), mbit: pick(d, 0, 0.5, 10, 100), queue: pick(d, 2*ms, 50*ms, time.Second),
		loss: pick(d, 0, 0.01, 0.05, 0.2), reorder: pick(d, 0, 0.02, 0.3), duplicate: pick(d, 0, 0.05), corrupt: pick(d, 0, 0.02),
		late: pick(d, ms, 30*ms, 500*ms), jitter: pick(d, 0, 0, 15*ms),
	}
}

// pauses gives a function that sometimes sleeps, for one goroutine.
func (d dice) pauses() func() {
	own, often := dice{rand.New(rand.NewPCG(d.Uint64(), 0))}, pick(d, 3, 20, 1000)
	return func() {
		if own.IntN(often) == 0 {
			time.Sleep(pick(own, ms, 30*ms, 2*time.Second))
		}
	}
}

func TestStreamsArriveWholeOverRandomLinks(t *testing.T) {
	for seed := range *links {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { tryRandomLink(t, dice{rand.New(rand.NewPCG(seed, 1))}) })
		})
	}
}

func tryRandomLink(t *testing.T, d dice) {
	const sack, stamps, scale = header.TCPOptionSACKPermitted, header.TCPOptionTS, header.TCPOptionWS
	hidden := pick(d, nil, nil, nil, []byte{sack}, []byte{stamps}, []byte{scale}, []byte{sack, stamps, scale, header.TCPOptionMSS})
	n := newNetwork(t, shape{rtt: pick(d, ms, 50*ms), duplicate: 0.3, late: 30 * ms, drop: hiding(hidden)}, d.Uint64())
	n.six = pick(d, false, true)
	edit := func(s *Stack) {
		s.options.Budget = NewBudget(pick[int64](d, 0, 64<<10, 64<<20, 64<<20))
		wrappingAfter(d.Uint32N(100_000))(s)
		pick(d, relayed, func(*Stack) {})(s)
	}
	a, b := n.connect(n.newClient(edit), n.newServer(edit))
	if h := locked(a, func() handshake { return a.handshake }); h.sack == slices.Contains(hidden, sack) {
		t.Errorf("with %v hidden, the handshake agreed on %+v", hidden, h)
	}
	n.up.set(d.shape())
	n.down.set(d.shape())

	var ends sync.WaitGroup
	for _, pair := range [][2]*Conn{{a, b}, {b, a}} {
		seed, length, writes, reads := d.Uint64N(patternLength), d.IntN(pick(d, 2, 5000, 400_000, 400_000)), d.pauses(), d.pauses()
		must.Succeed(t, pair[0].SetDeadline(time.Now().Add(2*time.Hour)))
		ends.Go(func() {
			writeStream(t, pair[0], seed, length, writes)
			wantError(t, pair[0].CloseWrite(), nil)
		})
		ends.Go(func() { readStream(t, pair[1], seed, length, reads) })
	}
	// The path changes, after an outage of one direction or both.
	for range d.IntN(4) {
		time.Sleep(pick(d, 10*ms, 200*ms, 3*time.Second))
		check(t, a)
		check(t, b)
		pick(d, n.up.set, n.down.set, n.set)(deadLink)
		time.Sleep(pick(d, 0, 100*ms, 5*time.Second, 2*time.Minute))
		n.set(d.shape())
	}
	ends.Wait()
	time.Sleep(giveUpAfter)
	for _, c := range []*Conn{a, b} {
		if check(t, c) != 0 || c.stack.options.Budget.Used() != 0 || c.stack.connections() != 0 {
			t.Error("a finished connection is still held")
		}
	}
}

func TestAHandshakeOutlivesTheLossOfEachOfItsPackets(t *testing.T) {
	for lost := range 3 {
		count := 0
		var mu sync.Mutex
		withPair(t, shape{rtt: 20 * ms, drop: func([]byte) bool {
			mu.Lock()
			defer mu.Unlock()
			count++
			return count == lost+1
		}}, func(t *testing.T, _ *network, client, server *Conn) {
			transfer(t, server, client, 5000, nil)
			transfer(t, client, server, 5000, nil)
		})
	}
}

func TestARefusalTakesOneRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, began := newNetwork(t, cleanLink, 1), time.Now()
		client, server := n.newClient(), n.newServer()
		_, err := client.Dial(t.Context(), client.addr, netip.AddrPortFrom(server.addr, servicePort+1))
		wantError(t, err, syscall.ECONNREFUSED)
		if time.Since(began) != cleanLink.rtt || client.connections()+server.connections() > 0 {
			t.Errorf("the refusal took %v, or left a connection", time.Since(began))
		}
	})
}

func TestCloseDeliversWhatWasWritten(t *testing.T) {
	withPair(t, shape{rtt: 20 * ms, loss: 0.05}, func(t *testing.T, _ *network, client, server *Conn) {
		writeStream(t, server, 1, 140_000, nil)
		must.Succeed(t, server.Close())
		wantError(t, server.Close(), net.ErrClosed)
		time.Sleep(10 * time.Minute)
		readStream(t, client, 1, 140_000, nil)
		time.Sleep(2 * finTimeout)
		if server.stack.connections() > 0 {
			t.Error("the connection still waits for the peer to close")
		}
	})
}

func TestAStreamThatIsCutOffEndsInAnError(t *testing.T) {
	for name, cut := range map[string]func(client, server *Conn){
		"Abort":       func(_, server *Conn) { server.Abort() },
		"Stack.Close": func(_, server *Conn) { server.stack.Close() },
		"Abort after CloseWrite": func(_, server *Conn) {
			_ = server.CloseWrite()
			server.Abort()
		},
		"Close with unread bytes": func(client, server *Conn) {
			must.Get(client.Write([]byte{1}))
			time.Sleep(time.Second)
			_ = server.Close()
		},
		"bytes after Close": func(client, server *Conn) {
			_ = server.Close()
			must.Get(client.Write([]byte{1}))
		},
		"Close, and a peer that never reads": func(_, server *Conn) {
			_ = server.Close()
			time.Sleep(giveUpAfter)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withPair(t, cleanLink, func(t *testing.T, _ *network, client, server *Conn) {
				// More than the client's buffer holds.
				writeStream(t, server, 0, 2*firstWindow+4000, nil)
				time.Sleep(time.Second)
				cut(client, server)
				time.Sleep(time.Second)
				_, err := io.Copy(io.Discard, client)
				wantError(t, err, syscall.ECONNRESET)
			})
		})
	}
}

func TestLastWordsGoAheadOfAReset(t *testing.T) {
	withPair(t, cleanLink, func(t *testing.T, _ *network, client, server *Conn) {
		must.Get(server.Write(pattern(0, 5000)))
		server.Abort()
		time.Sleep(time.Second)
		got, err := io.ReadAll(client)
		wantError(t, err, syscall.ECONNRESET)
		if !slices.Equal(got, pattern(0, 5000)) {
			t.Errorf("got %d of the 5000 bytes", len(got))
		}
	})
}

func TestAWriteAfterCloseWriteFails(t *testing.T) {
	withPair(t, cleanLink, func(t *testing.T, _ *network, client, _ *Conn) {
		time.AfterFunc(time.Minute, func() { wantError(t, client.CloseWrite(), nil) })
		_, err := client.Write(pattern(0, 1_000_000))
		wantError(t, err, syscall.EPIPE)
		_, err = client.AwaitRoom()
		wantError(t, err, syscall.EPIPE)
	})
}

func TestADeadlineEndsAWaitAndCanBeLifted(t *testing.T) {
	withPair(t, cleanLink, func(t *testing.T, _ *network, client, server *Conn) {
		end := time.Now().Add(time.Minute)
		must.Succeed(t, client.SetDeadline(end))
		written, err := client.Write(pattern(0, 200_000))
		wantError(t, err, os.ErrDeadlineExceeded)
		wantError(t, client.Lend(nil), os.ErrDeadlineExceeded)
		if !time.Now().Equal(end) {
			t.Errorf("the wait ended %v after its deadline", time.Since(end))
		}
		must.Succeed(t, client.SetDeadline(time.Time{}))
		must.Succeed(t, client.CloseWrite())
		readStream(t, server, 0, written, nil)
		transfer(t, server, client, 100, nil)
	})
}

func TestWindowsStayClosedForAnHour(t *testing.T) {
	withPair(t, shape{rtt: 20 * ms, loss: 0.05}, func(t *testing.T, _ *network, client, server *Conn) {
		stall := func() { time.Sleep(time.Hour) }
		var other sync.WaitGroup
		other.Go(func() { transfer(t, client, server, 200_000, stall) })
		transfer(t, server, client, 200_001, stall)
		other.Wait()
	})
}

func TestASilentPeerIsGivenUp(t *testing.T) {
	options := testOptions(nil)
	for name, c := range map[string]struct {
		written int
		after   time.Duration
	}{
		"idle":             {0, options.KeepaliveIdle + maxKeepalives*options.KeepaliveInterval},
		"with data to ACK": {100, giveUpAfter},
	} {
		t.Run(name, func(t *testing.T) {
			withPair(t, cleanLink, func(t *testing.T, n *network, _, server *Conn) {
				n.set(deadLink)
				began := time.Now()
				writeStream(t, server, 0, c.written, nil)
				wantError(t, server.Lend(nil), syscall.ETIMEDOUT)
				if took := time.Since(began); took != c.after || server.stack.options.Budget.Used() != 0 {
					t.Errorf("gave up after %v, want %v and nothing held", took, c.after)
				}
			})
		})
	}
}

func TestKeepalivesKeepAnIdleConnection(t *testing.T) {
	withPair(t, cleanLink, func(t *testing.T, n *network, client, server *Conn) {
		time.Sleep(24 * time.Hour)
		if sent := n.down.counts().packets; sent < 24*12 || sent > 2*24*12+2 {
			t.Errorf("%d packets were sent in a day", sent)
		}
		transfer(t, client, server, 100, nil)
	})
}

func TestARequestAndItsAnswerTakeAPacketEach(t *testing.T) {
	withPair(t, shape{rtt: 10 * ms}, func(t *testing.T, n *network, client, server *Conn) {
		go func() { _, _ = io.Copy(server, server) }()
		ask := func(times int) {
			for range times {
				must.Get(client.Write(pattern(0, 500)))
				must.Get(io.ReadFull(client, make([]byte, 500)))
			}
		}
		ask(2)
		n.up.counts()
		n.down.counts()
		began := time.Now()
		ask(100)
		// Window updates may add a few.
		if up, down, took := n.up.counts().packets, n.down.counts().packets, time.Since(began); up+down > 206 || took != time.Second {
			t.Errorf("100 requests took %d packets up, %d down and %v", up, down, took)
		}
	})
}

func TestAStreamGetsThroughABlackHole(t *testing.T) {
	narrow := shape{rtt: 20 * ms, drop: func(packet []byte) bool { return len(packet) > safePacketSize }}
	withPair(t, narrow, func(t *testing.T, _ *network, client, server *Conn) {
		began := time.Now()
		transfer(t, server, client, 100_000, nil)
		if took := time.Since(began); took > 5*time.Second {
			t.Errorf("the transfer took %v", took)
		}
	})
}

func TestOnePortServesConnectionsInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t, cleanLink, 1)
		client, server := n.newClient(func(s *Stack) { s.options.FirstPort = 65535 }), n.newServer()
		for round := range 6 {
			dialled, accepted := n.connect(client, server)
			// The server is left in TIME_WAIT, or with a connection whose reset it never got.
			if transfer(t, accepted, dialled, 3000, nil); round%2 == 0 {
				transfer(t, dialled, accepted, 3000, nil)
			} else {
				n.set(deadLink)
				dialled.Abort()
			}
			time.Sleep(100 * ms)
			n.set(cleanLink)
		}
	})
}

func TestClosingAStackEndsEveryWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Nothing takes this Stack's packets.
		p := newSilentPeer(t)
		p.syn(nil)
		p.drain()
		p.ack()
		p.conn = <-p.accepted
		p.ends.local = netip.AddrPortFrom(p.ends.local.Addr(), 1)
		p.syn(nil)
		dial := func() error {
			_, err := p.stack.Dial(t.Context(), p.ends.remote.Addr(), p.ends.local)
			return err
		}
		var waits sync.WaitGroup
		waits.Go(func() { wantError(t, dial(), net.ErrClosed) })
		waits.Go(func() { wantError(t, p.conn.Lend(nil), net.ErrClosed) })
		waits.Go(func() {
			_, err := p.conn.Write(pattern(0, 1_000_000))
			wantError(t, err, net.ErrClosed)
		})
		synctest.Wait()
		p.stack.Close()
		waits.Wait()
		wantError(t, dial(), net.ErrClosed)
		p.syn(nil)
		_, err := p.stack.Output([][]byte{make([]byte, testPacketSize)}, []int{0}, 0)
		wantError(t, err, io.EOF)
		if p.stack.connections() > 0 {
			t.Error("a connection is left")
		}
	})
}
