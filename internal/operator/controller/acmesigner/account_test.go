package acmesigner

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/go-jose/go-jose/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/test/must"
)

func TestSignsOnlyForTheProxysOwnName(t *testing.T) {
	const own, other, refused = "web.lab.ts.net", "bank.lab.ts.net", "refused"
	id := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: names.IDSecret}}
	id.Data = map[string][]byte{wire.KeyInstallID: {'a'}}
	cluster := fake.NewClientBuilder().WithObjects(id).Build()
	account := must.Get(LoadAccount(t.Context(), cluster, "ts"))
	if again := must.Get(LoadAccount(t.Context(), cluster, "ts")); again.PublicKey != account.PublicKey {
		t.Error("a restart made another account")
	}
	csr := func(template x509.CertificateRequest) string {
		der := must.Get(x509.CreateCertificateRequest(rand.Reader, &template, account.key))
		return fmt.Sprintf(`{"csr":%q}`, base64.RawURLEncoding.EncodeToString(der))
	}
	identifier := func(name string) string { return `{"type":"dns","value":"` + name + `"}` }
	order, finalize := `{"identifiers":[`+identifier(own)+`],"replaces":"a.b"}`, csr(x509.CertificateRequest{DNSNames: []string{own}})
	for name, tc := range map[string]struct{ asked, signed string }{
		"a read":        {"null", ""},
		"a challenge":   {"{}", "{}"},
		"an order":      {order, order},
		"its request":   {finalize, finalize},
		"revocation":    {`{"certificate":"MII","reason":1}`, "{}"},
		"deactivation":  {`{"status":"deactivated"}`, "{}"},
		"a new key":     {`{"protected":"e30","payload":"e30","signature":"AA"}`, "{}"},
		"a hidden name": {`{"identifiers":[` + identifier(other) + `],"IDENTIFIERS":[` + identifier(own) + `],"replaces":"a.b"}`, order},

		"another's order":   {`{"identifiers":[` + identifier(other) + `]}`, refused},
		"two names":         {`{"identifiers":[` + identifier(own) + "," + identifier(other) + `]}`, refused},
		"another type":      {`{"identifiers":[{"type":"ip","value":"` + own + `"}]}`, refused},
		"another's request": {csr(x509.CertificateRequest{DNSNames: []string{other}}), refused},
		"a second name":     {csr(x509.CertificateRequest{DNSNames: []string{own, other}}), refused},
		"a common name":     {csr(x509.CertificateRequest{DNSNames: []string{own}, Subject: pkix.Name{CommonName: other}}), refused},
		"an address":        {csr(x509.CertificateRequest{DNSNames: []string{own}, IPAddresses: []net.IP{{192, 0, 2, 1}}}), refused},
		"no request":        {`{"csr":"AAAA"}`, refused},
	} {
		request, _ := wire.ReadACMERequest(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			wire.AnnotationACMERequest: `{"url":"https://ca.example/x","nonce":"n","kid":"https://ca.example/1","payload":` + tc.asked + `}`,
		}}})
		jws, err := account.sign(request, func(fqdn string) error {
			if fqdn != own {
				return errors.New("not its name")
			}
			return nil
		})
		got := refused
		if err == nil {
			got = string(must.Get(must.Get(jose.ParseSignedJSON(jws, []jose.SignatureAlgorithm{jose.ES256})).Verify(account.key.Public())))
		}
		if got != tc.signed {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, tc.signed)
		}
	}
}
