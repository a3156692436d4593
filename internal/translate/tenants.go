package translate

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// anything, as a namespace, stands for those without a list of their own, and
// as an entry of a list it allows everything.
const anything = "*"

// Tenants limits what the Services and Ingresses of each namespace may ask
// for. It has the form of the Helm value of that name. Nil limits nothing.
type Tenants map[string]Limits

// Limits are one namespace's allow-lists. A nil list is unset, and an empty one allows nothing.
type Limits struct {
	// AllowedTags are ACL tags, in which * stands for any text.
	AllowedTags []string `json:"allowedTags"`
	// AllowedEgressTargets are addresses, ranges, MagicDNS names in which * stands
	// for any text within one label, and the tags that a TailnetEgress may match.
	AllowedEgressTargets []string `json:"allowedEgressTargets"`
	// AllowedAddresses are the addresses and ranges in which a shared address
	// may be pinned. Where another list applies, leaving it unset allows nothing.
	AllowedAddresses []string `json:"allowedAddresses"`
	// AllowedRedirectHosts are where OIDCClients may send users. A * stands for any text within one label.
	AllowedRedirectHosts []string `json:"allowedRedirectHosts"`
}

// ParseTenants reads and checks the YAML or JSON of Tenants.
func ParseTenants(text string) (Tenants, error) {
	var tenants Tenants
	if err := yaml.UnmarshalStrict([]byte(text), &tenants); err != nil {
		return nil, fmt.Errorf("give allowedTags, allowedEgressTargets, allowedAddresses and allowedRedirectHosts "+
			"as lists under each namespace: %w", err)
	}
	var faults []error
	for _, namespace := range slices.Sorted(maps.Keys(tenants)) {
		if namespace != anything && !isLabel(namespace) {
			faults = append(faults, fmt.Errorf(`%q is not a namespace: give one name, or "*" for all others`, namespace))
		}
		for _, tag := range tenants[namespace].AllowedTags {
			if tag != anything && !tagPattern.MatchString(strings.ReplaceAll(tag, anything, "x")) {
				faults = append(faults, fmt.Errorf(`%s.allowedTags has %q: write a tag such as "tag:shop" or "tag:shop-*"`, namespace, tag))
			}
		}
		for _, target := range tenants[namespace].AllowedEgressTargets {
			example := strings.ReplaceAll(names.CanonicalDNS(target), anything, "x")
			if _, ok := parseRange(target); !ok && target != anything && !isFullName(example) && !tagPattern.MatchString(example) {
				faults = append(faults, fmt.Errorf(`%s.allowedEgressTargets has %q: write an address, a range such as "10.1.0.0/16" `+
					`that starts at its first address, a tag, or a full name such as "db-*.example-net.ts.net"`, namespace, target))
			}
		}
		for _, host := range tenants[namespace].AllowedRedirectHosts {
			if !isDNSName(strings.ReplaceAll(names.CanonicalDNS(host), anything, "x")) {
				faults = append(faults, fmt.Errorf(
					`%s.allowedRedirectHosts has %q: write a host such as "shop-*.example-net.ts.net", with no scheme or port`, namespace, host))
			}
		}
		for _, entry := range tenants[namespace].AllowedAddresses {
			if allowed, ok := parseRange(entry); entry != anything && (!ok || !allowed.Addr().Is4()) {
				faults = append(faults, fmt.Errorf(
					`%s.allowedAddresses has %q: write an IPv4 address, or a range such as "100.101.0.0/28" that starts at its first address`,
					namespace, entry))
			}
		}
	}
	return tenants, errors.Join(faults...)
}

// Allow reports whether spec stays within the limits of its source's namespace.
func (t Tenants) Allow(spec *towlinev1.ExposureSpec) bool {
	r := &report{}
	r.checkLimits(spec, t)
	return len(r.findings) == 0
}

// of gives a namespace's limits. Objects without a namespace are an administrator's, and have none.
func (t Tenants) of(namespace string) Limits {
	if namespace == "" {
		return Limits{}
	}
	limits := t[namespace]
	if limits.AllowedTags == nil {
		limits.AllowedTags = t[anything].AllowedTags
	}
	if limits.AllowedEgressTargets == nil {
		limits.AllowedEgressTargets = t[anything].AllowedEgressTargets
	}
	if limits.AllowedAddresses == nil {
		limits.AllowedAddresses = t[anything].AllowedAddresses
	}
	if limits.AllowedRedirectHosts == nil {
		limits.AllowedRedirectHosts = t[anything].AllowedRedirectHosts
	}
	// A pin takes on whatever the policy says of that address, which gets around the other lists.
	if limits.AllowedAddresses == nil && (limits.AllowedTags != nil || limits.AllowedEgressTargets != nil) {
		limits.AllowedAddresses = []string{}
	}
	return limits
}

// checkLimits looks at the outcome of a translation, not at annotations, so
// that default tags and old spellings count too.
func (r *report) checkLimits(spec *towlinev1.ExposureSpec, tenants Tenants) {
	namespace := spec.Source.Namespace
	limits := tenants.of(namespace)
	field, setting := r.tagsSetting()
	for _, tag := range tagsOf(spec) {
		if !permits(limits.AllowedTags, tag, matchesTag) {
			r.invalidf(field, "namespace %s may not use tag %q, and %s: set %s, without which the operator's default tags apply, "+
				"or have the tag added to the Helm value tenants", namespace, clip(tag), allowance(limits.AllowedTags), setting)
		}
	}
	for _, target := range deref(spec.WideEgress).To {
		if !permits(limits.AllowedEgressTargets, target.String(), coversTarget) {
			r.invalidf("spec.to", "namespace %s may not use egress target %q, and %s: keep spec.to within that, "+
				"or have the target added to the Helm value tenants", namespace, clip(target.String()), allowance(limits.AllowedEgressTargets))
		}
	}
	if shared := spec.Shared; shared != nil && shared.Address != "" && !permits(limits.AllowedAddresses, shared.Address, matchesAddress) {
		r.invalidf(annotationField(names.AnnotationAddress), "namespace %s may not pin address %q, and %s: remove annotation %s, "+
			"or have the address added to allowedAddresses in the Helm value tenants", namespace,
			clip(shared.Address), allowance(limits.AllowedAddresses), names.AnnotationAddress)
	}
	if spec.Egress == nil {
		return
	}
	target, key, matches := spec.Egress.IP, names.AnnotationTailnetIP, matchesAddress
	if target == "" {
		target, key, matches = spec.Egress.FQDN, names.AnnotationTailnetFQDN, matchesName
	}
	if target != "" && !permits(limits.AllowedEgressTargets, target, matches) {
		r.invalidf(annotationField(key),
			"namespace %s may not use egress target %q, and %s: name a listed address in annotation %s or a listed name in %s, "+
				"or have the target added to the Helm value tenants", namespace, target,
			allowance(limits.AllowedEgressTargets), names.AnnotationTailnetIP, names.AnnotationTailnetFQDN)
	}
}

func tagsOf(spec *towlinev1.ExposureSpec) []string {
	switch {
	case spec.Device != nil:
		return spec.Device.Tags
	case spec.Shared != nil:
		return spec.Shared.Tags
	}
	return nil
}

func permits(list []string, value string, matches func(entry, value string) bool) bool {
	return list == nil || slices.ContainsFunc(list, func(entry string) bool { return entry == anything || matches(entry, value) })
}

func allowance(list []string) string {
	if len(list) == 0 {
		return "is allowed none"
	}
	return "is allowed only " + clip(strings.Join(list, ", "))
}

func matchesTag(entry, tag string) bool {
	matches, err := path.Match(entry, tag)
	return matches && err == nil
}

func matchesAddress(entry, address string) bool {
	allowed, ok := parseRange(entry)
	addr, err := netip.ParseAddr(address)
	return ok && err == nil && allowed.Contains(addr.Unmap())
}

func matchesName(entry, name string) bool {
	return towlinev1.EgressTarget{Name: names.CanonicalDNS(entry)}.MatchesName(name)
}

// coversTarget reports whether an entry allows all that a tag, range or name pattern matches. A * in the pattern needs one in the entry.
func coversTarget(entry, target string) bool {
	if strings.HasPrefix(target, "tag:") {
		return strings.HasPrefix(entry, "tag:") && matchesTag(entry, target)
	}
	if _, isRange := parseRange(target); isRange {
		return rangeWithin(target, entry)
	}
	return matchesName(entry, target)
}

// restrict reports whether any list forbids something.
func (l Limits) restrict() bool {
	return slices.ContainsFunc([][]string{l.AllowedTags, l.AllowedEgressTargets, l.AllowedAddresses}, func(list []string) bool {
		return list != nil && !slices.Contains(list, anything)
	})
}
