package streams

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/test/must"
)

// newClient gives a certificate, and the rule that trusts it alone.
func newClient() (*tls.Certificate, *towlinev1.ClientValidation) {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der := must.Get(x509.CreateCertificate(rand.Reader, template, template, public, key))
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
		&towlinev1.ClientValidation{Authorities: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))}
}

func TestATLSListenerRelaysOnlyClientsThatItTrusts(t *testing.T) {
	trusted, rule := newClient()
	other, otherRule := newClient()
	l := towlinev1.Listener{Protocol: towlinev1.ListenTLS, Port: 443, Guard: towlinev1.Guard{Clients: rule},
		Rules: []towlinev1.Rule{{Targets: to(accept(t, func(conn net.Conn) {
			_, _ = io.WriteString(conn, "!")
			greet(conn, "")
		}))}}}
	s := start(t, l)
	connect := func(certificate *tls.Certificate) (net.Conn, error) {
		raw := must.Get(net.Dial("tcp", accept(t, s.TCP(caller, netip.AddrPortFrom(caller.Addr(), 443)))))
		t.Cleanup(func() { _ = raw.Close() })
		_ = raw.SetDeadline(time.Now().Add(patience))
		conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }})
		_, err := conn.Read(make([]byte, 1))
		return conn, err
	}
	for name, certificate := range map[string]*tls.Certificate{"no": {}, "another": other} {
		if _, err := connect(certificate); err == nil {
			t.Errorf("a client with %s certificate is relayed", name)
		}
	}
	conn, err := connect(trusted)
	must.Succeed(t, err)
	l.Clients = otherRule
	must.Succeed(t, s.Update([]towlinev1.Listener{l}))
	if _, err := conn.Read(make([]byte, 1)); os.IsTimeout(err) {
		t.Error("the connection outlasts its authority")
	}
}
