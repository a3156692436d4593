// Package signing holds the keys with which a site signs its callers' identity, as the operator stores them and proxies read them.
package signing

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"
	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
)

// Algorithm is the only one that a site signs with.
const Algorithm = jose.ES256

const secretKey = "keys.json"

var errUnusable = errors.New("it does not hold the keys that the operator writes")

// Keys are all published. So a key is known to verifiers for one period before it signs, and for one after.
type Keys struct {
	// Previous has no private part. It is nil before the first rotation.
	Previous *jose.JSONWebKey `json:"previous,omitempty"`
	Current  jose.JSONWebKey  `json:"current"`
	Next     jose.JSONWebKey  `json:"next"`
}

// New makes the keys of a site that has none.
func New() (Keys, error) {
	current, err := newKey()
	next, nextErr := newKey()
	return Keys{Current: current, Next: next}, errors.Join(err, nextErr)
}

// Rotate gives the keys of the next period.
func (k Keys) Rotate() (Keys, error) {
	next, err := newKey()
	return Keys{Previous: new(k.Current.Public()), Current: k.Next, Next: next}, err
}

func newKey() (jose.JSONWebKey, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return jose.JSONWebKey{}, fmt.Errorf("making a signing key: %w", err)
	}
	key := jose.JSONWebKey{Key: private, Algorithm: string(Algorithm), Use: "sig"}
	thumbprint, err := key.Thumbprint(crypto.SHA256)
	key.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	return key, err
}

// Public gives what verifiers need, the key that signs first.
func (k Keys) Public() []jose.JSONWebKey {
	public := []jose.JSONWebKey{k.Current.Public(), k.Next.Public()}
	if k.Previous != nil {
		public = append(public, k.Previous.Public())
	}
	return public
}

// JWKS gives the key set of one site or of several.
func JWKS(sites ...Keys) ([]byte, error) {
	var set jose.JSONWebKeySet
	for _, keys := range sites {
		set.Keys = append(set.Keys, keys.Public()...)
	}
	return json.Marshal(set)
}

// WriteTo replaces the content of a Secret.
func (k Keys) WriteTo(secret *corev1.Secret) error {
	encoded, err := json.Marshal(k)
	secret.Data = map[string][]byte{secretKey: encoded}
	return err
}

// Read reads a Secret. Its error quotes nothing of it.
func Read(secret *corev1.Secret) (Keys, error) {
	var k Keys
	if json.Unmarshal(secret.Data[secretKey], &k) != nil || !signs(k.Current) || !signs(k.Next) ||
		k.Previous != nil && (!k.Previous.Valid() || !k.Previous.IsPublic()) {
		return Keys{}, errUnusable
	}
	return k, nil
}

func signs(key jose.JSONWebKey) bool {
	private, ok := key.Key.(*ecdsa.PrivateKey)
	return ok && private.Curve == elliptic.P256() && key.KeyID != ""
}

// Hash is the hash by which an Exposure names a Secret's content.
func Hash(secret *corev1.Secret) string { return names.Hash(12, string(secret.Data[secretKey])) }
