package restapi

import (
	"math"
	"time"

	"github.com/towline-k8s/towline/lab/control/model"
)

type keyOptions struct {
	Reusable      bool     `json:"reusable"`
	Ephemeral     bool     `json:"ephemeral"`
	Preauthorized bool     `json:"preauthorized"`
	Tags          []string `json:"tags,omitempty"`
}

type keyRequest struct {
	Capabilities struct {
		Devices struct {
			Create keyOptions `json:"create"`
		} `json:"devices"`
	} `json:"capabilities"`
	ExpirySeconds int64  `json:"expirySeconds"`
	Description   string `json:"description,omitempty"`
}

type keyReply struct {
	keyRequest
	ID      string    `json:"id"`
	KeyType string    `json:"keyType"`
	Key     string    `json:"key,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	Revoked time.Time `json:"revoked,omitzero"`
	Invalid bool      `json:"invalid,omitempty"`
}

func newKeyReply(k model.AuthKey) keyReply {
	out := keyReply{
		ID: k.ID, KeyType: "auth", Invalid: k.State != model.KeyUnused,
		Created: apiTime(k.Created), Expires: apiTime(k.Expires), Revoked: apiTime(k.Revoked),
	}
	out.Capabilities.Devices.Create = keyOptions{k.Reusable, k.Ephemeral, k.Preauthorized, k.Tags}
	out.ExpirySeconds, out.Description = int64(k.Lifetime.Seconds()), k.Description
	return out
}

func apiTime(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

func (a *api) routeKeys() {
	a.route("POST "+tailnetRoot+"/keys", withBody(a.createKey), ScopeAuthKeys)
	a.route("GET "+tailnetRoot+"/keys", a.listKeys, ScopeAuthKeys)
	a.route("GET "+tailnetRoot+"/keys/{id}", a.getKey, ScopeAuthKeys)
	a.route("DELETE "+tailnetRoot+"/keys/{id}", a.deleteKey, ScopeAuthKeys)
}

func (a *api) createKey(r request, body keyRequest) (any, error) {
	options := body.Capabilities.Devices.Create
	if len(options.Tags) == 0 {
		return nil, badRequest("tailnet-owned auth key must have tags set")
	}
	if err := a.checkTags(r.caller, options.Tags); err != nil {
		return nil, err
	}
	seconds := min(max(body.ExpirySeconds, -1), math.MaxInt32) // out of range stays so, with no overflow
	k, err := a.tailnet.CreateKey(model.KeySpec{
		Tags: options.Tags, Reusable: options.Reusable, Ephemeral: options.Ephemeral, Preauthorized: options.Preauthorized,
		Lifetime: time.Duration(seconds) * time.Second, Description: body.Description, ClientID: r.caller.clientID,
	})
	if err != nil {
		return nil, err
	}
	reply := newKeyReply(k)
	// A key that was spoiled on purpose looks good until it is used or read back.
	reply.Key, reply.Invalid, reply.Revoked = k.Secret, false, time.Time{}
	return reply, nil
}

// listKeys lists the keys that still work: the caller's, or with all=true everyone's.
func (a *api) listKeys(r request) (any, error) {
	all := r.URL.Query().Get("all") == "true"
	keys := []keyReply{}
	for _, k := range a.tailnet.Keys() {
		if k.State == model.KeyUnused && (all || k.ClientID == r.caller.clientID) {
			keys = append(keys, newKeyReply(k))
		}
	}
	return struct {
		Keys []keyReply `json:"keys"`
	}{keys}, nil
}

func (a *api) getKey(r request) (any, error) {
	k, err := a.tailnet.Key(r.PathValue("id"))
	return newKeyReply(k), err
}

func (a *api) deleteKey(r request) (any, error) {
	k, err := a.tailnet.Key(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if !k.Revoked.IsZero() {
		return nil, &model.NotFoundError{What: "key"}
	}
	return nil, a.tailnet.RevokeKey(k.ID)
}
