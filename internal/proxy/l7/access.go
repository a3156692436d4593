package l7

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

const capabilitiesHeader = "Tailscale-App-Capabilities"

func inUse(guard towlinev1.Guard) bool { return guard.Access != nil || len(guard.PassCapabilities) > 0 }

// Meets reports whether an access rule, which may be nil, admits the caller.
// No rule admits one that is unknown, or that did not come from the tailnet.
func (c *Caller) Meets(access *towlinev1.Access) bool {
	if access == nil {
		return true
	}
	id := &c.Identity
	return c.Origin == FromTailnet && (slices.ContainsFunc(access.Users, id.isUser) ||
		slices.ContainsFunc(access.Tags, id.hasTag) ||
		slices.ContainsFunc(access.Capabilities, id.isGranted))
}

func (id *Identity) hasTag(tag string) bool { return slices.Contains(id.Tags, tag) }

func (id *Identity) isGranted(capability string) bool {
	return id.Grants.HasCapability(tailcfg.PeerCapability(capability))
}

// isUser is false for a tagged device, whoever logged it in.
func (id *Identity) isUser(user string) bool {
	if id.Login == "" || len(id.Tags) > 0 {
		return false
	}
	login := strings.Map(lowerASCII, id.Login)
	if domain, anyone := strings.CutPrefix(user, "*@"); anyone {
		_, own, _ := strings.Cut(login, "@")
		return own != "" && own == domain
	}
	// Headscale's logins may have no domain, and its policies then end them in @.
	return login == user || !strings.Contains(login, "@") && login == strings.TrimSuffix(user, "@")
}

// lowerASCII leaves other letters alone, as some of them fold into ASCII ones.
func lowerASCII(c rune) rune {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// passCapabilities states the caller's grants of the named capabilities, as a
// JSON object in the form that Tailscale Serve uses.
func (c *Caller) passCapabilities(h http.Header, lists ...[]string) {
	names := slices.Concat(lists...)
	if len(names) == 0 || c.Origin != FromTailnet {
		return
	}
	granted := map[string][]tailcfg.RawMessage{}
	for _, name := range names {
		if values, ok := c.Identity.Grants[tailcfg.PeerCapability(name)]; ok {
			granted[name] = append([]tailcfg.RawMessage{}, values...)
		}
	}
	// A grant that is not JSON leaves the header out, which grants nothing.
	if text, err := json.Marshal(granted); err == nil {
		h.Set(capabilitiesHeader, headerText(string(text)))
	}
}
