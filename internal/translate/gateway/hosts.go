package gateway

import (
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// anyHost is the hostname of a listener or route that names none.
const anyHost = ""

// includes reports whether every host that inner matches is matched by outer.
func includes(outer, inner string) bool {
	suffix, wildcard := strings.CutPrefix(outer, "*")
	return outer == anyHost || outer == inner || wildcard && strings.HasSuffix(inner, suffix)
}

func overlap(a, b string) bool { return includes(a, b) || includes(b, a) }

// intersect gives the hostnames that a route has on a listener.
func intersect(listener string, route []gatewayv1.Hostname) []string {
	if len(route) == 0 {
		return []string{listener}
	}
	var hosts []string
	for _, given := range route {
		switch host := strings.ToLower(string(given)); {
		case includes(listener, host):
			hosts = append(hosts, host)
		case includes(host, listener):
			hosts = append(hosts, listener)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func describeHost(host string) string {
	if host == anyHost {
		return "every hostname"
	}
	return "hostname " + host
}
