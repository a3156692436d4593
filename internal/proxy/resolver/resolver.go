// Package resolver looks up names as a device of the tailnet would: in MagicDNS, at the servers of
// split DNS, and at the exit node. It asks only through the tailnet, and reads none of the Pod's files.
package resolver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"
	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/proxy/egress"
)

const (
	cacheSize  = 1024
	maxNameLen = 253
)

var (
	// ErrNotFound is returned for a name that has no address.
	ErrNotFound = errors.New("the tailnet knows no such name")
	// ErrNoServer is returned for a name for which the tailnet reaches no DNS server.
	ErrNoServer = errors.New("no DNS server for it is reached through the tailnet: it needs split DNS on a routed address, or an exit node")
)

// Tailnet is what a Resolver needs from its device.
type Tailnet interface {
	egress.Tailnet
	// DNS gives the MagicDNS suffix and the tailnet's settings.
	DNS() (suffix string, config tailcfg.DNSConfig)
}

// Answer is what a name stands for.
type Answer struct {
	// Name is the full name, in lower case and without the final dot.
	Name string
	// Addrs has IPv4 first, and must not be changed.
	Addrs []netip.Addr
	// Public is true unless the answer is MagicDNS's or that of a server for the name's own zone.
	// Anyone who has a domain can make a public one say anything.
	Public bool
}

// Resolver is safe for concurrent use.
type Resolver struct {
	tailnet Tailnet
	exit    func() []*dnstype.Resolver
	answers *cache.LRUExpireCache
	asking  singleflight.Group
}

// New returns a Resolver. exit gives the resolvers of the exit node, if one is in use.
func New(tailnet Tailnet, exit func() []*dnstype.Resolver) *Resolver {
	return &Resolver{tailnet: tailnet, exit: exit, answers: cache.NewLRUExpireCache(cacheSize)}
}

// Lookup finds a name's addresses. One of a single label is tried in MagicDNS, and then in each search domain.
func (r *Resolver) Lookup(ctx context.Context, host string) (Answer, error) {
	name := names.CanonicalDNS(host)
	if !isHostname(name) {
		return Answer{}, fmt.Errorf("%q is neither an address nor a host name", host)
	}
	suffix, config := r.tailnet.DNS()
	candidates := []string{name}
	if !strings.Contains(name, ".") {
		candidates = []string{name + "." + suffix}
		for _, domain := range config.Domains {
			candidates = append(candidates, name+"."+names.CanonicalDNS(domain))
		}
	}
	failure := ErrNotFound
	for _, candidate := range candidates {
		answer, err := r.lookUpFull(ctx, candidate, suffix, &config)
		if err == nil {
			return answer, nil
		}
		if !errors.Is(err, ErrNotFound) {
			failure = err
		}
	}
	return Answer{}, fmt.Errorf("looking up %s: %w", name, failure)
}

func (r *Resolver) lookUpFull(ctx context.Context, name, suffix string, config *tailcfg.DNSConfig) (Answer, error) {
	if addrs := r.tailnet.Resolve(name); len(addrs) > 0 {
		return Answer{Name: name, Addrs: addrs}, nil
	}
	if addr, ok := egress.ViaAddress(name); ok && within(name, suffix) {
		return Answer{Name: name, Addrs: []netip.Addr{addr}}, nil
	}
	servers, public, err := r.serversFor(name, suffix, config)
	if err != nil {
		return Answer{}, err
	}
	addrs, err := r.remembered(ctx, name, servers)
	return Answer{Name: name, Addrs: addrs, Public: public}, err
}

// AsksFor reports whether a name that MagicDNS lacks would be asked of some server.
func (r *Resolver) AsksFor(name string) bool {
	suffix, config := r.tailnet.DNS()
	_, _, err := r.serversFor(name, suffix, &config)
	return err == nil
}

// serversFor gives those that the tailnet reaches. Unlike Tailscale's client, it keeps
// to split DNS while an exit node is in use, as that carries only what nothing else does.
func (r *Resolver) serversFor(name, suffix string, config *tailcfg.DNSConfig) (servers []server, public bool, err error) {
	zone, resolvers := "", []*dnstype.Resolver(nil)
	if within(name, suffix) {
		zone = suffix
	}
	for route, theirs := range config.Routes {
		if route = names.CanonicalDNS(route); within(name, route) && len(route) > len(zone) {
			zone, resolvers = route, theirs
		}
	}
	switch {
	case zone == "":
		servers = r.defaultServers(config.Resolvers)
	case len(resolvers) == 0: // The zone is MagicDNS's own.
		return nil, false, ErrNotFound
	default:
		servers = r.reachable(resolvers)
	}
	if len(servers) == 0 {
		return nil, false, ErrNoServer
	}
	return servers, zone == "", nil
}

// defaultServers are the exit node's, unless the tailnet has some that it wants used with one.
func (r *Resolver) defaultServers(global []*dnstype.Resolver) []server {
	exit := r.exit()
	if len(exit) == 0 {
		return r.reachable(global)
	}
	preferred := slices.DeleteFunc(slices.Clone(global), func(resolver *dnstype.Resolver) bool {
		_, usable := serverOf(resolver)
		return !usable || !resolver.UseWithExitNode
	})
	if len(preferred) > 0 {
		return r.reachable(preferred)
	}
	return r.reachable(exit)
}

func (r *Resolver) reachable(resolvers []*dnstype.Resolver) (servers []server) {
	for _, resolver := range resolvers {
		if s, ok := serverOf(resolver); ok && r.tailnet.Routed(s.addr.Addr()) {
			servers = append(servers, s)
		}
	}
	return servers
}

func within(name, zone string) bool { return name == zone || strings.HasSuffix(name, "."+zone) }

// isHostname leaves out all that DNS's text form would escape, so that a name means one thing to a glob and to a server.
func isHostname(name string) bool {
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return len(name) <= maxNameLen
}
