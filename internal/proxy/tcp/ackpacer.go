package tcp

import (
	"math"
	"time"
)

const (
	// To a relayed peer, the ACKs of each burstTime cover minACKStep segments, or ackGain times the stream's rate.
	minACKStep, ackGain = 2, 1.25
	// A round trip under leastPacedRTT has no time to spread a window over.
	leastPacedRTT = 5 * time.Millisecond
)

// ackPacer spreads the ACKs for a clump of segments over time. A relay queues only 32 packets for a peer. A sender
// whose whole window is acknowledged at once sends the next at once too, and so never gets its window beyond that.
type ackPacer struct {
	relayed bool
	// irregular is set from a segment that was not simply the next one until the ACK for it. That ACK is
	// urgent, and a peer would take one that ends within SACKed bytes for a sign that those were dropped.
	irregular bool
	// lastRate is what the reader took in the last round trip, in bytes a second.
	lastRate float64
	// No ACK goes beyond end before until.
	end   int64
	until instant
	// behind says that the last ACK stopped short.
	behind bool
}

func (r *receiver) pacesACKs() bool {
	return r.pacer.relayed && !r.pacer.irregular && r.rtt >= leastPacedRTT && r.acked < r.next
}

// heldUntil gives the time for which an ACK that is due must wait, or zero.
func (r *receiver) heldUntil(now instant) instant {
	if r.ackDue && r.pacesACKs() && r.acked >= r.pacer.end && now < r.pacer.until {
		return r.pacer.until
	}
	return 0
}

// acknowledgePart is acknowledge for as much as may be acknowledged now, if that is not all. It leaves an ACK due.
func (r *receiver) acknowledgePart(now instant) (number uint32, window uint16, ok bool) {
	if !r.pacesACKs() {
		return 0, 0, false
	}
	p := &r.pacer
	if now >= p.until {
		rate := max(p.lastRate, float64(r.read-r.periodRead)/max(now-r.periodStart, r.rtt).Seconds())
		byRate := int64(ackGain * rate * burstTime.Seconds())
		// A late wake-up is made up for only as far as timers are coarse. More would be a burst again.
		late := time.Duration(0)
		if p.behind {
			late = min(now-p.until, burstTime)
		}
		step := max(int64(minACKStep*r.mss), byRate) * int64(burstTime+late) / int64(burstTime)
		p.end, p.until = r.acked+step, now+burstTime
	}
	if p.behind = p.end < r.next; !p.behind {
		return 0, 0, false
	}
	r.edge = max(r.edge, r.next)
	r.acked, r.edge = p.end, r.wantedEdge()
	return r.base + uint32(r.acked), uint16(min((r.edge-r.acked)>>r.scale, math.MaxUint16)), true
}
