package l4

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	lookupPeriod = 10 * time.Minute
	// lookupRetry is the least time between lookups, after one of them or a dial failed.
	lookupRetry   = 10 * time.Second
	lookupTimeout = 10 * time.Second
)

// Reasons in a Forwarder's Problem.
const (
	ReasonResolving    = "ResolvingExternalName"
	ReasonUnresolvable = "ExternalNameUnresolvable"
)

// restartLookups follows a new set of names, and gives the problem that holds
// until the first answer. The caller holds f.mu.
func (f *Forwarder) restartLookups(names []string) *towlinev1.Problem {
	f.stopLookups()
	if len(names) == 0 {
		return nil
	}
	var ctx context.Context
	ctx, f.stopLookups = context.WithCancel(f.ctx)
	go f.followNames(ctx, names)
	return &towlinev1.Problem{Reason: ReasonResolving, Message: "looking up " + names[0], Severity: towlinev1.Waiting}
}

func (f *Forwarder) suspectNames() {
	select {
	case f.suspect <- struct{}{}:
	default:
	}
}

func (f *Forwarder) followNames(ctx context.Context, names []string) {
	scale := f.engine.options.Scale
	for {
		complete := f.lookUp(ctx, names)
		if wait.Sleep(ctx, scale.Of(lookupRetry)) != nil {
			return
		}
		if !complete {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-f.suspect:
		case <-time.After(scale.Of(lookupPeriod - lookupRetry)):
		}
	}
}

// lookUp publishes fresh addresses and reports whether every name had some. A
// name that fails keeps its last ones: DNS may be down while the backend is not.
func (f *Forwarder) lookUp(ctx context.Context, names []string) bool {
	resolved := map[string][]netip.Addr{}
	var problem *towlinev1.Problem
	for _, name := range names {
		addrs, err := f.resolve(ctx, name)
		if err != nil {
			addrs = f.table.Load().resolved[name]
			problem = unresolvable(name, err, len(addrs) > 0)
		}
		resolved[name] = addrs
	}

	f.mu.Lock()
	if ctx.Err() != nil {
		f.mu.Unlock()
		return false
	}
	next := *f.table.Load()
	before := next.problem
	next.resolved, next.problem = resolved, problem
	f.publish(&next)
	f.mu.Unlock()

	if !ptr.Equal(before, problem) {
		f.changed()
	}
	return problem == nil
}

func (f *Forwarder) resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := f.engine.options.Resolver.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	for _, addr := range found {
		if f.engine.options.Permit(addr) {
			addrs = append(addrs, plain(addr))
		}
	}
	if len(addrs) == 0 {
		return nil, ErrForbidden
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs, nil
}

func unresolvable(name string, err error, hasOld bool) *towlinev1.Problem {
	// A DNS error's own text names a source port, which would change the message on every try.
	cause := "the cluster's DNS gave no address for it"
	if errors.Is(err, ErrForbidden) {
		cause = "it has only loopback or link-local addresses, or the proxy's own"
	}
	problem := &towlinev1.Problem{
		Reason:  ReasonUnresolvable,
		Message: fmt.Sprintf("cannot forward to %s: %s; check spec.externalName", name, cause),
	}
	if hasOld {
		problem.Message += " (its last known addresses are still in use)"
		problem.Severity = towlinev1.Notice
	}
	return problem
}
