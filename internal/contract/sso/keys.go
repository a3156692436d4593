// Package sso is what the operator and the proxies of single sign-on share: the issuer's keys,
// which the operator makes and rotates, and the names of the objects that hold its state.
package sso

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// Name is that of the Secret with the keys, and of the ConfigMap with the codes that were redeemed.
	// No fleet's name has a dot.
	Name = "towline.sso"
	// Capability is the app capability that grants groups and claims.
	Capability = "towline.dev/cap/sso"
	// TokenLifetime is how long ID tokens and access tokens last.
	TokenLifetime = time.Hour

	keysKey  = "keys.json"
	seedSize = 32
	keyBits  = 2048
	// keyLifetime is how long a key signs.
	keyLifetime = 30 * 24 * time.Hour
	// overlap is how long a key is published before it signs, for clients that cache keys, and after.
	overlap = 24 * time.Hour
)

// Keys are all the secrets of the issuer.
type Keys struct {
	// Seed is what clients' secrets are derived from. It does not rotate.
	Seed []byte `json:"seed"`
	// Signing has the oldest first.
	Signing []Key `json:"signing"`
}

// Key signs tokens and seals codes, from its time until that of the next.
type Key struct {
	From time.Time `json:"from"`
	// PKCS1 is Private in DER.
	PKCS1   []byte          `json:"pkcs1"`
	Private *rsa.PrivateKey `json:"-"`
}

// NewKeys makes keys that sign at once.
func NewKeys(now time.Time) (*Keys, error) {
	keys := &Keys{Seed: make([]byte, seedSize)}
	_, _ = rand.Read(keys.Seed) // It never fails.
	return keys, keys.add(now)
}

func (k *Keys) add(from time.Time) error {
	private, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return fmt.Errorf("making a signing key: %w", err)
	}
	k.Signing = append(k.Signing, Key{From: from.UTC().Truncate(time.Second), PKCS1: x509.MarshalPKCS1PrivateKey(private), Private: private})
	return nil
}

// ReadKeys reads the issuer's Secret. Its error quotes none of the content.
func ReadKeys(secret *corev1.Secret) (*Keys, error) {
	keys := &Keys{}
	if json.Unmarshal(secret.Data[keysKey], keys) != nil || len(keys.Seed) < seedSize || len(keys.Signing) == 0 {
		return nil, errors.New(keysKey + " is not JSON with a seed and a signing key")
	}
	for i := range keys.Signing {
		key := &keys.Signing[i]
		var err error
		if key.Private, err = x509.ParsePKCS1PrivateKey(key.PKCS1); err != nil || key.Private.N.BitLen() < keyBits {
			return nil, fmt.Errorf("signing key %d of %s is not an RSA key of at least %d bits", i, keysKey, keyBits)
		}
	}
	return keys, nil
}

// Data is the content of the issuer's Secret.
func (k *Keys) Data() map[string][]byte {
	encoded, _ := json.Marshal(k) // Its times were read from JSON or the clock.
	return map[string][]byte{keysKey: encoded}
}

// Rotate adds the next key and drops those that are over, as they fall due.
// However late it is called, a new key is published for a while before it signs.
func (k *Keys) Rotate(now time.Time) error {
	for len(k.Signing) > 1 && now.Sub(k.Signing[1].From) > overlap {
		k.Signing = k.Signing[1:]
	}
	if now.Sub(k.Signing[len(k.Signing)-1].From) < keyLifetime-overlap {
		return nil
	}
	return k.add(now.Add(overlap))
}

// Current gives the key that signs now.
func (k *Keys) Current(now time.Time) Key {
	for _, key := range slices.Backward(k.Signing) {
		if !key.From.After(now) {
			return key
		}
	}
	return k.Signing[0]
}

// ClientSecret is the secret of the OIDCClient with a UID, so one that is made again has another.
func (k *Keys) ClientSecret(uid types.UID) string {
	return hex.EncodeToString(derive(k.Seed, "client secret "+string(uid)))
}

// ID is the kid of what the key signs and seals.
func (k Key) ID() string { return hex.EncodeToString(derive(k.PKCS1, "key ID")[:8]) }

// Sealing gives a 256-bit key for one purpose, so that what is sealed for one opens for no other.
func (k Key) Sealing(purpose string) []byte { return derive(k.PKCS1, "seal "+purpose) }

func derive(secret []byte, label string) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(label))
	return mac.Sum(nil)
}
