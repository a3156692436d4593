package headscaleapi

import (
	"errors"
	"strings"
	"time"

	"github.com/towline-k8s/towline/lab/control/model"
)

func (a *api) routeKeys() {
	a.route("POST", "/preauthkey", a.createKey)
	a.route("GET", "/preauthkey", func(request) (object, error) {
		keys := []object{}
		for _, k := range a.tailnet.Keys() {
			if k.Revoked.IsZero() {
				keys = append(keys, key(k, k.Secret[:len(k.Secret)/2]+"***"))
			}
		}
		return object{"preAuthKeys": keys}, nil
	})
	a.route("DELETE", "/preauthkey", func(r request) (object, error) {
		for _, k := range a.tailnet.Keys() {
			if keyID(k) == r.FormValue("id") {
				return object{}, a.tailnet.RevokeKey(k.ID)
			}
		}
		return object{}, nil
	})
}

func (a *api) createKey(r request) (object, error) {
	if err := checkTags(r.ACLTags); err != nil {
		return nil, invalid(err.Error())
	}
	if len(r.ACLTags) == 0 && r.User == "" {
		return nil, errors.New("auth-key must be either tagged or owned by user")
	}
	named, _ := a.users.Load(r.User)
	user, _ := named.(string)
	// Without an expiration a key is born expired.
	k, err := a.tailnet.CreateKey(model.KeySpec{
		User: user,
		Tags: r.ACLTags, Reusable: r.Reusable, Ephemeral: r.Ephemeral, Preauthorized: true, Lifetime: max(time.Until(r.Expiration), 1),
	})
	return object{"preAuthKey": key(k, k.Secret)}, err
}

// keyID is the number within the model's ID.
func keyID(k model.AuthKey) string {
	return strings.TrimLeft(strings.TrimSuffix(k.ID, "CNTRL"), "k0")
}

func key(k model.AuthKey, secret string) object {
	return object{
		"id": keyID(k), "key": secret, "reusable": k.Reusable, "ephemeral": k.Ephemeral, "used": k.State == model.KeyUsed,
		"expiration": k.Expires, "createdAt": k.Created, "aclTags": list(k.Tags),
	}
}
