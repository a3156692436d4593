package tcp

import (
	"syscall"
	"time"
)

const (
	// giveUpAfter is how long the peer may leave data unanswered, as in Linux.
	giveUpAfter = 15 * time.Minute
	// finTimeout is how long a closed connection waits for the peer to close too.
	finTimeout = time.Minute
	// timeWaitLength need only cover a lost last ACK, as WireGuard delivers no old duplicates.
	timeWaitLength = 2 * time.Second
	maxKeepalives  = 9

	sizeCheckPeriod = time.Second
	// blackHoleTimeouts in a row suggest a path that drops large packets without a word (RFC 4821).
	blackHoleTimeouts = 3
	// safePacketSize fits, with WireGuard's and a peer relay's headers, the least MTU of IPv6.
	safePacketSize = 1280 - 88

	errAborted = syscall.ECONNABORTED
)

// deadline is that of reads or of writes.
type deadline struct {
	// at is zero if there is none, or it has passed.
	at     instant
	passed bool
}

func (d *deadline) expire(now instant) bool {
	if !reached(d.at, now) {
		return false
	}
	*d = deadline{passed: true}
	return true
}

func reached(at, now instant) bool { return at != 0 && at <= now }

// timers is one timer for all that a connection waits for. It is only ever moved to ring sooner, and is
// set anew when it has rung for nothing. So a deadline that moves with each request or packet costs little.
type timers struct {
	timer *time.Timer
	// rings is zero while the timer does not run.
	rings instant

	read, write deadline
	// heard is when the peer last sent a valid segment, and released when the owner closed the connection.
	heard, released instant
	// keepalives have been sent since the peer was heard.
	keepalives int
}

func (t *timers) stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

func (c *Conn) setTimer(now instant) {
	switch t := &c.timers; c.state {
	case synSent, synReceived:
		c.ringBy(now, c.handshake.synTimeout())
	case established:
		first := c.idleTimeout()
		for _, at := range [...]instant{
			t.read.at, t.write.at, c.rcv.ackAt, c.rcv.heldUntil(now), c.snd.timeoutAt, c.snd.flight.lossAt, c.snd.pacer.wakeAt,
		} {
			if at != 0 {
				first = min(first, at)
			}
		}
		c.ringBy(now, first)
	case timeWait:
		c.ringBy(now, t.heard+timeWaitLength)
	}
}

func (c *Conn) ringBy(now, at instant) {
	t := &c.timers
	if at == 0 || t.rings != 0 && t.rings <= at {
		return
	}
	t.rings = at
	if t.timer == nil {
		t.timer = time.AfterFunc(at-now, c.ring)
	} else {
		t.timer.Reset(at - now)
	}
}

func (c *Conn) ring() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, t := c.stack.now(), &c.timers
	t.rings = 0
	if t.read.expire(now) {
		c.readable.Broadcast()
	}
	if t.write.expire(now) {
		c.writable.Broadcast()
	}
	switch {
	case c.state == established:
		c.expireEstablished(now)
	case c.state == timeWait && reached(t.heard+timeWaitLength, now):
		c.end(nil)
	case c.state < established && reached(c.handshake.synTimeout(), now):
		c.resendSYN()
	}
	c.settle(now)
}

func (c *Conn) expireEstablished(now instant) {
	c.rcv.expire(now)
	if c.snd.expire(now) && c.snd.timeouts >= blackHoleTimeouts {
		c.limitPacketSize(safePacketSize)
	}
	// Output may have the connection already, and the pacer must not ring again meanwhile.
	c.snd.pacer.wakeAt = 0
	if c.snd.timeouts == 0 && c.snd.timeoutAt == 0 {
		c.snd.shrink()
		c.rcv.data.chunks.shrink()
	}
	switch {
	case !reached(c.idleTimeout(), now):
	case c.released || c.snd.waits() || c.timers.keepalives >= maxKeepalives:
		// A peer that comes back is reset by then like any stranger.
		c.end(syscall.ETIMEDOUT)
	default:
		c.timers.keepalives++
		c.snd.emptyProbeDue = true
	}
}

// idleTimeout is when the peer is probed, or given up.
func (c *Conn) idleTimeout() instant {
	t, options := &c.timers, &c.stack.options
	switch {
	case c.released && c.snd.finished():
		return max(t.released, c.snd.progressAt) + finTimeout
	case c.released:
		return max(t.released, c.snd.progressAt) + giveUpAfter
	case c.snd.waits():
		return max(t.heard, c.snd.progressAt) + giveUpAfter
	}
	return t.heard + options.KeepaliveIdle + time.Duration(t.keepalives)*options.KeepaliveInterval
}
