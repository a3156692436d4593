package fleet

import (
	"bytes"
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/upstream"
)

// certifyingPlane helps proxies to order certificates.
type certifyingPlane struct{ *memoryPlane }

func (certifyingPlane) Capabilities() tailnet.Capabilities {
	return tailnet.Capabilities{Certificates: true}
}

func TestAGroupUsesTheSharedAccountThatTheInstallHad(t *testing.T) {
	group := render.Parent{Type: names.ParentProxyGroup, Name: "edge", UID: "uid"}
	w := newWorld(t, render.Fleet{Parent: group, GroupType: tsv1.ProxyGroupTypeIngress})
	w.manager = New(w.manager.client, w.client, w.manager.Config, func(context.Context, string) (*tailnet.Tailnet, error) {
		return tailnet.New(certifyingPlane{w.plane}, w.loginServer, 0), nil
	}, noUpgrades{})
	_, inherited, _ := wire.NewKey()
	_, own, _ := wire.NewKey()
	const field = "_default.acme-account.key.pem"
	accounts := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: upstream.ACMEAccounts}}
	accounts.Data = map[string][]byte{field: inherited}
	w.must(w.client.Create(t.Context(), accounts))
	expect := func(when string, key []byte) {
		t.Helper()
		w.pass()
		state, config := &corev1.Secret{}, &corev1.Secret{}
		w.read("edge-0", state)
		w.read("edge-0-config", config)
		stored, _, _ := wire.ReadConfig(config)
		if !bytes.Equal(state.Data[wire.KeySharedACMEAccount], key) || (stored.Settings.SharedACMEAccount == "") != (key == nil) {
			t.Errorf("%s, the replica has another shared key; its settings are %+v", when, stored.Settings)
		}
	}
	expect("unasked", nil)
	w.store(map[string][]byte{wire.KeyACMEAccount: own})
	w.spec.ShareACMEAccount = true
	expect("when asked", inherited)

	w.edit(accounts.Name, accounts, func() { accounts.Data[field] = []byte("spoilt") })
	w.shows(reason.InvalidACMEAccount, field)
	expect("while the key is spoilt", inherited)

	// So a backup, which has the state Secrets, brings the account back.
	w.must(w.client.Delete(t.Context(), accounts))
	expect("after the Secret was lost", inherited)
	if w.read(accounts.Name, accounts); !bytes.Equal(accounts.Data[field], inherited) {
		t.Error("the Secret came back with another key")
	}

	w.spec.ShareACMEAccount = false
	expect("when no longer asked", nil)
	w.edit(accounts.Name, accounts, func() { accounts.Data = nil })
	w.spec.ShareACMEAccount = true
	expect("as the first to share", own)
}
