package gateway

import (
	"encoding/json"
	"math"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

const (
	// maxSize bounds the rules of one Gateway, as its Exposure stores them.
	maxSize = 768 << 10
	// maxClosedSize leaves room for the matches of the routes beyond that.
	maxClosedSize = 1 << 20
	// maxGuardedSize leaves more for those of routes with an access rule, which
	// open routes must not crowd out. It is under the 1.5 MiB that etcd takes by default.
	maxGuardedSize = 1280 << 10

	reasonFull       = "GatewayFull"
	reasonConflicted = "Conflicted"
)

// claim is a hostname on a listener, and with a match some of its requests.
type claim struct{ host, match string }

// claimResult is what a route got of the hostnames and matches that it claims on its listeners.
type claimResult struct {
	// lost says, for each listener, what older routes have.
	lost map[*listener]faults
	won  map[*listener]bool
	// full is set if the Gateway has no room for the route.
	full faults
}

// on sums up the result on some listeners.
func (r claimResult) on(listeners []*listener) (lost faults, won bool) {
	for _, l := range listeners {
		lost, won = append(lost, r.lost[l]...), won || r.won[l]
	}
	return lost, won
}

// addRules adds the route's rules to its listeners, as far as older routes and the size limit allow.
func (c *compiler) addRules() claimResult {
	result := claimResult{lost: map[*listener]faults{}, won: map[*listener]bool{}}
	rules := map[*listener][]rankedRule{}
	for _, l := range c.on {
		hosts, taken, lost := l.claimHosts(c.route)
		result.won[l] = len(hosts) > 0
		if result.won[l] && l.served() {
			lost = append(lost, l.claimMatches(c.route, hosts, c.out)...)
			rules[l] = withHosts(c.out, hosts)
		}
		if len(taken) > 0 && l.served() {
			rules[l] = append(rules[l], withHosts(guardedPaths(c.out), taken)...)
		}
		result.lost[l] = lost
	}
	size := storedSize(rules)
	if c.size+size > maxSize {
		result.full.warnf(reasonFull, "spec.rules",
			"with this route's %d KiB, the rules of %s would pass the limit of %d KiB: move some routes to another Gateway",
			size>>10+1, RefTo(KindGateway, c.gateway), maxSize>>10)
		limit := maxClosedSize
		for _, list := range rules {
			for i, r := range list {
				list[i].Rule = closed(r.Rule)
				if r.Protects() {
					limit = maxGuardedSize
				}
			}
		}
		size = storedSize(rules)
		if c.size+size > limit {
			return result
		}
	}
	c.size += size
	for l, list := range rules {
		l.rules = append(l.rules, list...)
	}
	return result
}

// closed gives the least that keeps a rule's requests from a wider one.
func closed(rule towlinev1.Rule) towlinev1.Rule {
	stub := towlinev1.Rule{Name: rule.Name, Hosts: rule.Hosts, Match: rule.Match}
	if rule.Protects() {
		stub.Access = &towlinev1.Access{} // A guarded rule also takes other spellings of its path.
	}
	return stub
}

// guardedPaths closes the paths that access rules protect, for a hostname that
// a route of the other kind has. That route keeps all other requests. The ranks
// of two kinds do not compare, so these come first.
func guardedPaths(rules []rankedRule) (stubs []rankedRule) {
	for _, r := range rules {
		if r.Protects() && r.Match.Path != "" {
			stubs = append(stubs, rankedRule{closed(r.Rule), rank{math.MaxInt}})
		}
	}
	return stubs
}

// claimHosts sorts the route's hostnames on the listener into its own, and those
// that an older route has taken. Only routes of one kind that speaks HTTP can share one.
func (l *listener) claimHosts(route Route) (hosts, taken []string, lost faults) {
	for _, host := range intersect(l.out.Host, route.hostnames) {
		switch holder, held := l.claims[claim{host: host}]; {
		case !held:
			l.claims[claim{host: host}] = route.Ref()
		case holder.Kind != route.Kind || !route.Kind.speaksHTTP():
			lost.warnf(reasonConflicted, "spec.hostnames",
				"%s had %s on listener %q first: use another hostname or listener, or remove that route", holder, describeHost(host), l.Name)
			taken = append(taken, host)
			continue
		}
		hosts = append(hosts, host)
	}
	return hosts, taken, lost
}

// claimMatches notes the matches that can never apply, since an older route has the same.
func (l *listener) claimMatches(route Route, hosts []string, rules []rankedRule) (lost faults) {
	for _, r := range rules {
		match := string(encode(r.Match))
		for _, host := range hosts {
			if holder, held := l.claims[claim{host, match}]; !held {
				l.claims[claim{host, match}] = route.Ref()
			} else if holder != route.Ref() {
				lost.warnf(reasonConflicted, "spec.rules",
					"%s is older and takes the requests for %s on listener %q that match %.300s: change one of the matches",
					holder, describeHost(host), l.Name, match)
			}
		}
	}
	return lost
}

func withHosts(rules []rankedRule, hosts []string) []rankedRule {
	rules = slices.Clone(rules)
	for i := range rules {
		if hosts[0] != anyHost {
			rules[i].Hosts = hosts
		}
	}
	return rules
}

// storedSize leaves out the backends' Endpoints. They have a limit of their own, so that scaling an app closes no route.
func storedSize(rules map[*listener][]rankedRule) (size int) {
	for _, list := range rules {
		for _, r := range list {
			size += len(encode(r.Unbalanced()))
		}
	}
	return size
}

func encode[T towlinev1.Match | towlinev1.Rule | towlinev1.Listener](value T) []byte {
	text, _ := json.Marshal(value) // These types have nothing that cannot be encoded.
	return text
}
