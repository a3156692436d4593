// Package assertion signs short-lived tokens that tell a backend who its caller is.
package assertion

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/contract/signing"
	"github.com/towline-k8s/towline/internal/proxy/access"
)

const (
	// Lifetime is how long a token is valid after it is signed.
	Lifetime = 5 * time.Minute
	// MaxTokens bounds those that a Signer keeps. Each is used again for at most reuse.
	MaxTokens = 2048
	reuse     = time.Minute
	// skew dates a token back, for a verifier whose clock is behind.
	skew = 30 * time.Second
)

// claims have a user or tags, never both.
type claims struct {
	jwt.Claims
	Email        string             `json:"email,omitempty"`
	Name         string             `json:"name,omitempty"`
	Tags         []string           `json:"tags,omitempty"`
	Device       string             `json:"device"`
	Route        string             `json:"route,omitempty"`
	Capabilities tailcfg.PeerCapMap `json:"capabilities,omitempty"`
}

// Signer signs for one site with one version of its keys. It is safe for concurrent use.
type Signer struct {
	signer jose.Signer
	jwks   []byte

	mu sync.Mutex
	// tokens are keyed by a digest of all that they say. None was signed before since.
	tokens map[[sha256.Size]byte]string
	since  time.Time
}

// New makes a Signer.
func New(keys signing.Keys) (*Signer, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: signing.Algorithm, Key: keys.Current}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return nil, fmt.Errorf("using the signing key: %w", err)
	}
	jwks, err := signing.JWKS(keys)
	return &Signer{signer: signer, jwks: jwks}, err
}

// JWKS gives the public keys, which must not be changed.
func (s *Signer) JWKS() []byte { return s.jwks }

// Token vouches for a tailnet device to a route, which may be "", of the site at a host.
// With only, it leaves out the grants of other capabilities.
func (s *Signer) Token(id *access.Identity, host, route string, only []string) (string, error) {
	// The wall clock, since that is what expires a token. It may jump either way.
	key, now := digest(id, host, route, only), time.Now().Round(0)
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.since).Abs() >= reuse {
		s.tokens, s.since = map[[sha256.Size]byte]string{}, now
	}
	if token, ok := s.tokens[key]; ok {
		return token, nil
	}
	token, err := jwt.Signed(s.signer).Claims(claimsOf(id, host, route, only, now)).Serialize()
	if err != nil {
		return "", fmt.Errorf("signing a caller's identity: %w", err)
	}
	for other := range s.tokens {
		if len(s.tokens) < MaxTokens {
			break
		}
		delete(s.tokens, other)
	}
	s.tokens[key] = token
	return token, nil
}

func claimsOf(id *access.Identity, host, route string, only []string, now time.Time) claims {
	c := claims{Tags: id.Tags, Device: id.Node, Route: route, Capabilities: maps.Clone(id.Grants), Claims: jwt.Claims{
		Issuer: "https://" + host, Audience: jwt.Audience{"https://" + host}, Subject: "device:" + id.Node,
		IssuedAt: jwt.NewNumericDate(now.Add(-skew)), Expiry: jwt.NewNumericDate(now.Add(Lifetime)),
	}}
	if id.Login != "" && len(id.Tags) == 0 {
		c.Subject, c.Email, c.Name = id.Login, id.Login, id.Name
	}
	maps.DeleteFunc(c.Capabilities, func(name tailcfg.PeerCapability, _ []tailcfg.RawMessage) bool {
		return len(only) > 0 && !slices.Contains(only, string(name))
	})
	return c
}

// digest puts each text and list after its length, so that no two callers have the same.
func digest(id *access.Identity, host, route string, only []string) [sha256.Size]byte {
	all := appendTexts(make([]byte, 0, 512), host, route, id.Node, id.Login, id.Name)
	all = appendTexts(appendTexts(all, id.Tags...), only...)
	capabilities := slices.AppendSeq(make([]tailcfg.PeerCapability, 0, 8), maps.Keys(id.Grants))
	slices.Sort(capabilities)
	for _, name := range capabilities {
		all = appendTexts(appendTexts(all, name), id.Grants[name]...)
	}
	return sha256.Sum256(all)
}

func appendTexts[T ~string](to []byte, texts ...T) []byte {
	to = binary.AppendUvarint(to, uint64(len(texts)))
	for _, text := range texts {
		to = append(binary.AppendUvarint(to, uint64(len(text))), text...)
	}
	return to
}
