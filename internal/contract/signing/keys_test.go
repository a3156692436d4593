package signing

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/test/must"
)

func TestReplicasOneRotationApartPublishEachOthersKey(t *testing.T) {
	publishes := func(k, other Keys) bool {
		return slices.ContainsFunc(k.Public(), func(key jose.JSONWebKey) bool { return key.KeyID == other.Current.KeyID })
	}
	first := must.Get(New())
	second := must.Get(first.Rotate())
	third := must.Get(second.Rotate())
	if !publishes(first, second) || !publishes(second, first) || first.Current.KeyID == second.Current.KeyID || publishes(third, first) {
		t.Errorf("the sets are %s", must.Get(JWKS(first, second, third)))
	}
	if text := string(must.Get(JWKS(third))); strings.Contains(text, `"d"`) {
		t.Error("a private key is published")
	}
}

func FuzzRead(f *testing.F) {
	var secret corev1.Secret
	must.Succeed(f, must.Get(must.Get(New()).Rotate()).WriteTo(&secret))
	for _, seed := range []string{string(secret.Data[secretKey]), "", "null", `{"current":{"kty":"oct","k":"YQ"}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, err := Read(&corev1.Secret{Data: map[string][]byte{secretKey: data}})
		if err != nil {
			return
		}
		if text := string(must.Get(JWKS(must.Get(keys.Rotate()), keys))); strings.Contains(text, `"d":`) {
			t.Error("a private key is published")
		}
	})
}
