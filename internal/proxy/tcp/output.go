package tcp

// packetKind is a kind of packet that a connection sends.
type packetKind uint8

const (
	nothing packetKind = iota
	synPacket
	resetPacket
	strayResetPacket
	ackPacket
	// probePacket is an old sequence number, which makes the peer answer with its window.
	probePacket
	dataPacket
)

// due gives the packet to send next.
func (c *Conn) due(now instant) packetKind {
	switch {
	case c.state == closed:
		return nothing
	case c.aborting && c.state == established && c.snd.unsent() > 0 && !c.snd.fresh().empty():
		return dataPacket
	case c.aborting:
		return resetPacket
	case c.handshake.strayACKDue:
		return strayResetPacket
	case c.handshake.synDue:
		return synPacket
	case c.state < established:
		return nothing
	// Segments with data have no room for SACK blocks.
	case c.rcv.ackDue && c.rcv.hasGaps():
		return ackPacket
	case c.state == established && c.snd.due(now):
		return dataPacket
	case c.rcv.ackDue && c.rcv.heldUntil(now) == 0:
		return ackPacket
	case c.snd.emptyProbeDue:
		return probePacket
	}
	return nothing
}

// output writes the packets that are due, as far as there are buffers, and gives their number.
func (c *Conn) output(buffers [][]byte, sizes []int, offset int) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.stack.now()
	if c.state == established && now-c.snd.sizeCheckedAt > sizeCheckPeriod {
		c.snd.sizeCheckedAt = now
		c.limitPacketSize(c.stack.options.PacketSize(c.remote.Addr()))
	}
	if c.rcv.ackDue {
		c.rcv.pacer.relayed = c.stack.options.Relayed(c.remote.Addr())
	}
	for ; n < len(buffers); n++ {
		kind := c.due(now)
		if kind == nothing {
			break
		}
		sizes[n] = c.writePacket(now, kind, buffers[n][offset:])
	}
	c.queued = false
	c.settle(now)
	return n
}

func (c *Conn) limitPacketSize(size int) { c.snd.limitMSS(c.segmentSize(size)) }

func (c *Conn) writePacket(now instant, kind packetKind, packet []byte) (size int) {
	size = headersLength(c.remote.Addr())
	seg := segment{options: packet[size:size], flags: flagACK}
	var data span
	switch kind {
	case synPacket:
		c.fillSYN(now, &seg)
	case strayResetPacket:
		seg.seq, seg.flags, c.handshake.strayACKDue = c.handshake.strayACK, flagRST, false
	case resetPacket:
		seg.seq, seg.ack, seg.flags = c.snd.number(c.snd.acceptable()), c.rcv.number(), flagRST|flagACK
	case dataPacket:
		data = c.fillData(now, &seg)
	case probePacket:
		c.fillACK(now, &seg)
		seg.seq, c.snd.emptyProbeDue = c.snd.number(c.snd.acked-1), false
	default:
		c.fillBareACK(now, &seg)
		seg.seq = c.snd.number(c.snd.acceptable())
		seg.options = appendSACK(seg.options, c.rcv.base, c.rcv.report())
	}
	size += len(seg.options)
	payload := packet[size : size+int(data.end-data.start)]
	c.snd.data.read(data.start, payload)
	size += len(payload)
	c.stack.packetID++
	finishPacket(packet[:size], c.ends, seg, c.stack.packetID)
	if kind == resetPacket {
		c.end(errAborted)
	}
	return size
}

func (c *Conn) fillSYN(now instant, seg *segment) {
	h := &c.handshake
	h.synDue, h.sent, h.sentAt = false, h.sent+1, now
	c.rcv.edge = min(firstWindow, c.rcv.data.budget.Allowance())
	seg.seq, seg.flags, seg.window = c.snd.base-1, flagSYN, uint16(c.rcv.edge)
	if c.state == synReceived {
		seg.ack, seg.flags = c.rcv.base, flagSYN|flagACK
	}
	seg.options = appendMSS(seg.options, c.stack.options.PacketSize(c.remote.Addr())-headersLength(c.remote.Addr()))
	if h.sack {
		seg.options = appendSACKPermitted(seg.options)
	}
	if h.timestamps {
		seg.options = appendTimestamps(seg.options, c.stack.timestamp(now), h.peerTimestamp)
	}
	if h.scaled {
		seg.options = appendWindowScale(seg.options, windowScale)
	}
}

func (c *Conn) fillACK(now instant, seg *segment) {
	seg.ack, seg.window = c.rcv.number(), c.rcv.acknowledge()
	c.fillTimestamps(now, seg)
}

func (c *Conn) fillBareACK(now instant, seg *segment) {
	var part bool
	if seg.ack, seg.window, part = c.rcv.acknowledgePart(now); part {
		c.fillTimestamps(now, seg)
	} else {
		c.fillACK(now, seg)
	}
}

func (c *Conn) fillTimestamps(now instant, seg *segment) {
	if c.handshake.timestamps {
		seg.options = appendTimestamps(seg.options, c.stack.timestamp(now), c.handshake.peerTimestamp)
	}
}

// fillData gives the bytes that the segment carries.
func (c *Conn) fillData(now instant, seg *segment) span {
	s := &c.snd
	data := s.send(now, c.aborting)
	seg.seq = s.number(data.start)
	if data.end >= s.written() {
		seg.flags |= flagPSH
	}
	if data.end > s.written() {
		seg.flags |= flagFIN
		data.end, s.closedFirst = s.written(), s.closedFirst || !c.rcv.finished
	}
	c.fillACK(now, seg)
	return data
}
