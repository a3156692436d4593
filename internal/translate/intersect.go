package translate

import (
	"cmp"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// intersectGuards gives a guard that lets nothing pass which the earlier or the present one refuses.
func intersectGuards(had, asked towlinev1.Guard) towlinev1.Guard {
	both := intersectCallers(had, asked)
	var followed bool
	if both.RequestGuard, followed = narrowRequests(had.RequestGuard, asked.RequestGuard); !followed {
		both.Access = &towlinev1.Access{}
	}
	return both
}

// intersectCallers gives a guard that admits no caller whom a or b refuses, and has no RequestGuard.
// It errs on the closed side: a user in one and a tag in the other admit nobody.
func intersectCallers(a, b towlinev1.Guard) towlinev1.Guard {
	both := towlinev1.Guard{
		Access: cmp.Or(a.Access, b.Access), Sources: cmp.Or(a.Sources, b.Sources),
		PassCapabilities: common(a.PassCapabilities, b.PassCapabilities), Clients: intersectClients(a.Clients, b.Clients),
	}
	if a.Access != nil && b.Access != nil {
		both.Access = &towlinev1.Access{
			Users:        narrowest(a.Access.Users, b.Access.Users, userWithin),
			Tags:         common(a.Access.Tags, b.Access.Tags),
			Capabilities: common(a.Access.Capabilities, b.Access.Capabilities),
			Ranges:       narrowest(a.Access.Ranges, b.Access.Ranges, rangeWithin),
		}
	}
	if a.Sources == nil || b.Sources == nil {
		return both
	}
	both.Sources = &towlinev1.Sources{Allow: slices.Concat(a.Sources.Allow, b.Sources.Allow),
		Deny: distinct(slices.Concat(a.Sources.Deny, b.Sources.Deny))}
	if len(a.Sources.Allow) > 0 && len(b.Sources.Allow) > 0 {
		if both.Sources.Allow = narrowest(a.Sources.Allow, b.Sources.Allow, rangeWithin); len(both.Sources.Allow) == 0 {
			both.Access = &towlinev1.Access{} // An empty Allow would refuse nobody.
		}
	}
	return both
}

// JoinGuards gives the guard of traffic that must pass two, and carries the capabilities of either.
func JoinGuards(a, b towlinev1.Guard) towlinev1.Guard {
	both := intersectCallers(a, b)
	both.RequestGuard = joinRequests(a.RequestGuard, b.RequestGuard)
	both.PassCapabilities = distinct(slices.Concat(a.PassCapabilities, b.PassCapabilities))
	return both
}

// intersectClients trusts the authorities that both do, unless only one of them refuses anybody.
func intersectClients(a, b *towlinev1.ClientValidation) *towlinev1.ClientValidation {
	switch {
	case a == nil || a.Optional:
		return cmp.Or(b, a)
	case b == nil || b.Optional:
		return a
	}
	const end = "-----END CERTIFICATE-----\n"
	return &towlinev1.ClientValidation{
		Authorities: strings.Join(common(strings.SplitAfter(a.Authorities, end), strings.SplitAfter(b.Authorities, end)), ""),
	}
}

// narrowest intersects two lists of sets, of which any two are either apart or
// one within the other. It keeps the entries that lie within one of the other list.
func narrowest(a, b []string, within func(inner, outer string) bool) []string {
	if slices.Equal(a, b) {
		return slices.Clone(a)
	}
	outside := func(list []string) func(string) bool {
		return func(entry string) bool {
			return !slices.ContainsFunc(list, func(outer string) bool { return within(entry, outer) })
		}
	}
	return distinct(append(slices.DeleteFunc(slices.Clone(a), outside(b)), slices.DeleteFunc(slices.Clone(b), outside(a))...))
}

// common keeps the entries of a that b has too.
func common(a, b []string) []string {
	return narrowest(a, b, func(x, y string) bool { return x == y })
}

// distinct drops repeats, and keeps the order.
func distinct[T comparable](list []T) (kept []T) {
	seen := map[T]bool{}
	for _, entry := range list {
		if !seen[entry] {
			seen[entry], kept = true, append(kept, entry)
		}
	}
	return kept
}

func userWithin(user, pattern string) bool {
	_, domain, _ := strings.Cut(user, "@")
	return user == pattern || pattern == "*@"+domain
}

func rangeWithin(inner, outer string) bool {
	in, _ := parseRange(inner)
	out, _ := parseRange(outer)
	return in.Overlaps(out) && in.Bits() >= out.Bits()
}
