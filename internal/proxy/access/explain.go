package access

import (
	"fmt"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// maxListed bounds the entries that an explanation quotes.
const maxListed = 8

// Explain says why each of the guards that restrict admits or refuses a caller, up to the first that refuses.
func Explain(c Caller, guards ...*Guard) (grounds []string, denied bool) {
	for _, g := range guards {
		if !g.Restricts() {
			continue
		}
		if grounds = append(grounds, g.grounds(c)); !g.Admits(c) {
			return slices.Compact(grounds), true
		}
	}
	return slices.Compact(grounds), false
}

// grounds puts each part of the Guard to Admits by itself, so it cannot disagree with that.
func (g *Guard) grounds(c Caller) string {
	admits := func(part towlinev1.Guard) bool {
		guard, _ := Compile("", part) // A range that cannot be read admits nobody here too.
		return guard.Admits(c)
	}
	if sources := g.spec.Sources; sources != nil {
		switch {
		case !admits(towlinev1.Guard{Sources: &towlinev1.Sources{Deny: sources.Deny}}):
			return fmt.Sprintf("the denied ranges (%s) cover %s", listed(sources.Deny), c.Address)
		case !admits(towlinev1.Guard{Sources: sources}):
			return fmt.Sprintf("the allowed ranges (%s) leave out %s", listed(sources.Allow), c.Address)
		case g.spec.Access == nil:
			return fmt.Sprintf("the source ranges pass %s", c.Address)
		}
	}
	var all []string
	for _, kind := range []struct {
		prefix  string
		entries []string
		only    func([]string) towlinev1.Access
	}{
		{"", g.spec.Access.Users, func(e []string) towlinev1.Access { return towlinev1.Access{Users: e} }},
		{"", g.spec.Access.Tags, func(e []string) towlinev1.Access { return towlinev1.Access{Tags: e} }},
		{"cap:", g.spec.Access.Capabilities, func(e []string) towlinev1.Access { return towlinev1.Access{Capabilities: e} }},
		{"", g.spec.Access.Ranges, func(e []string) towlinev1.Access { return towlinev1.Access{Ranges: e} }},
	} {
		for _, entry := range kind.entries {
			if admits(towlinev1.Guard{Access: new(kind.only([]string{entry}))}) {
				return "the access rule lists " + kind.prefix + entry
			}
			all = append(all, kind.prefix+entry)
		}
	}
	if len(all) == 0 {
		return "the access rule admits nobody"
	}
	return "the access rule admits only " + listed(all)
}

func listed(entries []string) string {
	if len(entries) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(entries[:maxListed], ", "), len(entries)-maxListed)
	}
	return strings.Join(entries, ", ")
}

// IsNamed reports whether an access rule with one login or tag would admit the Identity.
func (id *Identity) IsNamed(entry string) bool {
	return id.hasTag(entry) || id.IsUser(strings.ToLower(entry))
}
