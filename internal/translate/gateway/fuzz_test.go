package gateway_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/internal/translate/gateway"
	"github.com/towline-k8s/towline/test/stored"
)

// FuzzAuthorities checks that nothing but certificates gets from a bundle into an Exposure.
func FuzzAuthorities(f *testing.F) {
	data := stored.Read[corev1.Secret](f, "1/authority").Data
	f.Add(slices.Concat(data[corev1.TLSPrivateKeyKey], []byte("a comment\n"), data[corev1.TLSCertKey]))
	f.Add(bytes.ReplaceAll(data[corev1.TLSPrivateKeyKey], []byte("PRIVATE KEY"), []byte("CERTIFICATE")))
	f.Fuzz(func(t *testing.T, bundle []byte) {
		kept, err := gateway.ParseAuthorities(map[string][]byte{"ca.crt": bundle})
		if (err == nil) == (kept == "") {
			t.Fatalf("got %q, %v", kept, err)
		}
		var certificates []byte
		for block, rest := pem.Decode([]byte(kept)); block != nil; block, rest = pem.Decode(rest) {
			if _, err := x509.ParseCertificate(block.Bytes); err == nil {
				certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes})...)
			}
		}
		if kept != string(certificates) {
			t.Errorf("more than certificates is kept: %q", kept)
		}
	})
}

// FuzzOrigin checks that an origin which is taken has a scheme, a host and nothing else, in one spelling.
func FuzzOrigin(f *testing.F) {
	for _, seed := range []string{"*", "https://*", "HTTP://*.Example.com:080", "https://a.example.com/", "https://a:65536", "https://a@b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		origin, ok := gateway.ParseOrigin(text)
		if !ok || origin == "*" {
			return
		}
		again, _ := gateway.ParseOrigin(origin)
		if u, err := url.Parse(origin); err != nil || u.Scheme+"://"+u.Host != origin || again != origin {
			t.Errorf("%q is read as %q, and that as %q (%v)", text, origin, again, err)
		}
	})
}
