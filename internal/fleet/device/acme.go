package device

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/upstream"
)

// ErrUnrecorded says that a fleet's ledger does not have the device in its state Secret, or not yet.
var ErrUnrecorded = errors.New("the device is not in its fleet's ledger")

// ConfirmName returns an error unless the control plane gives a name to
// the device of a fleet's first replica, whose state Secret this is.
func (m *Manager) ConfirmName(ctx context.Context, stateSecret *corev1.Secret, fqdn string) error {
	fleet := m.reader.Of(stateSecret)
	ledger, err := m.reader.Ledger(ctx, fleet)
	if err != nil {
		return err
	}
	record := ledger.Devices[0]
	// A proxy can write its Secret's labels, but not its name.
	if stateSecret.Name != names.Replica(fleet, 0) || record.ID == "" || record.ID != wire.NodeID(stateSecret) {
		return ErrUnrecorded
	}
	net, err := m.tailnets(ctx, ledger.Tailnet)
	if err != nil {
		return err
	}
	device, err := m.lookUp(ctx, net, record.ID)
	called := func() string { return device.Name + "." + device.Domain }
	if err == nil && called() != fqdn { // The listing may lag behind a rename.
		err = m.pacer.Do("device/"+net.LoginServer+"/"+record.ID, func() (err error) {
			device, err = net.FreshDevice(ctx, record.ID)
			return err
		})
	}
	// Without a machine key, the ledger has only the proxy's word for its device.
	if err == nil && (called() != fqdn || device.MachineKey == "" || !holdsKeyOf(stateSecret, device)) {
		return fmt.Errorf("the control plane does not call the proxy's device %.300q", fqdn)
	}
	return err
}

// configureAccounts tells a replica of the ACME accounts that it can use besides one of its own.
func (f *Fleet) configureAccounts(settings *wire.Settings, s stored) {
	if key := s.state.Data[wire.KeySharedACMEAccount]; len(key) > 0 && f.spec.ShareACMEAccount {
		settings.SharedACMEAccount = names.Hash(12, string(key))
	}
	if f.spec.Private() && !settings.NoACME {
		settings.InstallACMEAccount = f.ACMEAccount
	}
}

// shareAccount keeps a copy of the key that groups share in a replica's state Secret, while its group asks for that.
func (f *Fleet) shareAccount(ctx context.Context, state *corev1.Secret) (problem *towlinev1.Problem, err error) {
	var key []byte
	if f.spec.ShareACMEAccount && f.net.Capabilities().Certificates {
		if key, err = f.sharedAccountKey(ctx, state); err != nil {
			return nil, err
		}
		if wire.ParseAccountKey(key) == nil {
			return &towlinev1.Problem{Reason: reason.InvalidACMEAccount, Severity: towlinev1.Notice, Message: fmt.Sprintf(
				"the key %s of Secret %s is not an EC private key in PEM, so the replicas keep the accounts that they have: restore it, or remove it",
				upstream.ACMEAccountKey(f.spec.Tailnet), upstream.ACMEAccounts)}, nil
		}
	}
	if string(key) == string(state.Data[wire.KeySharedACMEAccount]) {
		return nil, nil
	}
	// As in writeConfig, no lock is taken: only the operator writes this key.
	patch := client.MergeFrom(state.DeepCopy())
	if key == nil {
		delete(state.Data, wire.KeySharedACMEAccount)
	} else {
		setData(state, wire.KeySharedACMEAccount, key)
	}
	return nil, f.client.Patch(ctx, state, patch)
}

// sharedAccountKey gives the tailnet's key in the Secret of shared accounts. A missing one
// is taken from the replica if that has any, so that its renewals stay exempt from limits.
func (f *Fleet) sharedAccountKey(ctx context.Context, state *corev1.Secret) ([]byte, error) {
	field := upstream.ACMEAccountKey(f.spec.Tailnet)
	accounts := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: f.Namespace, Name: upstream.ACMEAccounts, Labels: map[string]string{names.LabelManaged: "true"},
	}}
	missing := f.client.Get(ctx, client.ObjectKeyFromObject(accounts), accounts)
	if key := accounts.Data[field]; len(key) > 0 || client.IgnoreNotFound(missing) != nil {
		return key, missing
	}
	_, key, err := wire.NewKey()
	if err != nil {
		return nil, err
	}
	for _, held := range []string{wire.KeyACMEAccount, wire.KeySharedACMEAccount} {
		if wire.ParseAccountKey(state.Data[held]) != nil {
			key = state.Data[held]
		}
	}
	if missing == nil {
		return key, kube.Update(ctx, f.client, accounts, func() { setData(accounts, field, key) })
	}
	setData(accounts, field, key)
	return key, f.client.Create(ctx, accounts)
}

func setData(secret *corev1.Secret, key string, value []byte) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[key] = value
}
