// Package restapi serves the part of Tailscale's REST API that operators use,
// in front of a [model.Tailnet].
package restapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/towline-k8s/towline/lab/control/model"
)

const (
	root        = "/api/v2"
	tailnetRoot = root + "/tailnet/{tailnet}"
)

type api struct {
	tailnet     *model.Tailnet
	credentials *Credentials
	mux         *http.ServeMux
}

// Handler returns the API of a tailnet, for the holders of some credentials.
func Handler(tailnet *model.Tailnet, credentials *Credentials) http.Handler {
	a := &api{tailnet: tailnet, credentials: credentials, mux: http.NewServeMux()}
	a.mux.Handle("POST "+root+"/oauth/token", endpoint(a.token))
	a.mux.Handle("POST "+root+"/oauth/token-exchange", endpoint(a.exchangeToken))
	a.routeKeys()
	a.routeDevices()
	a.routeServices()
	a.mux.Handle("/", endpoint(func(*http.Request) (any, error) {
		return nil, &statusError{http.StatusNotFound, "404 page not found"}
	}))
	return a.mux
}

// request is an authenticated call.
type request struct {
	*http.Request
	caller access
}

// route serves pattern for callers that have all the given scopes.
func (a *api) route(pattern string, serve func(request) (any, error), scopes ...string) {
	a.mux.Handle(pattern, endpoint(func(r *http.Request) (any, error) {
		caller, ok := a.credentials.authenticate(r)
		if !ok {
			return nil, &statusError{http.StatusUnauthorized, "API token invalid"}
		}
		if name := r.PathValue("tailnet"); name != "" && name != "-" && name != a.tailnet.Domain() {
			return nil, &model.NotFoundError{What: "tailnet"}
		}
		for _, scope := range scopes {
			if r.Method == http.MethodGet {
				scope += readOnly
			}
			if !caller.allows(scope) {
				return nil, errForbidden
			}
		}
		return serve(request{r, caller})
	}))
}

// endpoint turns a function's result into JSON. A nil result is an empty 200.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status := http.StatusOK
	reply, err := e(r)
	if err != nil {
		status = statusOf(err)
		reply = struct {
			Message string `json:"message"`
		}{err.Error()}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if reply != nil {
		_ = json.NewEncoder(w).Encode(reply) // the client has gone
	}
}

type statusError struct {
	status  int
	message string
}

func (e *statusError) Error() string { return e.message }

var errForbidden = &statusError{http.StatusForbidden, "calling actor does not have enough permissions to perform this function"}

func badRequest(format string, args ...any) error {
	return &statusError{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	if errors.As(err, new(*model.NotFoundError)) {
		return http.StatusNotFound
	}
	if errors.As(err, new(*model.RefusedError)) {
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

// withBody decodes the request's JSON for serve.
func withBody[T any](serve func(request, T) (any, error)) func(request) (any, error) {
	return func(r request) (any, error) {
		var body T
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			return nil, badRequest("invalid request body: %v", err)
		}
		return serve(r, body)
	}
}

// checkTags refuses tags that the caller may not hand out.
func (a *api) checkTags(caller access, tags []string) error {
	if caller.allows(ScopeAll) {
		defined := a.tailnet.Policy().TagOwners
		tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { _, ok := defined[tag]; return ok })
	}
	return a.tailnet.CheckTags(caller.tags, tags)
}

// orEmpty makes a nil list encode as [] and not as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
