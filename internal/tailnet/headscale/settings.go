package headscale

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"tailscale.com/net/tsaddr"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// narrowestRange leaves two addresses.
const narrowestRange = 30

// Setting is a value as a user wrote it, and the name to call it by in errors.
type Setting struct{ Name, Value string }

func (s Setting) domain() string { return strings.ToLower(strings.Trim(s.Value, ".")) }

// Settings are what users say about a server, in the chart or on a Tailnet. All are optional.
type Settings struct {
	CA, AddressRange, ApproveRoutes, Zone, DNSAddress, BaseDomain, WildcardSecret Setting
}

// Config is checked Settings.
type Config struct {
	Hosting       tailnet.Hosting
	ApproveRoutes bool
}

// Parse checks the settings, and names each that is wrong.
func (s Settings) Parse() (Config, error) {
	var faults []error
	check := func(setting Setting, ok bool, fix string) {
		if setting.Value != "" && !ok {
			faults = append(faults, fmt.Errorf("%s is %.100q: %s", setting.Name, setting.Value, fix))
		}
	}
	h := tailnet.Hosting{CA: s.CA.Value, Zone: s.Zone.domain(), BaseDomain: s.BaseDomain.domain(), WildcardSecret: s.WildcardSecret.Value}
	// The value is not quoted, as it may be a key that was pasted by mistake.
	if h.CA != "" && (!x509.NewCertPool().AppendCertsFromPEM([]byte(h.CA)) || strings.Contains(h.CA, "PRIVATE KEY")) {
		faults = append(faults, fmt.Errorf("%s is unusable: give the authority's certificate in PEM, without its key", s.CA.Name))
	}
	h.Range, _ = netip.ParsePrefix(s.AddressRange.Value)
	check(s.AddressRange, usableRange(h.Range), "write a CIDR of /30 or wider inside 100.64.0.0/10, such as 100.100.0.0/24")
	h.DNSAddress, _ = netip.ParseAddr(s.DNSAddress.Value)
	check(s.DNSAddress, h.DNSAddress.Is4() && tsaddr.IsTailscaleIP(h.DNSAddress) && h.DNSAddress != tsaddr.TailscaleServiceIP(),
		"write an address inside 100.64.0.0/10 other than 100.100.100.100")
	check(s.DNSAddress, h.Zone != "", "it answers for a zone, so set "+s.Zone.Name)
	check(s.Zone, len(validation.IsDNS1123Subdomain(h.Zone)) == 0, "write a DNS name, such as k8s.example.com")
	check(s.Zone, s.AddressRange.Value != "" || s.DNSAddress.Value != "", "its nameserver needs an address, so set "+s.AddressRange.Name)
	check(s.BaseDomain, len(validation.IsDNS1123Subdomain(h.BaseDomain)) == 0, "write Headscale's dns.base_domain, such as nodes.example.com")
	check(s.WildcardSecret, len(validation.IsDNS1123Subdomain(h.WildcardSecret)) == 0,
		"write the name of a Secret in the operator's namespace")
	check(s.ApproveRoutes, s.ApproveRoutes.Value == "true" || s.ApproveRoutes.Value == "false", "use true or false")
	if h.Zone != "" && !h.DNSAddress.IsValid() {
		h.DNSAddress = h.Range.Addr().Next()
	}
	return Config{Hosting: h, ApproveRoutes: s.ApproveRoutes.Value == "true"}, errors.Join(faults...)
}

// usableRange keeps to the addresses that clients reach without accepting routes.
func usableRange(p netip.Prefix) bool {
	all := tsaddr.CGNATRange()
	return p.IsValid() && p == p.Masked() && all.Contains(p.Addr()) && p.Bits() >= all.Bits() && p.Bits() <= narrowestRange
}

// Connect makes the Tailnet of the server in o, whose Hosting it sets. It makes no call.
func (c Config) Connect(o Options) (*tailnet.Tailnet, error) {
	o.Hosting = c.Hosting
	client, err := New(o)
	if err != nil {
		return nil, err
	}
	net := tailnet.New(client, client.url, o.Scale)
	net.Hosting = c.Hosting
	net.Hosting.TagOwners = client.watchTagOwners(o.Scale)
	net.Hosting.Approver, net.Hosting.ApproveRoutes = client, c.ApproveRoutes
	return net, nil
}
