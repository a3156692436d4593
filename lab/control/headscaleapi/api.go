// Package headscaleapi serves the part of Headscale 0.29's v1 API that Towline
// and its tests use, in front of a [model.Tailnet]. Like the real one, it
// answers many of a caller's mistakes with a 500.
package headscaleapi

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-k8s/towline/lab/control/model"
)

type api struct {
	tailnet *model.Tailnet
	mux     *http.ServeMux
	// apiKeys maps each key to its expiry.
	apiKeys sync.Map
	// users maps each user's ID to their name.
	users    sync.Map
	lastUser atomic.Int32
}

// object is a JSON reply.
type object = map[string]any

// request holds the fields of every request body.
type request struct {
	*http.Request `json:"-"`

	User, Name, Prefix  string
	Reusable, Ephemeral bool
	Expiration          time.Time
	ACLTags, Tags       []string
	Routes              []string
}

// Handler returns the API, and the version beside it.
func Handler(tailnet *model.Tailnet, config model.Headscale) http.Handler {
	a := &api{tailnet: tailnet, mux: http.NewServeMux()}
	a.apiKeys.Store(config.APIKey, time.Now().AddDate(1, 0, 0))
	a.mux.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, object{"version": config.Version}, nil)
	})
	a.route("POST", "/apikey", a.createAPIKey)
	a.route("POST", "/apikey/expire", a.expireAPIKey)
	a.route("POST", "/user", func(r request) (object, error) {
		id := strconv.Itoa(int(a.lastUser.Add(1)))
		a.users.Store(id, r.Name)
		return object{"user": object{"id": id, "name": r.Name}}, nil
	})
	a.route("GET", "/policy", func(request) (object, error) {
		owners, err := json.Marshal(a.tailnet.Policy().TagOwners)
		return object{"policy": "// As it was written, with comments.\n{\"tagOwners\": " + string(owners) + ",}"}, err
	})
	a.routeKeys()
	a.routeNodes()
	return a.mux
}

func (a *api) route(method, path string, serve func(request) (object, error)) {
	a.mux.HandleFunc(method+" /api/v1"+path, func(w http.ResponseWriter, r *http.Request) {
		expiry, known := a.apiKeys.Load(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if !known || expiry.(time.Time).Before(time.Now()) {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		req := request{Request: r}
		if r.ContentLength > 0 {
			if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
				reply(w, nil, invalid(err.Error()))
				return
			}
		}
		body, err := serve(req)
		reply(w, body, err)
	})
}

// invalid is one of the few mistakes that get a 400.
type invalid string

func (e invalid) Error() string { return string(e) }

func reply(w http.ResponseWriter, body object, err error) {
	status := http.StatusOK
	if err != nil {
		code := 2
		status = http.StatusInternalServerError
		if errors.As(err, new(invalid)) {
			status, code = http.StatusBadRequest, 3
		} else if errors.As(err, new(*model.NotFoundError)) {
			status, code = http.StatusNotFound, 5
		}
		body = object{"code": code, "message": err.Error(), "details": []string{}}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func (a *api) createAPIKey(r request) (object, error) {
	key := "hskey-api-" + rand.Text()[:12] + "-" + rand.Text()
	a.apiKeys.Store(key, r.Expiration)
	return object{"apiKey": key}, nil
}

func (a *api) expireAPIKey(r request) (object, error) {
	for key := range a.apiKeys.Range {
		if strings.HasPrefix(key.(string), "hskey-api-"+r.Prefix+"-") {
			a.apiKeys.Store(key, time.Time{})
			return object{}, nil
		}
	}
	return nil, errors.New("record not found")
}

func checkTags(tags []string) error {
	for _, tag := range tags {
		if !strings.HasPrefix(tag, "tag:") || tag != strings.ToLower(tag) {
			return errors.New("tag must start with the string 'tag:' and be lowercase")
		}
	}
	return nil
}

// list makes a nil list encode as [] and not as null.
func list[T any](items []T) []T { return append([]T{}, items...) }
