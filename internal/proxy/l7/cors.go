package l7

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

const (
	corsAny           = "*"
	corsPrefix        = "Access-Control-"
	corsRequestMethod = corsPrefix + "Request-Method"
)

// cors is a rule's policy for requests from other origins. Its methods do nothing on nil.
type cors towlinev1.CORS

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get(corsRequestMethod) != ""
}

// cors gives the policy of the target that the request is routed to, if any.
func (x *exchange) cors() *cors {
	if x.target == nil || x.target.filters == nil {
		return nil
	}
	return x.target.filters.cors
}

// answersPreflight answers for the rule that would take the announced request, if that has a policy: it may match only that method.
func (x *exchange) answersPreflight(t *table) bool {
	if !t.hasCORS || !isPreflight(x.in) {
		return false
	}
	for _, method := range []string{x.in.Header.Get(corsRequestMethod), x.in.Method} {
		announced := &exchange{conn: x.conn, in: x.in.WithContext(x.in.Context()), out: x.out, callerHeaders: x.callerHeaders, record: x.record}
		announced.in.Method = method
		if announced.route(t) == nil && announced.cors() != nil {
			x.record.Path = announced.record.Path
			x.answering(http.StatusNoContent)
			announced.cors().answerPreflight(x.out.Header(), x.in.Header)
			announced.target.filters.response.apply(x.out.Header())
			x.out.WriteHeader(http.StatusNoContent)
			return true
		}
	}
	return false
}

func (c *cors) answerPreflight(answer, request http.Header) {
	if !c.share(answer, request) {
		return
	}
	allow := func(name string, allowed []string, asked string) {
		// With credentials, a browser would take * for a name.
		if slices.Contains(allowed, corsAny) {
			allowed = request[asked]
			answer.Add("Vary", asked)
		}
		setList(answer, name, allowed)
	}
	allow(corsPrefix+"Allow-Methods", c.Methods, corsRequestMethod)
	allow(corsPrefix+"Allow-Headers", c.Headers, corsPrefix+"Request-Headers")
	answer.Set(corsPrefix+"Max-Age", strconv.Itoa(int(c.MaxAge)))
}

// share makes an answer's Access-Control headers the policy's alone, and reports whether the request's origin may read it.
func (c *cors) share(answer, request http.Header) bool {
	if c == nil {
		return false
	}
	maps.DeleteFunc(answer, func(name string, _ []string) bool { return strings.HasPrefix(name, corsPrefix) })
	answer.Add("Vary", "Origin")
	origins := request["Origin"]
	if len(origins) != 1 || !slices.ContainsFunc(c.Origins, func(allowed string) bool { return matchesOrigin(allowed, origins[0]) }) {
		return false
	}
	exposed := c.ExposeHeaders
	if c.Credentials && slices.Contains(exposed, corsAny) {
		exposed = slices.Sorted(maps.Keys(answer))
	}
	setList(answer, corsPrefix+"Expose-Headers", exposed)
	answer.Set(corsPrefix+"Allow-Origin", origins[0])
	if c.Credentials {
		answer.Set(corsPrefix+"Allow-Credentials", "true")
	}
	return true
}

func setList(h http.Header, name string, values []string) {
	if len(values) > 0 {
		h.Set(name, strings.Join(values, ", "))
	}
}

// matchesOrigin compares an Origin header with an entry of towlinev1.CORS.Origins.
func matchesOrigin(allowed, origin string) bool {
	if allowed == corsAny {
		return true
	}
	scheme, _, _ := strings.Cut(allowed, ":")
	origin = strings.TrimSuffix(origin, ":"+strconv.Itoa(usualPort(scheme)))
	before, after, wildcard := strings.Cut(allowed, corsAny)
	if !wildcard {
		return origin == allowed
	}
	rest, begins := strings.CutPrefix(origin, before)
	labels, ends := strings.CutSuffix(rest, after)
	return begins && ends && labels != "" && strings.Trim(labels, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}
