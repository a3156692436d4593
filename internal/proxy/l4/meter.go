package l4

import (
	"net/netip"
	"sync/atomic"
	"time"
)

// Meter measures the flows of one Relay while they run.
type Meter interface {
	// Refused is told of a flow that was not admitted, or whose dial failed.
	Refused(Network)
	// Opened is told of a flow whose far side took this long to reach. What it
	// returns is called once, at the end.
	Opened(flow Flow, backend netip.AddrPort, took time.Duration) (closed func())
	// Bytes gives the counters to which every flow of a protocol adds.
	Bytes(Network) *Bytes
}

// Bytes counts what clients have sent, and what they have received.
type Bytes struct {
	Sent, Received atomic.Int64
}

// unread is the Meter of an Engine that was given none.
type unread struct{ bytes Bytes }

func (*unread) Refused(Network)                                   {}
func (*unread) Opened(Flow, netip.AddrPort, time.Duration) func() { return func() {} }
func (u *unread) Bytes(Network) *Bytes                            { return &u.bytes }
