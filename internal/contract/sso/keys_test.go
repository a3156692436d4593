package sso

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/test/must"
)

func TestAKeyIsPublishedBeforeAndAfterItSigns(t *testing.T) {
	now := time.Now()
	keys, err := NewKeys(now)
	must.Succeed(t, err)
	secret, published, lastSigned := keys.ClientSecret("uid"), map[string]time.Time{}, map[string]time.Time{}
	first := keys.Current(now).ID()
	for hour := range 70 * 24 {
		now = now.Add(time.Hour)
		// The operator is away when the first key falls due.
		if hour < 20*24 || hour > 35*24 {
			must.Succeed(t, keys.Rotate(now))
		}
		listed := map[string]bool{}
		for _, key := range keys.Signing {
			if listed[key.ID()] = true; published[key.ID()].IsZero() {
				published[key.ID()] = now
			}
		}
		signing := keys.Current(now).ID()
		if lastSigned[signing] = now; signing != first && now.Sub(published[signing]) < overlap {
			t.Fatalf("at hour %d, a key signs that is barely published", hour)
		}
		for id, at := range lastSigned {
			if now.Sub(at) <= TokenLifetime && !listed[id] {
				t.Fatalf("at hour %d, a key is gone whose tokens are valid", hour)
			}
		}
	}
	keys, err = ReadKeys(&corev1.Secret{Data: keys.Data()})
	must.Succeed(t, err)
	if len(lastSigned) != 3 || len(keys.Signing) != 1 || keys.ClientSecret("uid") != secret || keys.ClientSecret("other") == secret {
		t.Errorf("%d keys have signed, %d are kept, and the secret is the same: %t",
			len(lastSigned), len(keys.Signing), keys.ClientSecret("uid") == secret)
	}
}

func FuzzReadKeys(f *testing.F) {
	keys, err := NewKeys(time.Now())
	must.Succeed(f, err)
	f.Add(keys.Data()[keysKey])
	f.Add([]byte(`{"seed": "", "signing": [{}]}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		keys, err := ReadKeys(&corev1.Secret{Data: map[string][]byte{keysKey: content}})
		if err != nil {
			return
		}
		again, err := ReadKeys(&corev1.Secret{Data: keys.Data()})
		if now := time.Now(); err != nil || again.Current(now).ID() != keys.Current(now).ID() {
			t.Errorf("the keys do not survive being written: %v", err)
		}
	})
}
