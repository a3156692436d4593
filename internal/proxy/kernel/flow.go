package kernel

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"tailscale.com/net/packet"
	"tailscale.com/types/ipproto"

	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/reach"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
)

const (
	sweepPeriod = 5 * time.Second
	// lingerTime lets the last packets of a closed connection through.
	lingerTime = 10 * time.Second
	// longestLinger bounds that, since a client can feign an end that the backend ignores.
	longestLinger = time.Minute
	// shortIdle ends a handshake, a DNS exchange or a ping.
	shortIdle = 30 * time.Second
	// These are as long as kube-proxy has a node remember a silent connection.
	tcpIdle        = 24 * time.Hour
	halfClosedIdle = time.Hour

	dnsPort = 53
)

// How flows end, for the access log.
var (
	errRefused = reach.ErrRefused
	errSilent  = errors.New("the backend did not answer")
	errReset   = errors.New("the connection was reset")
	errIdle    = errors.New("the connection was silent for too long")
)

// flow is one conversation that the kernel carries. It belongs to the Path's mu.
type flow struct {
	key     flowKey
	dialled Match
	client  netip.AddrPort
	// forwarder is nil for a flow from the cluster that is neither TCP nor UDP.
	forwarder *Forwarder
	retry     bool
	began     time.Time
	// seen is the table's clock at its last packet, and endedAt at its end.
	seen, endedAt time.Duration
	// halves are what each Side has sent.
	halves        [2]half
	opened, ended bool

	// These belong to the task queue. backend is invalid while only the kernel knows it.
	backend netip.AddrPort
	account *l4.Bypassed
}

// half is one direction of a flow.
type half struct {
	bytes int64
	// total is the Exposure's counter, or nil.
	total *atomic.Int64
	// next is the first sequence number not yet sent, once started.
	next              uint32
	started, finished bool
}

func (h *half) count(n int64) {
	if h.bytes += n; h.total != nil {
		h.total.Add(n)
	}
}

// advance counts a TCP segment by its sequence numbers, which leaves out retransmissions.
func (h *half) advance(pkt *packet.Parsed) {
	seq := sequenceOf(pkt)
	if pkt.TCPFlags&packet.TCPSyn != 0 {
		if seq++; !h.started {
			h.next, h.started = seq, true
		}
	}
	if !h.started || h.finished {
		return
	}
	end := seq + uint32(tsinternal.TCPDataLength(pkt))
	if fresh := int32(end - h.next); fresh > 0 {
		h.next = end
		h.count(int64(fresh))
	}
	if pkt.TCPFlags&packet.TCPFin != 0 && end == h.next {
		h.next, h.finished = end+1, true
	}
}

func sequenceOf(pkt *packet.Parsed) uint32 {
	const sequenceOffset = 4
	return binary.BigEndian.Uint32(pkt.Transport()[sequenceOffset:])
}

// measured reports whether the flow shows in metrics and the access log.
func (f *flow) measured() bool {
	return f.dialled.Protocol == ipproto.TCP || f.dialled.Protocol == ipproto.UDP
}

// repeats reports whether a SYN is the client's first one again.
func (f *flow) repeats(syn *packet.Parsed, from Side) bool {
	h := &f.halves[from]
	sent := uint32(h.bytes) + 1
	if h.finished {
		sent++
	}
	return !f.ended && from == f.dialled.From && sequenceOf(syn)+sent == h.next
}

// idleTimeout is how long the flow may be silent.
func (f *flow) idleTimeout() time.Duration {
	tcp := f.dialled.Protocol == ipproto.TCP
	// A group's egress is dialled on a port of the Pod's, and not on the target's.
	dns := f.dialled.To.Port() == dnsPort || f.dialled.From == Cluster && f.key.remote.Port() == dnsPort
	switch {
	case f.ended:
		return lingerTime
	case tcp && !f.opened, !tcp && dns, isICMP(f.dialled.Protocol):
		return shortIdle
	case tcp && !f.halves[Tailnet].finished && !f.halves[Cluster].finished:
		return tcpIdle
	case tcp:
		return halfClosedIdle
	}
	return l4.DefaultUDPIdle
}

// add starts a flow with its first packet.
func (p *Path) add(f *flow, first *packet.Parsed) {
	f.began = time.Now()
	p.flows.all[f.key] = f
	p.carried.Add(1)
	if forwarder := f.forwarder; forwarder != nil {
		if forwarder.flows[f] = struct{}{}; forwarder.arrived != nil {
			forwarder.arrived()
		}
	}
	if f.measured() {
		seen := l4.Flow{Network: l4.TCP, Source: f.client, Destination: f.dialled.To}
		if f.dialled.Protocol == ipproto.UDP {
			seen.Network = l4.UDP
		}
		totals := f.forwarder.relay.Bytes(seen.Network)
		f.halves[f.dialled.From].total, f.halves[1-f.dialled.From].total = &totals.Sent, &totals.Received
		p.tasks.add(func() { f.account = f.forwarder.relay.Bypass(seen, func() { p.expel(f) }) })
	}
	if f.dialled.Protocol == ipproto.UDP {
		p.open(f)
	}
	p.note(f, first, f.dialled.From)
}

// note follows a flow by one packet.
func (p *Path) note(f *flow, pkt *packet.Parsed, from Side) {
	f.seen = p.flows.clock
	switch {
	case f.ended:
	case pkt.IPProto == ipproto.TCP:
		p.noteSegment(f, pkt, from)
	case pkt.IPProto == ipproto.UDP:
		// The header's length covers the later fragments too.
		const lengthOffset, headerLength = 4, 8
		f.halves[from].count(max(0, int64(binary.BigEndian.Uint16(pkt.Transport()[lengthOffset:]))-headerLength))
		if from != f.dialled.From && !f.halves[from].started {
			f.halves[from].started = true
			p.learnBackend(f)
			p.tasks.add(func() { f.account.Answered(f.backend) })
		}
	}
}

func (p *Path) noteSegment(f *flow, pkt *packet.Parsed, from Side) {
	if pkt.TCPFlags&packet.TCPRst != 0 {
		if f.opened || from == f.dialled.From {
			p.end(f, errReset)
		} else {
			p.end(f, errRefused)
		}
		return
	}
	f.halves[from].advance(pkt)
	switch tailnet, cluster := &f.halves[Tailnet], &f.halves[Cluster]; {
	case !f.opened && tailnet.started && cluster.started:
		p.learnBackend(f)
		p.open(f)
	case tailnet.finished && cluster.finished:
		p.end(f, nil)
	}
}

// learnBackend asks which of several backends the kernel has chosen.
func (p *Path) learnBackend(f *flow) {
	p.tasks.add(func() {
		if !f.backend.IsValid() {
			entry, _ := p.host.find(f.key.tuple()) // the log can do without
			f.backend = entry.Reply.Source
		}
	})
}

func (p *Path) open(f *flow) {
	f.opened = true
	took := time.Since(f.began)
	p.tasks.add(func() { f.account.Opened(f.backend, took) })
}

// end settles a flow's account, once. The flow stays in the table.
func (p *Path) end(f *flow, cause error) {
	if f.ended {
		return
	}
	if f.ended, f.endedAt = true, p.flows.clock; f.forwarder != nil {
		delete(f.forwarder.flows, f)
	}
	if f.measured() {
		result := l4.Result{Sent: f.halves[f.dialled.From].bytes, Received: f.halves[1-f.dialled.From].bytes, Err: cause}
		p.tasks.add(func() {
			result.Backend = f.backend
			f.account.End(result)
		})
	}
}

func (p *Path) remove(f *flow, cause error) {
	p.end(f, cause)
	p.flows.delete(f)
}

// sweep moves the clock on, and ends the flows that have been silent for too long.
func (p *Path) sweep(elapsed time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flows.clock += elapsed
	for _, f := range p.flows.all {
		switch {
		case f.ended && p.flows.clock-f.endedAt > longestLinger:
			p.remove(f, nil)
		case p.flows.clock-f.seen <= f.idleTimeout():
		case f.ended || !f.measured():
			p.remove(f, nil)
		case f.dialled.Protocol == ipproto.UDP:
			p.tasks.add(p.abort(f, nil))
		case f.opened:
			p.tasks.add(p.abort(f, errIdle))
		default:
			p.tasks.add(p.abort(f, errSilent))
		}
	}
}
