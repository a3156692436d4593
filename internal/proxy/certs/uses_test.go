package certs

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

func TestACopyServesOnlyItsUse(t *testing.T) {
	const fqdn = "gw.example.ts.net"
	ref, now, hello := towlinev1.SecretRef{Namespace: "tenant", Name: "tls"}, time.Now(), &tls.ClientHelloInfo{ServerName: "other.test"}
	for use, want := range map[towlinev1.SecretUse]struct{ offered, counted bool }{
		towlinev1.ForSite: {true, true}, towlinev1.ForListeners: {false, true}, towlinev1.ForBackends: {false, false},
	} {
		copied, own := &slot{copyOf: &ref, cert: &certificate{}}, &slot{own: true}
		copied.cert.Leaf = &x509.Certificate{DNSNames: []string{fqdn}, NotAfter: now.Add(time.Hour)}
		s := &site{spec: Site{FQDN: fqdn, Uses: map[towlinev1.SecretRef]towlinev1.SecretUse{ref: use}}, slots: []*slot{copied, own}}
		offered := s.pick(hello, nil, now) != nil
		if offered != want.offered || s.needed(own) == offered || s.expiry(now).IsZero() == want.counted {
			t.Errorf("use %d: offered %t, the device's own needed %t, expiry %s", use, offered, s.needed(own), s.expiry(now))
		}
	}
}
