// Package conntrack asks Linux's connection tracking about single TCP and UDP
// flows, at a cost that does not depend on how many it holds.
package conntrack

import (
	"errors"
	"net/netip"
)

// ErrNotFound is returned for a flow that the kernel does not know.
var ErrNotFound = errors.New("connection tracking has no such flow")

// Tuple is one direction of a flow.
type Tuple struct {
	Protocol            uint8
	Source, Destination netip.AddrPort
}

// Entry is a flow: as its first packet arrived, and as its replies do.
type Entry struct {
	Original, Reply Tuple
}
