package certs

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/wait"
)

// An authority that names no wait of its own is polled at growing intervals.
const (
	firstPoll   = 100 * time.Millisecond
	slowestPoll = 2 * time.Second
)

// issued is a new certificate.
type issued struct {
	cert *certificate
	pair keyPair
	// slot is where it belongs.
	slot *slot
}

// openOrder is an order that has been placed. It outlasts an outage, so that the next
// attempt spends no further order, and finds a certificate that was issued meanwhile.
// The zero value is none.
type openOrder struct {
	acme.Order
	key    *ecdsa.PrivateKey
	keyPEM []byte
	// published is the TXT record that the control plane has taken.
	published string
}

// order gets a certificate for a name, in place of old, which may be nil. It goes on with open, or fills that in.
func (a *authority) order(ctx context.Context, fqdn string, old *certificate, open *openOrder) (*issued, error) {
	account, err := a.register(ctx)
	if err != nil {
		return nil, err
	}
	fresh, err := attempt(ctx, orderTimeout, func(ctx context.Context) (*issued, error) {
		if err := a.open(ctx, account, fqdn, old, open); err != nil {
			return nil, err
		}
		if err := a.complete(ctx, account, fqdn, open); err != nil {
			return nil, err
		}
		return a.download(ctx, account, fqdn, open)
	})
	if setbackOf(err) != outage {
		*open = openOrder{}
	}
	if lacksAccount(err) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.account = acme.Account{}
	}
	return fresh, err
}

// open brings an open order up to date, or places one.
func (a *authority) open(ctx context.Context, account acme.Account, fqdn string, old *certificate, open *openOrder) error {
	if open.Location != "" && time.Now().Before(open.Expires) {
		return a.refresh(ctx, account, open)
	}
	key, keyPEM, err := wire.NewKey()
	if err != nil {
		return err
	}
	placed, err := a.place(ctx, account, fqdn, old)
	if err != nil {
		return fmt.Errorf("placing the order: %w", err)
	}
	*open = openOrder{Order: placed, key: key, keyPEM: keyPEM}
	return nil
}

func (a *authority) refresh(ctx context.Context, account acme.Account, open *openOrder) (err error) {
	if open.Order, err = a.client.GetOrder(ctx, account, open.Order); err != nil {
		return fmt.Errorf("fetching the order: %w", err)
	}
	return nil
}

// place makes a new order. Naming the certificate that it replaces exempts it
// from rate limits, but only the account that ordered that one may do so, and
// only once; so an order that is refused is tried again without.
func (a *authority) place(ctx context.Context, account acme.Account, fqdn string, old *certificate) (acme.Order, error) {
	order := acme.Order{Identifiers: []acme.Identifier{{Type: "dns", Value: fqdn}}}
	if a.knows(old) && old.covers(fqdn) {
		if id, err := acme.ARIUniqueIdentifier(old.Leaf); err == nil {
			replacement := order
			replacement.Replaces = id
			placed, err := a.client.NewOrder(ctx, account, replacement)
			if !errors.As(err, new(acme.Problem)) || ctx.Err() != nil {
				return placed, err
			}
		}
	}
	return a.client.NewOrder(ctx, account, order)
}

// complete takes an order from whatever state it is in until its certificate is issued.
func (a *authority) complete(ctx context.Context, account acme.Account, fqdn string, open *openOrder) error {
	switch open.Status {
	case acme.StatusPending:
		for _, url := range open.Authorizations {
			if err := a.authorize(ctx, account, url, open); err != nil {
				return err
			}
		}
		fallthrough
	case acme.StatusReady:
		return a.finalize(ctx, account, fqdn, open)
	}
	err := pollWhile(ctx, func() bool { return open.Status == acme.StatusProcessing }, func() error { return a.refresh(ctx, account, open) })
	if err == nil && open.Status != acme.StatusValid {
		return ended("the order", open.Status, open.Error)
	}
	return err
}

// authorize proves control of a name with a TXT record.
func (a *authority) authorize(ctx context.Context, account acme.Account, url string, open *openOrder) error {
	var authz acme.Authorization
	var challenge acme.Challenge
	fetch := func() (err error) {
		if authz, err = a.client.GetAuthorization(ctx, account, url); err != nil {
			return fmt.Errorf("fetching the challenge: %w", err)
		}
		if i := slices.IndexFunc(authz.Challenges, func(c acme.Challenge) bool { return c.Type == acme.ChallengeTypeDNS01 }); i >= 0 {
			challenge = authz.Challenges[i]
		} else if authz.Status == acme.StatusPending {
			return setbackError{refusal, errors.New("the authority offers no DNS-01 challenge")}
		}
		return nil
	}
	err := fetch()
	if err == nil && authz.Status == acme.StatusPending && challenge.Status == acme.StatusPending {
		err = a.answer(ctx, account, challenge, open)
	}
	if err == nil {
		err = pollWhile(ctx, func() bool { return authz.Status == acme.StatusPending }, fetch)
	}
	if err == nil && authz.Status != acme.StatusValid {
		return ended("the DNS challenge", authz.Status, challenge.Error)
	}
	return err
}

// answer publishes a challenge's record, once, and asks the authority to look for it.
func (a *authority) answer(ctx context.Context, account acme.Account, challenge acme.Challenge, open *openOrder) error {
	if record := challenge.DNS01KeyAuthorization(); record != open.published {
		if err := a.setDNS(ctx, challenge.DNS01TXTRecordName(), record); err != nil {
			return fmt.Errorf("asking the control plane to publish the DNS challenge: %w", err)
		}
		open.published = record
	}
	if _, err := a.client.InitiateChallenge(ctx, account, challenge); err != nil {
		return fmt.Errorf("answering the DNS challenge: %w", err)
	}
	return nil
}

func (a *authority) finalize(ctx context.Context, account acme.Account, fqdn string, open *openOrder) error {
	// No common name: it could hold only 64 bytes.
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{fqdn}}, open.key)
	if err != nil {
		return fmt.Errorf("making the signing request: %w", err)
	}
	if open.Order, err = a.client.FinalizeOrder(ctx, account, open.Order, csr); err != nil {
		return fmt.Errorf("finalizing the order: %w", err)
	}
	return nil
}

func (a *authority) download(ctx context.Context, account acme.Account, fqdn string, open *openOrder) (*issued, error) {
	// The first chain is the authority's choice, and all that is needed.
	chains, err := a.client.GetCertificateChain(downloading(ctx), account, open.Certificate)
	if len(chains) == 0 {
		return nil, fmt.Errorf("downloading the certificate: %w", err)
	}
	fresh := &issued{pair: keyPair{chain: chains[0].ChainPEM, key: open.keyPEM}}
	// A certificate that the next step would reject must count as a failure,
	// or orders would follow each other without pause.
	switch fresh.cert, err = fresh.pair.parse(); {
	case err != nil:
		err = fmt.Errorf("reading the issued certificate: %w", err)
	case !fresh.cert.covers(fqdn) || !fresh.cert.valid(time.Now()):
		err = errors.New("the issued certificate is for another name, or has expired by this node's clock")
	case a.distrusts(fresh.cert):
		err = fmt.Errorf("%s issues staging certificates, although staging is off", a.client.Directory)
	default:
		fresh.cert.staging = a.settings.staging
		return fresh, nil
	}
	return nil, setbackError{waste, err}
}

// ended is the error for an order or a challenge that cannot go on. cause may be nil.
func ended(what, status string, cause *acme.Problem) error {
	if cause == nil {
		return setbackError{refusal, fmt.Errorf("%s is %s", what, status)}
	}
	return setbackError{refusal, fmt.Errorf("%s is %s: %w", what, status, *cause)}
}

func pollWhile(ctx context.Context, unfinished func() bool, fetch func() error) error {
	for pause := firstPoll; unfinished(); pause = min(2*pause, slowestPoll) {
		if err := wait.Sleep(ctx, pause); err != nil {
			return err
		}
		if err := fetch(); err != nil {
			return err
		}
	}
	return nil
}
