package tailscale

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
)

const (
	keysPath  = "/tailnet/-/keys"
	keysScope = "auth_keys"
)

type keyRequest struct {
	Capabilities struct {
		Devices struct {
			Create keyGrant `json:"create"`
		} `json:"devices"`
	} `json:"capabilities"`
	ExpirySeconds int64  `json:"expirySeconds,omitempty"`
	Description   string `json:"description,omitempty"`
}

type keyGrant struct {
	Reusable      bool     `json:"reusable"`
	Ephemeral     bool     `json:"ephemeral"`
	Preauthorized bool     `json:"preauthorized"`
	Tags          []string `json:"tags"`
}

type apiKey struct {
	ID          string         `json:"id"`
	Key         tailnet.Secret `json:"key"`
	KeyType     string         `json:"keyType"`
	Description string         `json:"description"`
	Expires     timestamp      `json:"expires"`
	Revoked     timestamp      `json:"revoked"`
	Invalid     bool           `json:"invalid"`
}

func (k apiKey) convert() tailnet.Key {
	return tailnet.Key{ID: k.ID, Description: k.Description, Expires: k.Expires.Time}
}

// usable leaves out dead keys, and the API tokens and OAuth clients that the
// same listing holds.
func (k apiKey) usable() bool {
	return (k.KeyType == "" || k.KeyType == "auth") && !k.Invalid && k.Revoked.IsZero() && !k.Expires.passed()
}

// MintKey makes a single-use, preauthorized, tagged key. A failure is not
// retried, since each try may leave a key behind.
func (c *Client) MintKey(ctx context.Context, req tailnet.KeyRequest) (tailnet.Key, error) {
	action := fmt.Sprintf("create an auth key with tags %q", req.Tags)
	if len(req.Tags) == 0 {
		return tailnet.Key{}, tailnet.Cannot(tailnet.Invalid, action,
			"a proxy's key needs a tag; set tags on the object, or the operator's default tags")
	}
	// Rounding down to zero would ask for the longest life there is.
	in := keyRequest{ExpirySeconds: int64((req.Lifetime + time.Second - 1) / time.Second), Description: req.Description}
	in.Capabilities.Devices.Create = keyGrant{Preauthorized: true, Tags: req.Tags}
	var out apiKey
	err := c.do(ctx, call{
		operation: "create_key", action: action, scope: keysScope,
		method: http.MethodPost, path: keysPath, in: in, out: &out, once: true,
	})
	if err != nil {
		return tailnet.Key{}, err
	}
	if out.ID == "" || out.Key == "" {
		return tailnet.Key{}, nonsense(action)
	}
	key := out.convert()
	key.Secret = out.Key
	return key, nil
}

// Keys lists the auth keys that can still be used, without their secrets.
func (c *Client) Keys(ctx context.Context) ([]tailnet.Key, error) {
	const action = "list auth keys"
	listing := call{operation: "list_keys", action: action, scope: keysScope, path: keysPath + "?all=true", mayBeEmpty: true}
	listed, err := list[apiKey](ctx, c, listing, "keys")
	// All keys include those of a credential that was replaced. Without the right to that, its own will do.
	if tailnet.Is(err, tailnet.Forbidden) || tailnet.Is(err, tailnet.Invalid) {
		listing.path = keysPath
		listed, err = list[apiKey](ctx, c, listing, "keys")
	}
	if err != nil {
		return nil, err
	}
	var keys []tailnet.Key
	for _, key := range listed {
		if key.ID == "" {
			return nil, nonsense(action)
		}
		if key.usable() {
			keys = append(keys, key.convert())
		}
	}
	return keys, nil
}

// DeleteKey revokes an auth key, if it exists.
func (c *Client) DeleteKey(ctx context.Context, id string) error {
	return tailnet.IgnoreNotFound(c.doOn(ctx, keysPath, id, call{
		operation: "delete_key", action: fmt.Sprintf("delete auth key %q", id), scope: keysScope,
		method: http.MethodDelete, mayBeMissing: true,
	}))
}
