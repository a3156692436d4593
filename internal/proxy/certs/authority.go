package certs

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

const (
	orderTimeout = 5 * time.Minute
	userAgent    = "towline"
)

// authority is one ACME directory, and the account that this Pod uses there. The nil
// authority is the lack of one.
type authority struct {
	client      *acme.Client
	settings    acmeSettings
	setDNS      func(ctx context.Context, name, value string) error
	store       store
	stateSecret string

	mu      sync.Mutex
	account acme.Account
	// refused is a limit on registering, which holds for every site alike.
	refused *rateLimit
}

func newAuthority(settings wire.Settings, opts Options, store store) *authority {
	watcher := newLimitWatcher(*cmp.Or(opts.HTTPClient, http.DefaultClient), opts.Scale)
	client := &http.Client{Transport: &operatorSigner{next: watcher, store: store, stateSecret: opts.StateSecret}}
	return &authority{
		client:      &acme.Client{Directory: settings.ACMEDirectory, HTTPClient: client, UserAgent: userAgent, PollInterval: firstPoll},
		settings:    acmeSettingsOf(settings),
		setDNS:      opts.SetDNS,
		store:       store,
		stateSecret: opts.StateSecret,
	}
}

// acmeSettings are the wire.Settings that make one authority differ from another.
type acmeSettings struct {
	directory                     string
	staging                       bool
	installAccount, sharedAccount string
}

func acmeSettingsOf(s wire.Settings) acmeSettings {
	return acmeSettings{s.ACMEDirectory, s.ACMEStaging, s.InstallACMEAccount, s.SharedACMEAccount}
}

func (a *authority) is(settings wire.Settings) bool {
	return a != nil && a.settings == acmeSettingsOf(settings)
}

func (a *authority) usable() bool { return a != nil && a.client.Directory != "" }

// distrusts reports whether cert is from staging although staging is off.
func (a *authority) distrusts(cert *certificate) bool {
	return a.usable() && cert.staging && !a.settings.staging
}

// knows reports whether cert, which may be nil, can be from this authority.
func (a *authority) knows(cert *certificate) bool {
	return a.usable() && cert != nil && cert.staging == a.settings.staging
}
