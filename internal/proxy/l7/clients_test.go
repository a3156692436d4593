package l7

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/test/must"
)

func pemOf(c tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]}))
}

// mutual is a site whose host secure.test has a rule for clients, and whose backend tells what it learns of them.
type mutual struct {
	site    *Site
	address string
	rules   []towlinev1.Rule
}

func startMutual(t *testing.T, clients *towlinev1.ClientValidation) *mutual {
	m := &mutual{rules: []towlinev1.Rule{{Targets: only(at(startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		_, escaped, _ := strings.Cut(r.Header.Get(clientCertificateHeader), `;Cert="`)
		_, _ = io.WriteString(w, must.Get(url.PathUnescape(strings.TrimSuffix(escaped, `"`))))
	})))}}}
	m.site = startSite(t, startProxy(t, Options{}), m.spec(clients))
	m.address = open(t, m.site, Arrival{TLS: true})
	return m
}

func (m *mutual) spec(clients *towlinev1.ClientValidation) towlinev1.HTTP {
	return routing(towlinev1.Listener{Protocol: towlinev1.ListenHTTPS, Port: httpsPort, Rules: m.rules},
		towlinev1.Listener{Protocol: towlinev1.ListenHTTPS, Port: httpsPort, Host: "secure.test",
			Guard: towlinev1.Guard{Clients: clients}, Rules: m.rules})
}

// client presents a certificate, whichever authorities the server names.
func (m *mutual) client(t *testing.T, serverName string, certificate tls.Certificate) *http.Transport {
	transport := &http.Transport{TLSClientConfig: &tls.Config{
		ServerName: serverName, InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil },
	}}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// ask gives a status, or 0 for a failed handshake, and the certificate that the backend was told of.
func (m *mutual) ask(t *testing.T, transport *http.Transport) (int, string) {
	req := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+m.address, nil))
	req.Host, req.Header[clientCertificateHeader] = "secure.test", []string{`Hash=0;Cert="forged"`}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, ""
	}
	got := read(t, resp, nil)
	if got.status != http.StatusOK {
		got.body = ""
	}
	return got.status, got.body
}

func TestClientCertificates(t *testing.T) {
	trusted, other := selfSigned("a", &url.URL{Scheme: "spiffe", Host: "a"}), selfSigned("b", &url.URL{Scheme: "spiffe", Host: "b"})
	required := towlinev1.ClientValidation{Authorities: pemOf(trusted)}
	optional := towlinev1.ClientValidation{Authorities: pemOf(trusted), Optional: true}
	for name, tc := range map[string]struct {
		clients     towlinev1.ClientValidation
		serverName  string
		certificate tls.Certificate
		status      int
		stated      string
	}{
		"a trusted one":                 {required, "secure.test", trusted, 200, pemOf(trusted)},
		"another":                       {required, "secure.test", other, 0, ""},
		"none":                          {required, "secure.test", tls.Certificate{}, 0, ""},
		"another listener's connection": {required, "open.test", trusted, 421, ""},
		"no server name":                {required, "", tls.Certificate{}, 421, ""},
		"an optional one":               {optional, "secure.test", trusted, 200, pemOf(trusted)},
		"another, if optional":          {optional, "secure.test", other, 200, ""},
		"none, if optional":             {optional, "secure.test", tls.Certificate{}, 200, ""},
	} {
		m := startMutual(t, &tc.clients)
		if status, stated := m.ask(t, m.client(t, tc.serverName, tc.certificate)); status != tc.status || stated != tc.stated {
			t.Errorf("%s: got %d and %q, want %d and %q", name, status, stated, tc.status, tc.stated)
		}
	}
}

func TestARouteMatchesOnlyAVerifiedCertificate(t *testing.T) {
	trusted, other := selfSigned("a", &url.URL{Scheme: "spiffe", Host: "a"}), selfSigned("b", &url.URL{Scheme: "spiffe", Host: "b"})
	clients := &towlinev1.ClientValidation{Authorities: pemOf(trusted), Optional: true}
	m := startMutual(t, clients)
	m.rules[0].Match.Headers = []towlinev1.ValueMatch{{Name: "x-forwarded-client-cert", Value: "Hash=.*", Regexp: true}}
	must.Succeed(t, m.site.Update(m.spec(clients)))
	for want, certificate := range map[int]tls.Certificate{http.StatusOK: trusted, http.StatusNotFound: other} {
		if status, _ := m.ask(t, m.client(t, "secure.test", certificate)); status != want {
			t.Errorf("got %d, want %d", status, want)
		}
	}
}

func TestAnEditReachesOpenConnectionsAndResumedSessions(t *testing.T) {
	own, other := selfSigned("a", &url.URL{Scheme: "spiffe", Host: "a"}), selfSigned("b", &url.URL{Scheme: "spiffe", Host: "b"})
	trusting := func(bundle string) *towlinev1.ClientValidation {
		return &towlinev1.ClientValidation{Authorities: bundle}
	}
	for name, tc := range map[string]struct {
		before, after *towlinev1.ClientValidation
		open, next    int
	}{
		"a new rule":             {nil, trusting(pemOf(own)), 403, 200},
		"a further authority":    {trusting(pemOf(own)), trusting(pemOf(own) + pemOf(other)), 200, 200},
		"another authority":      {trusting(pemOf(own)), trusting(pemOf(other)), 403, 0},
		"an unreadable one":      {trusting(pemOf(own)), trusting("junk"), 403, 0},
		"the same, but optional": {nil, &towlinev1.ClientValidation{Optional: true}, 403, 0},
	} {
		m := startMutual(t, tc.before)
		c := m.client(t, "secure.test", own)
		if status, _ := m.ask(t, c); status != http.StatusOK {
			t.Fatalf("%s: at first the answer is %d", name, status)
		}
		if err := m.site.Update(m.spec(tc.after)); err != nil && !strings.Contains(err.Error(), "not PEM") {
			t.Fatal(err)
		}
		open, _ := m.ask(t, c)
		if next, _ := m.ask(t, c); open != tc.open || next != tc.next {
			t.Errorf("%s: the answers are %d and %d, want %d and %d", name, open, next, tc.open, tc.next)
		}
	}
}

func TestABackendIsShownTheSitesCertificate(t *testing.T) {
	own := selfSigned("gateway", &url.URL{Scheme: "spiffe", Host: "gateway"})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.TLS.PeerCertificates[0].DNSNames[0])
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	server.TLS.ClientCAs.AppendCertsFromPEM([]byte(pemOf(own)))
	server.StartTLS()
	defer server.Close()
	rule := func(path string, secret *towlinev1.SecretRef) towlinev1.Rule {
		backend := at(server.Listener.Addr().String())
		backend.TLS = &towlinev1.BackendTLS{ServerName: "example.com", Authorities: pemOf(server.TLS.Certificates[0]), Certificate: secret}
		return towlinev1.Rule{Match: prefix(path), Targets: only(backend)}
	}
	site := startProxy(t, Options{}).NewSite("web", getCertificate)
	site.PresentToBackends(func(ref towlinev1.SecretRef) (*tls.Certificate, error) {
		if ref.Name != "held" {
			return nil, errors.New("no copy")
		}
		return &own, nil
	})
	must.Succeed(t, site.Update(serving(
		rule("/held", &towlinev1.SecretRef{Name: "held"}), rule("/missing", &towlinev1.SecretRef{Name: "missing"}), rule("/none", nil))))
	c := https1.connect(t, site, Arrival{})
	c.expect(t, "/held", "gateway")
	for _, path := range []string{"/missing", "/none"} {
		if got := c.send(t, http.MethodGet, path, nil); got.status != http.StatusBadGateway {
			t.Errorf("%s gives %d %q", path, got.status, got.body)
		}
	}
}
