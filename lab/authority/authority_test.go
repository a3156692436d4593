package authority_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"

	"github.com/towline-k8s/towline/lab/authority"
	"github.com/towline-k8s/towline/test/must"
)

const name = "web.lab.ts.net"

// customer is an ACME client of a fresh authority.
type customer struct {
	t       *testing.T
	server  *authority.Server
	client  acmez.Client
	account acme.Account
	// publish puts a challenge into DNS.
	publish    func(name, value string)
	transport  *http.Transport
	retryAfter string
}

func (c *customer) Present(_ context.Context, challenge acme.Challenge) error {
	c.publish(challenge.DNS01TXTRecordName(), challenge.DNS01KeyAuthorization())
	return nil
}

func (c *customer) CleanUp(context.Context, acme.Challenge) error { return nil }

func (c *customer) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := c.transport.RoundTrip(r)
	if err == nil {
		c.retryAfter = reply.Header.Get("Retry-After")
	}
	return reply, err
}

func pool(certs []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certs)
	return pool
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.Succeed(t, err)
	return key
}

func newCustomer(t *testing.T) *customer { return newLimitedCustomer(t, nil) }

func newLimitedCustomer(t *testing.T, limits *authority.Limits) *customer {
	server, err := authority.Start(authority.Options{Limits: limits})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, server.Close()) })
	c := &customer{t: t, server: server, publish: server.SetTXT}
	c.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool(server.ListenerPEM())}}
	c.client = acmez.Client{
		Client: &acme.Client{Directory: server.DirectoryURL(),
			HTTPClient: &http.Client{Transport: c}, PollInterval: 10 * time.Millisecond},
		ChallengeSolvers: map[string]acmez.Solver{acme.ChallengeTypeDNS01: c},
	}
	c.account, err = c.client.NewAccount(t.Context(), acme.Account{TermsOfServiceAgreed: true, PrivateKey: newKey(t)})
	must.Succeed(t, err)
	return c
}

// order gets a certificate and verifies it against the authority's root.
func (c *customer) order(name string) (*x509.Certificate, error) {
	chains, err := c.client.ObtainCertificateForSANs(c.t.Context(), c.account, newKey(c.t), []string{name})
	if err != nil {
		return nil, err
	}
	block, rest := pem.Decode(chains[0].ChainPEM)
	leaf, err := x509.ParseCertificate(block.Bytes)
	must.Succeed(c.t, err)
	_, err = leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: pool(c.server.RootPEM()), Intermediates: pool(rest)})
	return leaf, err
}

func TestChallengeIsChecked(t *testing.T) {
	t.Parallel()
	c := newCustomer(t)
	c.publish = func(name, _ string) { c.server.SetTXT(name, "wrong") }
	if _, err := c.order(name); err == nil {
		t.Error("a wrong record passed the challenge")
	}
}

func TestLifetimeByName(t *testing.T) {
	t.Parallel()
	c := newCustomer(t)
	c.server.SetLifetime(name, time.Minute)
	for name, want := range map[string]time.Duration{name: time.Minute, "other.lab.ts.net": authority.DefaultLifetime} {
		cert, err := c.order(name)
		must.Succeed(t, err)
		if got := cert.NotAfter.Sub(cert.NotBefore); (got - want).Abs() > 5*time.Second {
			t.Errorf("%s lives %s, want %s", name, got, want)
		}
	}
}

func TestRenewNowAffectsOnlyExistingCertificates(t *testing.T) {
	t.Parallel()
	c := newCustomer(t)
	old, err := c.order(name)
	must.Succeed(t, err)
	other, err := c.order("other.lab.ts.net")
	must.Succeed(t, err)
	c.server.RenewNow(name)
	renewed, err := c.order(name)
	must.Succeed(t, err)
	for cert, want := range map[*x509.Certificate]bool{old: true, other: false, renewed: false} {
		info, err := c.client.GetRenewalInfo(t.Context(), cert)
		must.Succeed(t, err)
		if due := info.SuggestedWindow.Start.Before(time.Now()); due != want {
			t.Errorf("%v: due = %t, want %t", cert.DNSNames, due, want)
		}
	}
}

func TestRefusal(t *testing.T) {
	t.Parallel()
	c := newCustomer(t)
	c.server.Refuse(authority.Refusal{Name: name, Status: http.StatusTooManyRequests, RetryAfter: time.Minute, Times: 1})
	_, err := c.order("other.lab.ts.net")
	must.Succeed(t, err)

	_, err = c.order(name)
	if problem, _ := errors.AsType[acme.Problem](err); problem.Type != acme.ProblemTypeRateLimited || c.retryAfter != "60" {
		t.Errorf("got %v with Retry-After %q", err, c.retryAfter)
	}
	_, err = c.order(name)
	must.Succeed(t, err)
	if orders := c.server.Orders(name); len(orders) != 2 || orders[0].Status != 429 || orders[1].Status != 201 {
		t.Errorf("orders = %+v", orders)
	}
}

func TestLimits(t *testing.T) {
	twice := authority.Limit{Burst: 2, Refill: time.Hour}
	order := func(name string) func(*customer, int) error {
		return func(c *customer, i int) error {
			_, err := c.order(strings.ReplaceAll(name, "#", strconv.Itoa(i)))
			return err
		}
	}
	register := func(c *customer, _ int) error {
		_, err := c.client.NewAccount(c.t.Context(), acme.Account{TermsOfServiceAgreed: true, PrivateKey: newKey(c.t)})
		return err
	}
	// The customer has made one account and asked for one nonce.
	thrice := authority.Limit{Burst: 3, Refill: time.Hour}
	for what, tc := range map[string]struct {
		limits authority.Limits
		spend  func(*customer, int) error
		// spared is still allowed at the limit.
		spared func(*customer, int) error
	}{
		"new registrations": {authority.Limits{Accounts: thrice}, register, func(c *customer, _ int) error {
			_, err := c.client.NewAccount(c.t.Context(), acme.Account{TermsOfServiceAgreed: true, PrivateKey: c.account.PrivateKey})
			return err
		}},
		"new orders":                  {authority.Limits{Orders: twice}, order(name), register},
		"certificates already issued": {authority.Limits{NewNames: twice}, order("app#.lab.ts.net"), order("app0.lab.ts.net")},
		"certificates for exactly":    {authority.Limits{Duplicates: twice}, order(name), order("other.lab.ts.net")},
		"failed authorizations": {authority.Limits{FailedValidations: twice}, func(c *customer, _ int) error {
			c.publish = func(string, string) {}
			_, err := c.order(name)
			c.publish = c.server.SetTXT
			return err
		}, order("other.lab.ts.net")},
		"requests for nonces": {authority.Limits{NonceRequests: thrice}, func(c *customer, _ int) error {
			directory := must.Get(c.client.GetDirectory(c.t.Context()))
			return must.Get(c.RoundTrip(must.Get(http.NewRequestWithContext(c.t.Context(), http.MethodHead, directory.NewNonce, nil)))).Body.Close()
		}, order(name)},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			c := newLimitedCustomer(t, &tc.limits)
			for i := range 3 {
				err := tc.spend(c, i)
				if limited := c.server.Limited(); (len(limited) > 0) != (i == 2) || i == 2 && !strings.Contains(limited[0], what) {
					t.Fatalf("after request %d (%v), the limits met are %q", i+1, err, limited)
				}
			}
			if seconds, _ := strconv.Atoi(c.retryAfter); seconds < 1800 || seconds > 3600 {
				t.Errorf("Retry-After is %q, want most of an hour", c.retryAfter)
			}
			must.Succeed(t, tc.spared(c, 0))
		})
	}
}
