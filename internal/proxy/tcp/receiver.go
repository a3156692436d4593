package tcp

import (
	"math"
	"slices"
	"time"
)

const (
	windowScale = 8
	maxWindow   = math.MaxUint16 << windowScale
	// firstWindow is the most that a SYN can offer.
	firstWindow = math.MaxUint16
	// windowGain times what the reader takes in a round trip lets the peer double its rate, and go on while it repairs a loss.
	windowGain = 4
	// The reader's rate is measured over a round trip within these bounds. The longer stands in for one that is not known.
	shortestReadPeriod, assumedRTT = 2 * time.Millisecond, 100 * time.Millisecond

	// maxGaps bounds the work of keeping track of them. A segment that would make one more is dropped.
	maxGaps = 4096
	// maxUnreported bounds the ACKs that are owed for segments after a gap.
	maxUnreported = 256

	// ackDelay is how long the ACK of a short request waits for the answer to carry it.
	ackDelay = 20 * time.Millisecond
	// maxQuickACKs bounds the segments that are acknowledged at once after a wait that was in vain.
	maxQuickACKs = 255
)

// receiver puts the peer's stream together, and decides on ACKs and the window.
type receiver struct {
	// base is the sequence number of the stream's first byte.
	base  uint32
	scale uint8
	mss   int
	sack  bool

	data buffer
	// The reader has taken the stream up to read. It is whole up to next, and the window ends at edge.
	read, next, edge int64
	// ahead is what has come after a gap.
	ahead spans
	// finAt is the stream's length if finSeen. It is finished once all of that has come.
	finAt             int64
	finSeen, finished bool

	// acked is what the last ACK said.
	acked int64
	// ackDue asks for an ACK now, and ackAt for one later.
	ackDue bool
	ackAt  instant
	pacer  ackPacer
	// quickACKs are the segments still to be acknowledged at once, and backoff what a wait in vain sets that to.
	quickACKs, backoff int
	// unreported has a byte of each span that has grown since the last ACK, and reported the last ACK's blocks.
	unreported []int64
	reported   []span
	// duplicate came twice, which the next ACK says (RFC 2883).
	duplicate span

	// size is the buffer that the reader's rate has earned.
	size int64
	rtt  time.Duration
	// The reader's rate is being measured since this time and offset.
	periodStart instant
	periodRead  int64
}

func (r *receiver) start(now instant, mss int, sack bool, rtt time.Duration) {
	r.mss, r.sack, r.size, r.periodStart, r.quickACKs, r.rtt = mss, sack, 2*firstWindow, now, 1, rtt
}

func (r *receiver) offset(seq uint32) int64 { return unwrap(seq, r.base, r.next) }

// expected is the offset to acknowledge. A FIN takes one.
func (r *receiver) expected() int64 {
	if r.finished {
		return r.next + 1
	}
	return r.next
}

func (r *receiver) number() uint32 { return r.base + uint32(r.expected()) }

func (r *receiver) unread() int64 { return r.next - r.read }

func (r *receiver) hasGaps() bool { return len(r.ahead) > 0 || !r.duplicate.empty() }

// take stores a segment's data, and reports whether there is news for the reader. echoed is when we sent what it echoes.
func (r *receiver) take(now instant, start int64, payload []byte, fin bool, echoed instant) bool {
	whole, before := span{start, start + int64(len(payload))}, r.expected()
	if whole.empty() && !fin {
		// An old number is a keepalive, or a probe of the window.
		r.ackDue = r.ackDue || start < before
		return false
	}
	if len(payload) >= r.mss/2 && echoed != 0 && start == r.next {
		r.measureRTT(now - echoed)
	}
	limit := r.edge
	if r.finSeen {
		limit = min(limit, r.finAt)
	}
	kept, hadGaps := span{max(start, r.next), min(whole.end, limit)}, len(r.ahead) > 0
	r.noteDuplicate(whole)
	stored := !kept.empty() && r.store(kept, payload[kept.start-start:kept.end-start])
	if fin && !r.finSeen && whole.end >= r.data.end && whole.end <= r.edge {
		r.finSeen, r.finAt = true, whole.end
	}
	r.finished = r.finSeen && r.next == r.finAt

	if stored && kept == whole && !fin && !r.finished && !hadGaps && len(r.ahead) == 0 {
		r.delayACK(now)
	} else {
		r.ackDue, r.pacer.irregular = true, true
	}
	return r.expected() > before
}

// measureRTT follows shorter samples faster, as a longer one may include a pause of the peer's.
func (r *receiver) measureRTT(sample time.Duration) {
	if r.rtt == 0 || sample < r.rtt {
		r.rtt = sample
	} else {
		r.rtt += min(sample-r.rtt, max(r.rtt, time.Millisecond)) / 16
	}
}

func (r *receiver) noteDuplicate(whole span) {
	switch {
	case !r.sack || whole.empty():
	case whole.start < r.next:
		r.duplicate = span{whole.start, min(whole.end, r.next)}
	case r.ahead.around(whole.start).covers(whole):
		r.duplicate = whole
	}
}

// store keeps bytes that are within the window, as far as the Budget still allows. The peer sends others again.
func (r *receiver) store(s span, payload []byte) bool {
	inOrder := s.start == r.next
	switch limit := r.data.budget.limit(); {
	case !inOrder && (s.end > r.read+limit || len(r.ahead) >= maxGaps && r.ahead.around(s.start-1).empty()):
		return false
	case r.unread() >= limit:
		// The peer waits at a closed window for as long as it takes, but would give up on bytes that are never acknowledged.
		r.edge = r.next
		return false
	}
	r.data.write(s.start, payload)
	if inOrder && len(r.ahead) == 0 {
		r.next = s.end
		return true
	}
	merged, _ := r.ahead.add(s)
	last := len(r.unreported) - 1
	switch {
	case inOrder:
		r.next = merged.end
		r.ahead.dropThrough(r.next)
	case r.sack && last >= 0 && merged.covers(span{r.unreported[last], r.unreported[last]}):
	case last+1 < maxUnreported:
		r.unreported = append(r.unreported, s.start)
	}
	return true
}

// delayACK acknowledges every second segment at once, and lets a single one wait.
func (r *receiver) delayACK(now instant) {
	switch {
	case r.quickACKs > 0:
		r.quickACKs--
		r.ackDue = true
	case r.next-r.acked > int64(r.mss) || r.edge-r.next < int64(r.mss):
		r.ackDue = true
	case r.ackAt == 0:
		r.ackAt = now + ackDelay
	}
}

// expire sends an ACK that has waited in vain. The peer may be waiting for it by Nagle's algorithm, so the next ones do not wait.
func (r *receiver) expire(now instant) {
	if reached(r.ackAt, now) {
		r.backoff = min(4*r.backoff+3, maxQuickACKs)
		r.ackAt, r.ackDue, r.quickACKs = 0, true, r.backoff
	}
}

// consume follows a read, and lets the buffer grow with the reader's rate.
func (r *receiver) consume(now instant, n int64) {
	r.read += n
	r.data.dropBefore(r.read)
	period := assumedRTT
	if r.rtt != 0 {
		period = max(r.rtt, shortestReadPeriod)
	}
	taken, elapsed := r.read-r.periodRead, now-r.periodStart
	r.size = max(r.size, min(windowGain*int64(float64(taken)*min(1, float64(period)/float64(elapsed+1))), maxWindow))
	if elapsed >= period {
		r.periodStart, r.periodRead, r.pacer.lastRate = now, r.read, float64(taken)/elapsed.Seconds()
	}
	if edge := r.wantedEdge(); !r.finSeen && edge > r.edge && edge-r.next >= 2*(r.edge-r.next) {
		r.ackDue = true
	}
}

// wantedEdge moves the window by no less than a segment, so that the peer sends no tiny ones.
func (r *receiver) wantedEdge() int64 {
	edge := min(r.read+min(r.size, r.data.budget.Allowance()), r.next+math.MaxUint16<<r.scale)
	if edge-r.edge < int64(min(r.mss, guaranteed/2)) {
		return r.edge
	}
	return edge
}

// acknowledge notes that an ACK is sent, and gives its window.
func (r *receiver) acknowledge() uint16 {
	if r.ackAt != 0 && r.backoff > 0 {
		r.backoff--
	}
	r.edge, r.pacer.irregular = max(r.edge, r.next), false
	r.acked, r.edge, r.ackDue, r.ackAt = r.expected(), r.wantedEdge(), false, 0
	return uint16(min((r.edge-r.next)>>r.scale, math.MaxUint16))
}

// report gives the SACK blocks of an ACK: the news first, and then the last ACK's, in case that was lost.
// It asks for another ACK if the news do not fit. A peer without SACK gets an ACK for each segment after a gap, which it counts.
func (r *receiver) report() []span {
	if !r.hasGaps() {
		r.unreported, r.reported = nil, nil
		return nil
	}
	if !r.sack {
		r.unreported = r.unreported[min(1, len(r.unreported)):]
		r.ackDue = len(r.unreported) > 0
		return nil
	}
	blocks := make([]span, 0, maxSACKBlocks)
	add := func(offset int64) {
		if s := r.ahead.around(offset); !s.empty() && len(blocks) < maxSACKBlocks && !slices.Contains(blocks, s) {
			blocks = append(blocks, s)
		}
	}
	if !r.duplicate.empty() {
		blocks = append(blocks, r.duplicate)
		if around := r.ahead.around(r.duplicate.start); !around.empty() {
			blocks = append(blocks, around)
		}
		r.duplicate = span{}
	}
	news := min(len(r.unreported), maxSACKBlocks-len(blocks))
	for _, offset := range slices.Backward(r.unreported[:news]) {
		add(offset)
	}
	for _, block := range r.reported {
		add(block.start)
	}
	r.unreported, r.reported = r.unreported[news:], blocks
	r.ackDue = len(r.unreported) > 0
	return blocks
}

// discard frees the bytes that nobody will read.
func (r *receiver) discard() {
	r.read, r.ahead, r.unreported = r.next, nil, nil
	r.data.free()
}
