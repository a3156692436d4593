package model

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"tailscale.com/tailcfg"
)

// PolicyFile is the part of a tailnet policy file that the model knows.
type PolicyFile struct {
	Groups    map[string][]string
	TagOwners map[string][]string
	Grants    []struct {
		Src, Dst, IP []string
		App          tailcfg.PeerCapMap
	}
	ACLs []struct {
		Action   string
		Src, Dst []string
	}
	NodeAttrs     []struct{ Target, Attr []string }
	AutoApprovers struct {
		Routes   map[netip.Prefix][]string
		Services map[string][]string
	}
}

// ParsePolicyFile reads JSON with comments. It refuses a field that the model would ignore.
func ParsePolicyFile(text []byte) (file PolicyFile, err error) {
	if text, err = hujson.Standardize(slices.Clone(text)); err != nil {
		return file, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return file, decoder.Decode(&file)
}

// SetPolicyFile replaces the policy. Only the tags that autoApprovers.services names may host a Service, whichever it is.
func (t *Tailnet) SetPolicyFile(file PolicyFile) error {
	policy, err := file.policy()
	if err == nil {
		err = t.SetPolicy(policy)
	}
	if err != nil {
		return err
	}
	approval := scoped[Approval]{Everywhere: ManualApproval}
	for _, hosts := range file.AutoApprovers.Services {
		for _, tag := range hosts {
			approval[tag] = AutoApproval
		}
	}
	t.change(func() { t.modes.serviceApproval = approval })
	return nil
}

func (f PolicyFile) policy() (Policy, error) {
	p := Policy{Groups: f.Groups, TagOwners: f.TagOwners}
	for _, g := range f.Grants {
		p.Grants = append(p.Grants, Grant{Src: g.Src, Dst: g.Dst, Ports: g.IP, Caps: g.App})
	}
	for _, acl := range f.ACLs {
		for _, dst := range acl.Dst {
			colon := strings.LastIndex(dst, ":")
			if acl.Action != "accept" || colon < 0 {
				return p, refuse(`an ACL needs the action "accept" and destinations with ports`)
			}
			p.Grants = append(p.Grants, Grant{Src: acl.Src, Dst: []string{dst[:colon]}, Ports: strings.Split(dst[colon+1:], ",")})
		}
	}
	for _, a := range f.NodeAttrs {
		for _, attr := range a.Attr {
			if name := tailcfg.NodeCapability(attr); name == tailcfg.NodeAttrFunnel {
				p.Funnel = append(p.Funnel, a.Target...)
			} else {
				p.NodeAttrs = append(p.NodeAttrs, NodeAttr{Targets: a.Target, Caps: tailcfg.NodeCapMap{name: nil}})
			}
		}
	}
	return p, nil
}
