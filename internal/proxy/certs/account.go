package certs

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

// register gives the account to order with. It asks the authority only once.
func (a *authority) register(ctx context.Context) (acme.Account, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.account.Location != "" {
		return a.account, nil
	}
	if a.refused != nil && time.Now().Before(a.refused.until) {
		return acme.Account{}, a.refused
	}
	account, err := attempt(ctx, orderTimeout, a.findAccount)
	if err != nil {
		a.refused, _ = errors.AsType[*rateLimit](err)
		return acme.Account{}, fmt.Errorf("registering with %s: %w", a.client.Directory, err)
	}
	a.account = account
	return account, nil
}

// findAccount takes the first there is of: the account that groups share, one that this
// replica already has, and the install's. Only without any does the replica make its own,
// as authorities allow an address few new accounts.
func (a *authority) findAccount(ctx context.Context) (acme.Account, error) {
	open := func(key crypto.Signer) (acme.Account, error) {
		return a.client.NewAccount(ctx, acme.Account{PrivateKey: key, TermsOfServiceAgreed: true})
	}
	state, err := a.store.get(ctx, a.stateSecret)
	if err != nil {
		return acme.Account{}, err
	}
	if shared := wire.ParseAccountKey(state.Data[wire.KeySharedACMEAccount]); shared != nil && a.settings.sharedAccount != "" {
		return open(shared)
	}
	own, install := wire.ParseAccountKey(state.Data[wire.KeyACMEAccount]), operatorsKey(a.settings.installAccount)
	switch {
	case own != nil && install != nil:
		account, err := a.client.GetAccount(ctx, acme.Account{PrivateKey: own})
		if !lacksAccount(err) {
			return account, err
		}
		return open(install)
	case install != nil:
		return open(install)
	case own == nil:
		if own, err = a.store.newAccountKey(ctx, a.stateSecret); err != nil {
			return acme.Account{}, err
		}
	}
	return open(own)
}

func lacksAccount(err error) bool {
	problem, _ := errors.AsType[acme.Problem](err)
	return problem.Type == acme.ProblemTypeAccountDoesNotExist
}
