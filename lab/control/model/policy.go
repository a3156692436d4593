package model

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"tailscale.com/tailcfg"
)

// Tags with a meaning in the lab.
const (
	// OperatorTag is the tag of the operator's credential.
	OperatorTag = "tag:k8s-operator"
	// FunnelRelayTag marks a device that may hand Funnel connections to others.
	FunnelRelayTag = "tag:funnel-relay"
)

// Selectors that stand for a class of devices or addresses.
const (
	Anyone   = "*"
	Members  = "autogroup:member"
	Tagged   = "autogroup:tagged"
	Internet = "autogroup:internet"
)

// Policy is the tailnet's access policy. Whatever no grant allows is denied.
//
// A selector is a login name, a tag, a "group:" name, an address, a CIDR,
// [Anyone], [Members] or [Tagged]. A destination may also be a Service name or
// [Internet].
type Policy struct {
	Grants []Grant
	// TagOwners lists, for each tag, the tags and users that may hand it out.
	TagOwners map[string][]string
	// Groups lists the login names in each "group:".
	Groups map[string][]string
	// Funnel selects the devices that may use Funnel.
	Funnel        []string
	AppConnectors []AppConnector
	NodeAttrs     []NodeAttr
}

// Grant lets sources reach destinations, gives them capabilities there, or both.
type Grant struct {
	// Name is optional. It lets a test find its grant again.
	Name     string
	Src, Dst []string
	// Except takes devices and Services out of Dst. The hosted service has no
	// such field; it lets one test narrow a grant that others rely on.
	Except []string
	// Ports are of the forms "*", "443", "80-90" and "udp:53".
	Ports []string
	// Caps are application capabilities, each with its JSON values.
	Caps tailcfg.PeerCapMap
}

// AppConnector assigns domains to the connectors that have one of some tags.
type AppConnector struct {
	Name       string         `json:"name"`
	Connectors []string       `json:"connectors"`
	Domains    []string       `json:"domains"`
	Routes     []netip.Prefix `json:"routes,omitempty"`
}

// NodeAttr gives capabilities to the selected devices themselves.
type NodeAttr struct {
	Targets []string
	Caps    tailcfg.NodeCapMap
}

// AllowAll is the name of the default policy's only grant.
const AllowAll = "allow-all"

// DefaultPolicy allows all traffic, and lets [OperatorTag] hand out tag:k8s,
// tag:prod and tag:egress. Devices with tag:k8s may use Funnel.
func DefaultPolicy() Policy {
	return Policy{
		Grants: []Grant{{Name: AllowAll, Src: []string{Anyone}, Dst: []string{Anyone}, Ports: []string{"*"}}},
		TagOwners: map[string][]string{
			OperatorTag:  {},
			"tag:k8s":    {OperatorTag},
			"tag:prod":   {OperatorTag},
			"tag:egress": {OperatorTag},
		},
		Groups: map[string][]string{},
		Funnel: []string{"tag:k8s"},
	}
}

// Policy returns a copy of the policy.
func (t *Tailnet) Policy() Policy {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.policy.clone()
}

// SetPolicy replaces the policy. An invalid one changes nothing.
func (t *Tailnet) SetPolicy(p Policy) error {
	return t.EditPolicy(func(current *Policy) { *current = p })
}

// EditPolicy changes the policy in one step, so that parallel tests keep each
// other's edits. edit must not call the tailnet.
func (t *Tailnet) EditPolicy(edit func(*Policy)) error {
	return t.update(func() error {
		p := t.policy.clone()
		edit(&p)
		if err := p.check(); err != nil {
			return err
		}
		t.policy = p.clone()
		return nil
	})
}

// DefineTags adds tags that [OperatorTag] may hand out.
func (t *Tailnet) DefineTags(tags ...string) error {
	return t.EditPolicy(func(p *Policy) {
		for _, tag := range tags {
			p.TagOwners[tag] = []string{OperatorTag}
		}
	})
}

// AddGrants adds grants to the policy.
func (t *Tailnet) AddGrants(grants ...Grant) error {
	return t.EditPolicy(func(p *Policy) { p.Grants = append(p.Grants, grants...) })
}

// Restrict takes tags or Services out of the [AllowAll] grant, so that only
// other grants reach them. The rest of the tailnet is not affected.
func (t *Tailnet) Restrict(destinations ...string) error {
	return t.EditPolicy(func(p *Policy) {
		for i, g := range p.Grants {
			if g.Name == AllowAll {
				p.Grants[i].Except = append(g.Except, destinations...)
			}
		}
	})
}

// CheckTags refuses the tags that a holder of the given tags or login name may
// not hand out. It must own each, unless it asks for exactly those that it has.
func (t *Tailnet) CheckTags(holder, tags []string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.policy.checkTags(holder, tags)
}

func (p *Policy) checkTags(holder, tags []string) error {
	held := func(name string) bool { return slices.Contains(holder, name) }
	own := slices.DeleteFunc(slices.Clone(holder), func(name string) bool { return !strings.HasPrefix(name, "tag:") })
	exact := sets.New(own...).Equal(sets.New(tags...))
	return refuseTags(tags, func(tag string) bool {
		return tailcfg.CheckTag(tag) == nil && (exact || slices.ContainsFunc(p.TagOwners[tag], held))
	})
}

func checkTagSyntax(tags []string) error {
	return refuseTags(tags, func(tag string) bool { return tailcfg.CheckTag(tag) == nil })
}

func refuseTags(tags []string, allowed func(string) bool) error {
	if bad := slices.DeleteFunc(slices.Clone(tags), allowed); len(bad) > 0 {
		return refuse("requested tags %v are invalid or not permitted", bad)
	}
	return nil
}

// clone copies a policy that has passed check.
func (p *Policy) clone() Policy {
	out := Policy{TagOwners: map[string][]string{}, Groups: map[string][]string{}, Funnel: slices.Clone(p.Funnel)}
	for tag, owners := range p.TagOwners {
		out.TagOwners[tag] = slices.Clone(owners)
	}
	for group, users := range p.Groups {
		out.Groups[group] = slices.Clone(users)
	}
	for _, g := range p.Grants {
		out.Grants = append(out.Grants, Grant{
			Name: g.Name, Src: slices.Clone(g.Src), Dst: slices.Clone(g.Dst), Except: slices.Clone(g.Except),
			Ports: slices.Clone(g.Ports), Caps: cloneCaps(g.Caps),
		})
	}
	for _, a := range p.AppConnectors {
		out.AppConnectors = append(out.AppConnectors,
			AppConnector{a.Name, slices.Clone(a.Connectors), slices.Clone(a.Domains), slices.Clone(a.Routes)})
	}
	for _, a := range p.NodeAttrs {
		out.NodeAttrs = append(out.NodeAttrs, NodeAttr{slices.Clone(a.Targets), cloneCaps(a.Caps)})
	}
	return out
}

func cloneCaps[K comparable](caps map[K][]tailcfg.RawMessage) map[K][]tailcfg.RawMessage {
	if caps == nil {
		return nil
	}
	out := make(map[K][]tailcfg.RawMessage, len(caps))
	for name, values := range caps {
		out[name] = slices.Clone(values)
	}
	return out
}

func (p *Policy) check() error {
	for tag := range p.TagOwners {
		if err := tailcfg.CheckTag(tag); err != nil {
			return refuse("tagOwners: %q: %v", tag, err)
		}
	}
	for i, g := range p.Grants {
		if err := g.check(); err != nil {
			return refuse("grant %d: %v", i, err)
		}
	}
	for i, a := range p.NodeAttrs {
		if _, err := json.Marshal(a.Caps); err != nil {
			return refuse("node attribute %d: %v", i, err)
		}
	}
	return nil
}

func (g Grant) check() error {
	if len(g.Src) == 0 || len(g.Dst) == 0 || len(g.Ports)+len(g.Caps) == 0 {
		return refuse("it needs a source, a destination, and ports or capabilities")
	}
	for _, sel := range g.Src {
		if !isDeviceSelector(sel) {
			return fmt.Errorf("%q is not a valid source", sel)
		}
	}
	for _, sel := range slices.Concat(g.Dst, g.Except) {
		if !isDeviceSelector(sel) && sel != Internet && checkServiceSyntax(sel) != nil {
			return fmt.Errorf("%q is not a valid destination", sel)
		}
	}
	if _, err := tailcfg.ParseProtoPortRanges(g.Ports); err != nil {
		return fmt.Errorf("ports %q: %w", g.Ports, err)
	}
	if _, err := json.Marshal(g.Caps); err != nil {
		return fmt.Errorf("capability values must be JSON: %w", err)
	}
	return nil
}

func isDeviceSelector(sel string) bool {
	_, isRange := parseRange(sel)
	return isRange || sel == Anyone || sel == Members || sel == Tagged ||
		strings.Contains(sel, "@") || strings.HasPrefix(sel, "group:") || tailcfg.CheckTag(sel) == nil
}

// parseRange reads a selector that is an address or a CIDR.
func parseRange(sel string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(sel); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	p, err := netip.ParsePrefix(sel)
	return p.Masked(), err == nil
}
