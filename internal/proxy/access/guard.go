// Package access decides whether a guard admits a caller. Requests, streams
// and forwards all ask it, so a guard means the same on each.
package access

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Caller is a client as a Guard sees it.
type Caller struct {
	// Address is the one that it calls from: through Funnel, its public one.
	Address netip.Addr
	// Outside is true for a caller from Funnel or the cluster, whose Identity counts for nothing.
	Outside  bool
	Identity Identity
}

// Identify gives the Caller at a source address on the tailnet, known or not.
type Identify func(source netip.AddrPort) Caller

// Guard is a compiled towlinev1.Guard. It never changes, and the zero value admits everyone.
type Guard struct {
	spec callerRules
	// entries are Access.Ranges. allow and deny are those of Sources.
	entries, allow, deny ranges
	// shut is true if a denied range is unreadable, as any caller may be in it.
	shut    bool
	clients *Clients
}

// callerRules are the fields of a towlinev1.Guard that are read as they are written. Every rule of every site holds them.
type callerRules struct {
	Access           *towlinev1.Access
	Sources          *towlinev1.Sources
	PassCapabilities []string
}

// Compile always gives a Guard. Its error names the ranges and authorities that could not be
// parsed, each of which admits nobody. It begins with owner, unless that is empty.
func Compile(owner string, spec towlinev1.Guard) (Guard, error) {
	g := Guard{spec: callerRules{spec.Access, spec.Sources, spec.PassCapabilities}}
	var entriesErr, allowErr, denyErr, clientsErr error
	if spec.Access != nil {
		g.entries, entriesErr = parseRanges(spec.Access.Ranges)
	}
	if spec.Sources != nil {
		g.allow, allowErr = parseRanges(spec.Sources.Allow)
		g.deny, denyErr = parseRanges(spec.Sources.Deny)
	}
	g.shut = denyErr != nil
	g.clients, clientsErr = compileClients(spec.Clients)
	err := errors.Join(entriesErr, allowErr, denyErr, clientsErr)
	if err != nil && owner != "" {
		err = fmt.Errorf("%s: %w", owner, err)
	}
	return g, err
}

// Restricts reports whether the Guard can refuse a caller.
func (g *Guard) Restricts() bool { return g.spec.Access != nil || g.spec.Sources != nil }

// Clients gives the rule for client certificates, which Admits does not apply.
func (g *Guard) Clients() *Clients { return g.clients }

// PassCapabilities are the app capabilities whose grants reach the backend.
func (g *Guard) PassCapabilities() []string { return g.spec.PassCapabilities }

// Admits reports whether a caller passes both Access and Sources.
func (g *Guard) Admits(c Caller) bool {
	c.Address = c.Address.Unmap().WithZone("")
	return (g.spec.Sources == nil || g.passesSources(&c)) && (g.spec.Access == nil || g.hasEntry(&c))
}

func (g *Guard) passesSources(c *Caller) bool {
	if g.shut || !c.Address.IsValid() || g.deny.mayHold(c) {
		return false
	}
	return len(g.spec.Sources.Allow) == 0 || g.allow.admit(c)
}

func (g *Guard) hasEntry(c *Caller) bool {
	access, id := g.spec.Access, &c.Identity
	return g.entries.admit(c) || !c.Outside && (slices.ContainsFunc(access.Users, id.IsUser) ||
		slices.ContainsFunc(access.Tags, id.hasTag) ||
		slices.ContainsFunc(access.Capabilities, id.isGranted))
}
