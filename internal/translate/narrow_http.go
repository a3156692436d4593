package translate

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// narrowHTTP is Narrow for a site.
func narrowHTTP(kind towlinev1.SourceKind, had, asked *towlinev1.HTTP) *towlinev1.HTTP {
	site := &towlinev1.HTTP{Funnel: had.Funnel && asked.Funnel, OnPodIP: had.OnPodIP && asked.OnPodIP}
	switch kind {
	case towlinev1.SourceGateway:
		site.Site = towlinev1.NewSite(narrowGateway(had.Listeners(), asked.Listeners())...)
	case towlinev1.SourceIngress:
		whole := &towlinev1.HTTP{Funnel: had.Funnel, OnPodIP: had.OnPodIP}
		narrowIngress(whole, had, had)
		if narrowIngress(site, had, asked); equality.Semantic.DeepEqual(site, whole) {
			had.Migrate()
			return had // Nothing closes, so the Exposure keeps its listeners as they are.
		}
	default:
		if had.APIServer == asked.APIServer {
			site.APIServer = had.APIServer
		}
		if had.Issuer != nil {
			// It takes its clients as they are now: those are other objects, with other owners.
			site.Issuer = cmp.Or(asked.Issuer, &towlinev1.Issuer{})
		}
	}
	return site
}

// narrowGateway keeps the listeners that a Gateway had and still has. They take
// their routes as they are now: those are other objects, with other owners.
func narrowGateway(had, asked []towlinev1.Listener) (kept []towlinev1.Listener) {
	// A listener that only one side has is closed, and not left out, or a wider one would take its hosts.
	closed := func(like towlinev1.Listener, host string) towlinev1.Listener {
		like.Host, like.Guard, like.Rules = host, towlinev1.Guard{Access: &towlinev1.Access{}}, nil
		return like
	}
	for _, l := range asked {
		if same := indexOfListener(had, l, true); same >= 0 && had[same].Protocol == l.Protocol {
			l.Guard = intersectGuards(had[same].Guard, l.Guard)
			kept = append(kept, l)
		} else if indexOfListener(had, l, false) >= 0 {
			kept = append(kept, closed(l, l.Host))
		}
	}
	for _, l := range had {
		if wider := indexOfListener(kept, l, false); wider >= 0 && indexOfListener(kept, l, true) < 0 && l.Host != "" {
			kept = append(kept, closed(kept[wider], l.Host))
		}
	}
	return kept
}

// indexOfListener finds one on the same port, and if asked with the same host.
func indexOfListener(listeners []towlinev1.Listener, l towlinev1.Listener, sameHost bool) int {
	return slices.IndexFunc(listeners, func(other towlinev1.Listener) bool {
		return other.Port == l.Port && other.Protocol.Transport() == l.Protocol.Transport() && (!sameHost || other.Host == l.Host)
	})
}

// narrowIngress fills in site. Each host that either spec names gets a
// listener, so that within one, both treat all requests for a path alike.
func narrowIngress(site, had, asked *towlinev1.HTTP) {
	site.Domains, site.TLSSecrets = common(had.Domains, asked.Domains), had.TLSSecrets
	// While no domain goes, a Secret that is no longer named may be all that one of them has.
	if len(site.Domains) == 0 || len(site.Domains) < len(had.Domains) {
		site.TLSSecrets = common(had.TLSSecrets, asked.TLSSecrets)
	}
	plain := had.PlainMode()
	switch wanted := asked.PlainMode(); {
	case plain == "" || wanted == "":
		plain = ""
	case plain != wanted:
		plain = towlinev1.PlainRedirect
	}

	before, now := secureListeners(had), secureListeners(asked)
	gone := slices.DeleteFunc(slices.Clone(had.Domains), func(host string) bool { return slices.Contains(site.Domains, host) })
	var listeners []towlinev1.Listener
	for _, host := range distinct(slices.Concat([]string{""}, hostsOf(before), hostsOf(now), gone)) {
		old, wanted := listenerFor(before, host), listenerFor(now, host)
		l := secureListener(host, intersectGuards(old.Guard, wanted.Guard))
		if !slices.Contains(gone, host) && !slices.Contains(gone, old.Host) {
			l.Certificates, l.Rules = old.Certificates, narrowRules(rulesFor(old, host), rulesFor(wanted, host))
		}
		listeners = append(listeners, plain.Listeners(l)...)
	}
	site.Site = towlinev1.NewSite(listeners...)
}

// secureListeners gives an Ingress's listeners on port 443, from which those on port 80 follow.
func secureListeners(site *towlinev1.HTTP) []towlinev1.Listener {
	return slices.DeleteFunc(site.Listeners(), func(l towlinev1.Listener) bool { return l.Protocol != towlinev1.ListenHTTPS })
}

func hostsOf(listeners []towlinev1.Listener) (hosts []string) {
	for _, l := range listeners {
		hosts = append(hosts, l.Host)
		for _, rule := range l.Rules {
			hosts = append(hosts, rule.Hosts...)
		}
	}
	return hosts
}

// listenerFor gives the listener that takes a host, which may be a wildcard or "".
func listenerFor(listeners []towlinev1.Listener, host string) towlinev1.Listener {
	candidates := []string{host, wildcardOver(host), ""}
	if strings.HasPrefix(host, "*.") {
		candidates = []string{host, ""}
	}
	for _, candidate := range candidates {
		if i := slices.IndexFunc(listeners, func(l towlinev1.Listener) bool { return l.Host == candidate }); i >= 0 {
			return listeners[i]
		}
	}
	return towlinev1.Listener{}
}

// rulesFor gives the rules that a listener tries for a host, in order.
func rulesFor(l towlinev1.Listener, host string) []towlinev1.Rule {
	var own, others []towlinev1.Rule
	for _, rule := range l.Rules {
		if len(rule.Hosts) == 0 {
			others = append(others, rule)
		} else if slices.Contains(rule.Hosts, host) {
			own = append(own, rule)
		}
	}
	return append(own, others...)
}

// narrowRules has a rule for each path of either list that both lists take. It
// leads to its earlier backend if that is still asked for, and otherwise answers 503.
func narrowRules(had, asked []towlinev1.Rule) []towlinev1.Rule {
	var kept []towlinev1.Rule
	seen, before, now := map[match]bool{}, indexRules(had), indexRules(asked)
	for _, either := range slices.Concat(had, asked) {
		m := matchOfRule(either)
		old, wanted := before.taking(m), now.taking(m)
		if seen[m] || old == nil || wanted == nil {
			continue
		}
		seen[m] = true
		backend, next := old.Targets[0].Backend, wanted.Targets[0].Backend
		if backend.Service == next.Service && backend.Port == next.Port {
			backend = next
		} else {
			backend = backend.Unbalanced()
			backend.Addresses, backend.Down = nil, false // Its Service is not at fault.
		}
		kept = append(kept, towlinev1.Rule{
			Match: either.Match, Guard: intersectGuards(old.Guard, wanted.Guard),
			Targets: []towlinev1.Target{{Weight: 1, Backend: backend, Filters: old.Targets[0].Filters}},
		})
	}
	towlinev1.SortRules(kept)
	return kept
}
