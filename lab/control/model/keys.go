package model

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"time"
)

const (
	maxKeyLifetime = 90 * 24 * time.Hour
	// DefaultUser owns the untagged keys that name no user.
	DefaultUser = "alice@example.com"
)

var keyDescription = regexp.MustCompile(`^[A-Za-z0-9 -]{0,50}$`)

// KeySpec describes an auth key to create.
type KeySpec struct {
	// Tags are given to the device. With none, the device belongs to User.
	Tags []string
	// User is a login name. It defaults to [DefaultUser].
	User string

	Reusable, Ephemeral, Preauthorized bool

	// Lifetime is at most, and by default, 90 days.
	Lifetime    time.Duration
	Description string
	// ClientID names the API credential that asked for the key, if one did.
	ClientID string
}

// KeyState says whether an auth key still works, or why it does not.
type KeyState string

// The states of an auth key. A reusable key stays unused.
const (
	KeyUnused  KeyState = "unused"
	KeyUsed    KeyState = "used"
	KeyExpired KeyState = "expired"
	KeyRevoked KeyState = "revoked"
)

// AuthKey is a snapshot of an auth key.
type AuthKey struct {
	KeySpec
	ID string
	// Secret is what a device logs in with.
	Secret           string
	State            KeyState
	Created, Expires time.Time
	Revoked          time.Time
}

func (k *AuthKey) snapshot(now time.Time) AuthKey {
	out := *k
	out.Tags = slices.Clone(k.Tags)
	if k.State == KeyUnused && !now.Before(k.Expires) {
		out.State = KeyExpired
	}
	return out
}

// CreateKey makes an auth key as an administrator, who may grant any tag.
func (t *Tailnet) CreateKey(spec KeySpec) (AuthKey, error) {
	if !keyDescription.MatchString(spec.Description) {
		return AuthKey{}, refuse("description must be at most 50 letters, digits, spaces and hyphens")
	}
	if spec.Lifetime < 0 || spec.Lifetime > maxKeyLifetime {
		return AuthKey{}, refuse("expirySeconds must be between 0 and %.0f", maxKeyLifetime.Seconds())
	}
	if err := checkTagSyntax(spec.Tags); err != nil {
		return AuthKey{}, err
	}
	spec.Tags = slices.Clone(spec.Tags)
	spec.Lifetime = cmp.Or(spec.Lifetime, maxKeyLifetime)
	if len(spec.Tags) == 0 {
		spec.User = cmp.Or(spec.User, DefaultUser)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	k := &AuthKey{KeySpec: spec, State: KeyUnused, Created: now, Expires: now.Add(spec.Lifetime)}
	k.ID = fmt.Sprintf("k%06dCNTRL", t.nextID())
	k.Secret = "tskey-auth-" + k.ID + "-" + rand.Text()
	if t.takeSpoiled(spec) {
		k.State, k.Revoked = KeyRevoked, now
	}
	t.keys = append(t.keys, k)
	return k.snapshot(now), nil
}

func (t *Tailnet) takeSpoiled(spec KeySpec) bool {
	for _, scope := range slices.Concat([]Scope{spec.ClientID}, spec.Tags, []Scope{Everywhere}) {
		if t.modes.spoiledKeys[scope] > 0 {
			t.modes.spoiledKeys[scope]--
			return true
		}
	}
	return false
}

// Keys returns every auth key ever made, oldest first.
func (t *Tailnet) Keys() []AuthKey {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	out := make([]AuthKey, len(t.keys))
	for i, k := range t.keys {
		out[i] = k.snapshot(now)
	}
	return out
}

// Key returns the auth key with the given ID or secret.
func (t *Tailnet) Key(idOrSecret string) (out AuthKey, err error) {
	err = t.withKey(idOrSecret, func(k *AuthKey) { out = k.snapshot(time.Now()) })
	return out, err
}

// SpendKey marks a key as used although no device has joined with it.
func (t *Tailnet) SpendKey(idOrSecret string) error {
	return t.withKey(idOrSecret, func(k *AuthKey) { k.State = KeyUsed })
}

// ExpireKey ends a key's lifetime now.
func (t *Tailnet) ExpireKey(idOrSecret string) error {
	return t.withKey(idOrSecret, func(k *AuthKey) { k.Expires = time.Now() })
}

// RevokeKey revokes a key. Devices that joined with it are not affected.
func (t *Tailnet) RevokeKey(idOrSecret string) error {
	return t.withKey(idOrSecret, func(k *AuthKey) {
		k.Revoked = time.Now()
		if k.State == KeyUnused {
			k.State = KeyRevoked
		}
	})
}

func (t *Tailnet) withKey(idOrSecret string, use func(*AuthKey)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, k := range t.keys {
		if k.ID == idOrSecret || k.Secret == idOrSecret {
			use(k)
			return nil
		}
	}
	return &NotFoundError{"key"}
}
