package l7

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/access"
)

const capabilitiesHeader = "Tailscale-App-Capabilities"

func inUse(guard towlinev1.Guard) bool {
	return guard.Restricts() || guard.StatesIdentity() || len(guard.PassCapabilities) > 0
}

// compileGuard notes a range that cannot be parsed, which admits nobody.
func (c compiler) compileGuard(name string, in towlinev1.Guard) access.Guard {
	guard, err := access.Compile(cmp.Or(name, "a route"), in)
	c.fault = cmp.Or(c.fault, err)
	return guard
}

// meets reports whether a guard admits the caller.
func (c *Caller) meets(guard *access.Guard) bool {
	return !guard.Restricts() || guard.Admits(c.forGuards())
}

func (c *Caller) forGuards() access.Caller {
	return access.Caller{Address: c.Source.Addr(), Outside: c.Origin != FromTailnet, Identity: c.Identity}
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
