package certs

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/test/stored"
)

// frozenSecret is a Secret that must not be written.
type frozenSecret struct {
	Secrets
	secret *corev1.Secret
}

func (f frozenSecret) Get(context.Context, string, metav1.GetOptions) (*corev1.Secret, error) {
	return f.secret, nil
}

func TestStoredCertificatesOpen(t *testing.T) {
	const fqdn = "shop.example.ts.net"
	limit := storedLimit{Directory: "https://acme.example/directory", Name: fqdn, Until: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)}
	for name, tt := range map[string]struct {
		at      place
		staging bool
		limit   storedLimit
	}{
		"1/certificate":      {at: tlsSecret(fqdn), staging: true},
		"1/certificate-copy": {at: tlsSecret("copy")},
		"1/state":            {at: inState("ts-shop-0", fqdn), limit: limit},
	} {
		got, err := store{frozenSecret{secret: stored.Read[corev1.Secret](t, name)}}.read(t.Context(), tt.at)
		if err != nil || got.fault != nil || !got.cert.covers(fqdn) || got.cert.staging != tt.staging || got.limit != tt.limit {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if wire.ParseAccountKey(stored.Read[corev1.Secret](t, "1/state").Data[wire.KeyACMEAccount]) == nil {
		t.Error("the account's key cannot be read")
	}
}
