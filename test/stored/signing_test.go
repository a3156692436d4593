package stored

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/signing"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/must"
)

func TestSigningKeysOpen(t *testing.T) {
	e, secret := Read[towlinev1.Exposure](t, "4/exposure-signing-site"), Read[corev1.Secret](t, "4/signing-keys")
	keys := must.Get(signing.Read(secret))
	same(t, "the keys", keys.Previous.KeyID+keys.Current.KeyID+keys.Next.KeyID, "abc")
	same(t, "the Secret's name", render.SigningKeys(e).Name, secret.Name)
	same(t, "its hash", signing.Hash(secret), e.Status.SigningKeys.Hash)
}
