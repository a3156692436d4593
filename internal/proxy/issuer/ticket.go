package issuer

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"k8s.io/apimachinery/pkg/types"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/contract/sso"
)

// clockSkew is how far the replicas' clocks may differ.
const clockSkew = time.Minute

// use is what a ticket is sealed for.
type use struct {
	name     string
	lifetime time.Duration
}

var (
	asCode        = use{"code", 2 * time.Minute}
	asAccessToken = use{"access token", sso.TokenLifetime}
)

// ticket is the content of a code or an access token.
type ticket struct {
	// ID tells codes apart. Their text does not, as one ticket can be spelt in several ways.
	ID     string         `json:"id"`
	Client types.UID      `json:"client"`
	User   tailcfg.UserID `json:"user"`
	Device netip.Addr     `json:"device"`
	// Issued is in Unix seconds.
	Issued int64    `json:"issued"`
	Scopes []string `json:"scopes"`

	// These are in a code only. Redirect is a digest.
	Redirect  string `json:"redirect,omitempty"`
	Nonce     string `json:"nonce,omitempty"`
	Challenge string `json:"challenge,omitempty"`
}

func (t ticket) issued() time.Time { return time.Unix(t.Issued, 0) }

func seal(keys *sso.Keys, as use, t ticket) (string, error) {
	t.ID = rand.Text()
	key := keys.Current(t.issued())
	encrypter, encrypterErr := jose.NewEncrypter(jose.A256GCM,
		jose.Recipient{Algorithm: jose.DIRECT, Key: key.Sealing(as.name), KeyID: key.ID()}, nil)
	content, err := json.Marshal(t)
	if err := errors.Join(encrypterErr, err); err != nil {
		return "", err
	}
	sealed, err := encrypter.Encrypt(content)
	if err != nil {
		return "", err
	}
	return sealed.CompactSerialize()
}

func open(keys *sso.Keys, as use, text string, now time.Time) (t ticket, err error) {
	foreign := fmt.Errorf("the %s is not from this issuer", as.name)
	sealed, err := jose.ParseEncryptedCompact(text, []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	if err != nil {
		return t, foreign
	}
	at := slices.IndexFunc(keys.Signing, func(key sso.Key) bool { return key.ID() == sealed.Header.KeyID })
	if at < 0 {
		return t, foreign
	}
	content, err := sealed.Decrypt(keys.Signing[at].Sealing(as.name))
	if err != nil || json.Unmarshal(content, &t) != nil {
		return ticket{}, foreign
	}
	if now.Sub(t.issued()) > as.lifetime {
		return ticket{}, fmt.Errorf("the %s has expired", as.name)
	}
	return t, nil
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
