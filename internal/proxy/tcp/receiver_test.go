package tcp

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-k8s/towline/test/must"
)

func withBudget(size int64) func(*Stack) {
	return func(s *Stack) { s.options.Budget = NewBudget(size) }
}

func (p *peer) wantACK(offset int64, blocks ...span) heard {
	p.t.Helper()
	h := p.one()
	var got []span
	for _, b := range h.parseOptions().SACKBlocks {
		got = append(got, span{unwrap(uint32(b.Start), p.base, 0), unwrap(uint32(b.End), p.base, 0)})
	}
	if acked := unwrap(h.ack, p.base, 0); acked != offset || !slices.Equal(got, blocks) {
		p.t.Errorf("got an ACK of %d %v, want %d %v", acked, got, offset, blocks)
	}
	return h
}

// wantRest reads the peer's stream to its end.
func (p *peer) wantRest(length int, want error) {
	p.t.Helper()
	got, err := io.ReadAll(p.conn)
	wantError(p.t, err, want)
	if !bytes.Equal(got, pattern(0, length)) {
		p.t.Errorf("read %d bytes, which are not the %d that were sent", len(got), length)
	}
}

func relayed(s *Stack) { s.options.Relayed = func(netip.Addr) bool { return true } }

func TestARelayedPeersClumpIsAcknowledgedInSteps(t *testing.T) {
	withPeer(t, 50*ms, func(t *testing.T, p *peer) {
		p.timestamps = false
		p.send(0, testMSS)
		p.wantACK(testMSS)
		time.Sleep(burstTime)
		for i := range int64(3 * minACKStep) {
			p.send((1+i)*testMSS, testMSS)
		}
		for step := range int64(3) {
			got := p.take()
			if acked, want := unwrap(got[len(got)-1].ack, p.base, 0), (1+(step+1)*minACKStep)*testMSS; acked != want {
				t.Fatalf("after %d pauses %d are acknowledged, want %d", step, acked, want)
			}
			time.Sleep(burstTime)
		}
	}, relayed)
}

func TestSACKBlocksTellTheNewestFirst(t *testing.T) {
	withPeer(t, ms, func(_ *testing.T, p *peer) {
		p.send(1000, 1000)
		p.wantACK(0, span{1000, 2000})
		p.send(5000, 1000)
		p.wantACK(0, span{5000, 6000}, span{1000, 2000})
		p.send(2000, 1500)
		p.wantACK(0, span{1000, 3500}, span{5000, 6000})
		p.send(5200, 100)
		p.wantACK(0, span{5200, 5300}, span{5000, 6000}, span{1000, 3500})
		p.send(0, 1200)
		p.wantACK(3500, span{5000, 6000})
		p.send(0, 1000)
		p.wantACK(3500, span{0, 1000}, span{5000, 6000})
		p.fin(6000)
		p.wantACK(3500, span{5000, 6000})
		p.send(3500, 1500)
		p.wantACK(6001)
		p.wantRest(6000, nil)
	})
}

func TestAStreamWithAGapBeforeItsFINDoesNotEndCleanly(t *testing.T) {
	withPeer(t, ms, func(_ *testing.T, p *peer) {
		p.send(0, 100)
		p.send(200, 100)
		p.fin(300)
		p.reset(100)
		p.wantRest(100, syscall.ECONNRESET)
	})
}

func TestOnlyAnExactResetIsBelieved(t *testing.T) {
	withPeer(t, ms, func(t *testing.T, p *peer) {
		p.send(0, 100)
		p.wantACK(100)
		p.reset(101)
		p.wantACK(100)
		p.syn(nil)
		p.wantACK(100)
		p.reset(99)
		p.reset(1 << 30)
		if len(p.take()) > 0 {
			t.Error("a reset outside the window was answered")
		}
		p.reset(100)
		p.wantRest(100, syscall.ECONNRESET)
	})
}

func TestKeepalivesAreAnswered(t *testing.T) {
	withPeer(t, ms, func(_ *testing.T, p *peer) {
		p.send(0, 100)
		p.wantACK(100)
		p.send(99, 0)
		p.wantACK(100)
		// Windows puts a byte of garbage into one.
		garbage := p.data(99, 1)
		garbage.payload = []byte{^garbage.payload[0]}
		p.input(garbage)
		p.wantACK(100, span{99, 100})
		p.fin(100)
		p.wantRest(100, nil)
	})
}

func TestAnAnswerCarriesTheACKOfItsRequest(t *testing.T) {
	withPeer(t, ms, func(t *testing.T, p *peer) {
		p.send(0, 100)
		p.wantACK(100)
		for at := int64(100); at < 2000; at += 100 {
			p.send(at, 100)
			time.Sleep(5 * ms)
			p.write(300)
			if h := p.wantACK(at + 100); len(h.payload) != 300 {
				t.Fatalf("the ACK came with %d bytes", len(h.payload))
			}
			p.acked += 300
		}
	})
}

func TestAPeerWithNaglesAlgorithmSeldomWaits(t *testing.T) {
	withPeer(t, ms, func(t *testing.T, p *peer) {
		waits := 0
		for at := int64(0); at < 200*200; at += 200 {
			// The second half of each request waits for the ACK of the first.
			if p.send(at, 100); len(p.take()) == 0 {
				waits++
				time.Sleep(ackDelay)
				p.wantACK(at + 100)
			}
			p.send(at+100, 100)
			p.write(10)
			p.take()
			p.acked += 10
		}
		if waits > 6 {
			t.Errorf("%d of 200 requests waited", waits)
		}
	})
}

func TestTheWindowOpensForSegmentsLargerThanTheGuarantee(t *testing.T) {
	withPeer(t, ms, func(t *testing.T, p *peer) {
		p.send(0, guaranteed)
		p.take()
		must.Get(io.ReadFull(p.conn, make([]byte, guaranteed)))
		if p.wantACK(guaranteed).window == 0 {
			t.Error("the window is closed with nothing to read")
		}
	}, withBudget(0), func(s *Stack) { s.options.PacketSize = func(netip.Addr) int { return 9000 } })
}

func TestLentBytesOutliveTheConnection(t *testing.T) {
	withPeer(t, ms, func(t *testing.T, p *peer) {
		p.send(0, 1000)
		must.Succeed(t, p.conn.Lend(func(pieces net.Buffers) {
			p.conn.Abort()
			other := buffer{budget: NewBudget(0)}
			other.write(0, make([]byte, 16*chunkSize))
			if !bytes.Equal(slices.Concat(pieces...), pattern(0, 1000)) {
				t.Error("the bytes changed while they were lent")
			}
		}))
	})
}

func TestAPanicInLendCanBeRecovered(t *testing.T) {
	withPeer(t, ms, func(_ *testing.T, p *peer) {
		p.send(0, 1000)
		p.fin(1000)
		func() {
			defer func() { _ = recover() }()
			_ = p.conn.Lend(func(net.Buffers) { panic("in the borrower") })
		}()
		p.wantRest(1000, nil)
	})
}

func TestGapsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPeer(t)
		p.open(ms)
		for i := range int64(maxGaps + 100) {
			p.send(2*i+1, 1)
		}
		if gaps := locked(p.conn, func() int { return len(p.conn.rcv.ahead) }); gaps != maxGaps {
			t.Errorf("%d gaps are kept", gaps)
		}
		p.send(0, 10_000)
		p.fin(10_000)
		p.wantRest(10_000, nil)
	})
}

// Without them in SACK blocks, each loss would cost the peer a timeout.
func TestBytesAfterAGapAreKeptWithinTheGuaranteeAtTheBudget(t *testing.T) {
	withPeer(t, ms, func(_ *testing.T, p *peer) {
		budget := p.stack.options.Budget
		budget.used.Add(budget.size)
		defer budget.used.Add(-budget.size)
		p.send(guaranteed-1000, 1000)
		p.wantACK(0, span{guaranteed - 1000, guaranteed})
		p.send(guaranteed, 1000)
		p.wantACK(0, span{guaranteed - 1000, guaranteed})
	})
}
