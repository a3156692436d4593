package settings

import (
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/towline-k8s/towline/internal/translate"
)

// singleSignOn reads the Helm value of that name.
func (env *environment) singleSignOn(defaultTags []string) translate.SingleSignOn {
	group := env.text("SSO_PROXY_GROUP", "")
	if group == "" {
		return translate.SingleSignOn{}
	}
	s := translate.SingleSignOn{
		ProxyGroup: group,
		Hostname:   strings.ToLower(env.text("SSO_HOSTNAME", "login")),
		Address:    env.text("SSO_ADDRESS", ""),
		Tags:       env.tags("SSO_TAGS", strings.Join(defaultTags, ",")),
		Namespaces: strings.Fields(strings.ReplaceAll(env.text("SSO_NAMESPACES", ""), ",", " ")),
	}
	if len(validation.IsDNS1123Label(s.Hostname)) > 0 {
		env.fail("SSO_HOSTNAME (the Helm value singleSignOn.hostname) is %q: use 1 to 63 letters, digits and inner dashes", s.Hostname)
	}
	if addr, _ := netip.ParseAddr(s.Address); s.Address != "" && !addr.Is4() {
		env.fail("SSO_ADDRESS (the Helm value singleSignOn.address) is %q: give an IPv4 address in headscale.addressRange", s.Address)
	}
	return s
}
