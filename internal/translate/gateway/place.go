package gateway

import (
	"encoding/json"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

const (
	// maxSize bounds the rules of one Gateway, as its Exposure stores them.
	maxSize = 768 << 10
	// maxClosedSize leaves room for the matches of the routes beyond that, and
	// stays well under the 1.5 MiB that etcd takes by default.
	maxClosedSize = 1 << 20

	reasonFull       = "GatewayFull"
	reasonConflicted = "Conflicted"
)

// claim is a hostname on a listener, and with a match some of its requests.
type claim struct{ host, match string }

// placement is how a route fared on its listeners.
type placement struct {
	// lost says, for each listener, what older routes have.
	lost map[*listener]faults
	won  map[*listener]bool
	// full is set if the Gateway has no room for the route.
	full faults
}

// outcome sums up some listeners.
func (p placement) outcome(listeners []*listener) (lost faults, won bool) {
	for _, l := range listeners {
		lost, won = append(lost, p.lost[l]...), won || p.won[l]
	}
	return lost, won
}

// place adds the route's rules to its listeners.
func (c *compiler) place() placement {
	p := placement{lost: map[*listener]faults{}, won: map[*listener]bool{}}
	rules := map[*listener][]rankedRule{}
	for _, l := range c.on {
		hosts, lost := l.claimHosts(c.route)
		if p.won[l] = len(hosts) > 0; p.won[l] && l.served() {
			lost = append(lost, l.claimMatches(c.route, hosts, c.out)...)
			rules[l] = withHosts(c.out, hosts)
		}
		p.lost[l] = lost
	}
	size := storedSize(rules)
	if c.size+size > maxSize {
		p.full.warnf(reasonFull, "spec.rules", "with this route's %d KiB, the rules of %s would pass the limit of %d KiB: move some routes to another Gateway",
			size>>10+1, RefTo(KindGateway, c.gateway), maxSize>>10)
		for _, list := range rules {
			for i, r := range list {
				list[i].Rule = closed(r.Rule)
			}
		}
		if size = storedSize(rules); c.size+size > maxClosedSize {
			return p
		}
	}
	c.size += size
	for l, list := range rules {
		l.rules = append(l.rules, list...)
	}
	return p
}

// closed gives the least that keeps a rule's requests from a wider one.
func closed(rule towlinev1.Rule) towlinev1.Rule {
	stub := towlinev1.Rule{Name: rule.Name, Hosts: rule.Hosts, Match: rule.Match}
	if rule.Access != nil {
		stub.Access = &towlinev1.Access{} // A guarded rule also takes other spellings of its path.
	}
	return stub
}

// claimHosts gives the route's hostnames on the listener, less those that an
// older route has and cannot share. Only routes of one kind that speaks HTTP can.
func (l *listener) claimHosts(route Route) (hosts []string, lost faults) {
	for _, host := range intersect(l.out.Host, route.hostnames) {
		switch holder, held := l.claims[claim{host: host}]; {
		case !held:
			l.claims[claim{host: host}] = route.Ref()
		case holder.Kind != route.Kind || !route.Kind.speaksHTTP():
			lost.warnf(reasonConflicted, "spec.hostnames",
				"%s had %s on listener %q first: use another hostname or listener, or remove that route", holder, describeHost(host), l.Name)
			continue
		}
		hosts = append(hosts, host)
	}
	return hosts, lost
}

// claimMatches notes the matches that can never apply, since an older route has the same.
func (l *listener) claimMatches(route Route, hosts []string, rules []rankedRule) (lost faults) {
	for _, r := range rules {
		match := string(encode(r.Match))
		for _, host := range hosts {
			if holder, held := l.claims[claim{host, match}]; !held {
				l.claims[claim{host, match}] = route.Ref()
			} else if holder != route.Ref() {
				lost.warnf(reasonConflicted, "spec.rules", "%s is older and takes the requests for %s on listener %q that match %.300s: change one of the matches",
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

func storedSize(rules map[*listener][]rankedRule) (size int) {
	for _, list := range rules {
		for _, r := range list {
			size += len(encode(r.Rule))
		}
	}
	return size
}

func encode[T towlinev1.Match | towlinev1.Rule](value T) []byte {
	text, _ := json.Marshal(value) // These types have nothing that cannot be encoded.
	return text
}
