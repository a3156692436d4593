package access

import (
	"net/netip"
	"slices"
	"strings"

	"tailscale.com/tailcfg"
)

// Identity is who holds a tailnet address. The zero value is nobody known.
type Identity struct {
	// Node is the device's name.
	Node string
	// Addresses are the device's own, of both families.
	Addresses []netip.Addr
	// Tags are the device's ACL tags. A tagged device has no user, so Login
	// and the fields below it are then not passed to backends.
	Tags []string

	// Grants are the app capabilities that the tailnet policy gives it towards the Exposure.
	Grants tailcfg.PeerCapMap

	// UserID is the control plane's, and outlasts a change of Login.
	UserID     tailcfg.UserID
	Login      string
	Name       string
	ProfilePic string
}

func (id *Identity) hasTag(tag string) bool { return slices.Contains(id.Tags, tag) }

func (id *Identity) isGranted(capability string) bool {
	return id.Grants.HasCapability(tailcfg.PeerCapability(capability))
}

// IsUser takes a login in lower case, or *@domain. It is false for a tagged device, whoever logged it in.
func (id *Identity) IsUser(user string) bool {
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
