package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// letsEncrypt is how a CAA record names the authority that proxies ask.
const letsEncrypt = "letsencrypt.org"

func (p *Probe) peerRelays(ctx context.Context) (string, error) {
	m, err := p.online(ctx)
	if err != nil {
		return "", err
	}
	if m.view().self.HasCap(tailcfg.NodeAttrDisableRelayServer) {
		return "the control plane forbids devices of this tag to relay", nil
	}
	return open("the control plane does not forbid relaying, but only traffic between two of your devices can show that it works")
}

func (p *Probe) funnel(ctx context.Context) (string, error) {
	m, err := p.online(ctx)
	if err != nil {
		return "", err
	}
	if !m.view().self.HasCap(tailcfg.NodeAttrFunnel) {
		return open("devices of this tag do not have the attribute funnel")
	}
	return open("devices of this tag may use it, but its relays show only with a public site and a certificate, which this never makes")
}

func (p *Probe) tailnetLock(ctx context.Context) (string, error) {
	m, err := p.online(ctx)
	if err != nil {
		return "", err
	}
	switch view := m.view(); {
	case !view.locked:
		return open("it is off in this tailnet")
	case len(view.self.KeySignature) > 0:
		return "it is on, and a device that joins with Towline's kind of key is signed", nil
	}
	return "it is on, and a device that joins with Towline's kind of key is not signed, so each proxy needs `tailscale lock sign`", nil
}

// caa climbs from the tailnet's domain to the first name that has records, as an authority does.
func (p *Probe) caa(ctx context.Context) (string, error) {
	switch {
	case !p.plane.Capabilities().Certificates:
		return open(noCertificates)
	case !p.Resolver.IsValid():
		return open("it tells a DNS resolver the tailnet's name: pass --resolver")
	}
	_, name, err := p.certifiable(ctx)
	if err != nil {
		return "", err
	}
	for ; name != ""; name = tailnet.DomainOf(name) {
		issuers, err := p.issuers(ctx, name)
		switch {
		case err != nil:
			return "", err
		case slices.Contains(issuers, letsEncrypt):
			return "the records allow Let's Encrypt", nil
		case len(issuers) > 0:
			return fmt.Sprintf("the records do not allow Let's Encrypt, only %q", issuers), nil
		}
	}
	return "no record names an issuer, so any authority may issue", nil
}

func (p *Probe) issuers(ctx context.Context, name string) (issuers []string, err error) {
	question := new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeCAA)
	answer, _, err := (&dns.Client{Net: "tcp", Timeout: patience}).ExchangeContext(ctx, question, p.Resolver.String())
	if err != nil {
		return nil, err
	}
	if answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError {
		return nil, fmt.Errorf("the resolver answers %s", dns.RcodeToString[answer.Rcode])
	}
	for _, record := range answer.Answer {
		if caa, ok := record.(*dns.CAA); ok && strings.EqualFold(caa.Tag, "issue") {
			issuer, _, _ := strings.Cut(caa.Value, ";")
			issuers = append(issuers, strings.TrimSpace(issuer))
		}
	}
	return issuers, nil
}
