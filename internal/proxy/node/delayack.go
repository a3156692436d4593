package node

import (
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

const (
	// maxAckDelay is half of the least that Linux waits.
	maxAckDelay = 20 * time.Millisecond
	// maxDialogues bounds the connections that are remembered. Forgetting one costs it one ACK.
	maxDialogues = 4096
	// Each time that a peer may have been kept waiting, ackBackoff times as many of its requests are acknowledged at once.
	ackBackoff    = 32
	maxAckBackoff = 1 << 20
)

// ackDelayer lets the answer to a short request acknowledge it too. The stack
// has no delayed ACK, and would send two packets where a kernel sends one.
//
// It holds back only the first ACK after data that the device has sent, and only
// if that reports less than a segment and no loss. So bulk transfers and recovery never wait.
type ackDelayer struct {
	// send takes over a reference to the packet.
	send  func(*stack.PacketBuffer)
	delay time.Duration

	mu        sync.Mutex
	dialogues map[dialogueKey]*dialogue
}

// dialogueKey has the number that the stack draws at random for each connection.
type dialogueKey struct {
	hash          uint32
	local, remote uint16
}

// dialogue is a connection on which the device has sent data.
type dialogue struct {
	// acked is the acknowledgement in the newest packet.
	acked uint32
	turn  turn
	held  *stack.PacketBuffer
	timer *time.Timer
	// prompt counts down from backoff the requests that are acknowledged at once.
	prompt, backoff int
}

type turn uint8

const (
	// answered follows data from the device.
	answered turn = iota
	// overdue follows an ACK that waited in vain.
	overdue
	// listening follows any other ACK.
	listening
)

// pass takes over a reference to a TCP packet.
func (a *ackDelayer) pass(pkt *stack.PacketBuffer) {
	tcp, hasData := header.TCP(pkt.TransportHeader().Slice()), pkt.Data().Size() > 0
	key := dialogueKey{pkt.Hash, tcp.SourcePort(), tcp.DestinationPort()}
	a.mu.Lock()
	defer a.mu.Unlock()
	d := a.dialogues[key]
	if d == nil && hasData {
		d = a.remember(key)
	}
	if d == nil {
		a.send(pkt)
		return
	}
	if held := d.take(); held != nil && hasData {
		held.DecRef()
	} else if held != nil {
		a.send(held)
	}
	if tcp.Flags().Intersects(header.TCPFlagFin | header.TCPFlagRst) {
		delete(a.dialogues, key)
	}
	if d.advance(tcp, hasData, uint32(pkt.GSOOptions.MSS)) {
		a.hold(d, pkt)
	} else {
		a.send(pkt)
	}
}

func (a *ackDelayer) remember(key dialogueKey) *dialogue {
	if a.dialogues == nil || len(a.dialogues) >= maxDialogues {
		// What is held still leaves when its time is up.
		a.dialogues = map[dialogueKey]*dialogue{}
	}
	// The first is not held: a peer with Nagle's algorithm would make each new connection wait.
	d := &dialogue{prompt: 1}
	a.dialogues[key] = d
	return d
}

// advance notes a packet, and reports whether it can wait.
func (d *dialogue) advance(tcp header.TCP, hasData bool, fullSegment uint32) bool {
	news := tcp.AckNumber() - d.acked
	d.acked = tcp.AckNumber()
	before := d.turn
	d.turn = listening
	switch {
	case hasData:
		d.turn = answered
	case before == overdue && news > 0:
		// The peer sends a request in parts, and may have waited for the ACK by Nagle's algorithm.
		d.backoff = min(max(d.backoff, 1)*ackBackoff, maxAckBackoff)
		d.prompt = d.backoff
	case before == answered && d.prompt > 0:
		d.prompt--
	case before == answered:
		return news > 0 && news < fullSegment && routine(tcp)
	}
	return false
}

// routine is false for an ACK that the peer must act on.
func routine(tcp header.TCP) bool {
	return tcp.Flags() == header.TCPFlagAck && tcp.WindowSize() > 0 && len(tcp.ParsedOptions().SACKBlocks) == 0
}

func (a *ackDelayer) hold(d *dialogue, pkt *stack.PacketBuffer) {
	if d.held = pkt; d.timer != nil {
		d.timer.Reset(a.delay)
		return
	}
	d.timer = time.AfterFunc(a.delay, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if held := d.take(); held != nil {
			d.turn = overdue
			a.send(held)
		}
	})
}

// take gives the ACK that is held, or nil.
func (d *dialogue) take() *stack.PacketBuffer {
	held := d.held
	if d.held = nil; held != nil {
		d.timer.Stop()
	}
	return held
}
