package v1alpha1

import (
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RequestGuard is the part of a Guard that only HTTP requests can meet.
type RequestGuard struct {
	// Rate bounds each caller's requests.
	Rate *Rate `json:"rate,omitempty"`
	// MaxBodySize, if above 0, bounds a request's body in bytes.
	MaxBodySize int64 `json:"maxBodySize,omitempty"`
	// Authenticators must each approve a request.
	Authenticators []Authenticator `json:"authenticators,omitempty"`
	// FunnelPaths, if set, hides every other path from the internet.
	FunnelPaths *Paths `json:"funnelPaths,omitempty"`
	// FunnelRate replaces DefaultFunnelRate. Only a listener's is read, and it holds for the whole site.
	FunnelRate *Rate `json:"funnelRate,omitempty"`
	// UserHeaders carry the caller's login to the backend, and no caller can set them.
	UserHeaders []string `json:"userHeaders,omitempty"`
	// SignedFor are the objects that ask for the caller's identity to be signed, and are given the public keys.
	SignedFor []ObjectRef `json:"signedFor,omitempty"`
}

// Demands reports whether a request can be refused whoever its caller is.
func (g RequestGuard) Demands() bool {
	return g.Rate != nil || g.MaxBodySize > 0 || len(g.Authenticators) > 0 || g.FunnelPaths != nil || g.FunnelRate != nil
}

// StatesIdentity reports whether the backend relies on the proxy's word about the caller.
func (g RequestGuard) StatesIdentity() bool { return len(g.UserHeaders)+len(g.SignedFor) > 0 }

// Rate is a number of requests that may come at once, and that are earned back evenly over a period.
type Rate struct {
	Requests int32           `json:"requests"`
	Period   metav1.Duration `json:"period"`
}

// DefaultFunnelRate bounds the requests of each public address to a site.
var DefaultFunnelRate = Rate{Requests: 500, Period: metav1.Duration{Duration: 10 * time.Second}}

// Interval is the time in which one request is earned back.
func (r Rate) Interval() time.Duration { return r.Period.Duration / time.Duration(max(r.Requests, 1)) }

// String spells the Rate as an annotation does, such as 5/s.
func (r Rate) String() string {
	period, unit := map[time.Duration]string{time.Second: "s", time.Minute: "m", time.Hour: "h"}[r.Period.Duration]
	if !unit {
		period = strconv.FormatFloat(r.Period.Seconds(), 'f', -1, 64) + "s"
	}
	return strconv.Itoa(int(r.Requests)) + "/" + period
}

// Paths are the requests whose path begins with whole segments as they are written here, and never climbs.
type Paths struct {
	// Prefixes have no final slash. With none, there is no such request.
	Prefixes []string `json:"prefixes,omitempty"`
}

// Authenticator is a Service that is asked about each request, and approves it with a status of 2xx.
type Authenticator struct {
	Backend Backend `json:"backend"`
	// URL gives the question's host, path and query. It is never resolved.
	URL string `json:"url"`
	// SignIn is where a caller is sent after a 401. It may have the variables of wire.SignInVariables.
	SignIn string `json:"signIn,omitempty"`
	// Headers pass from its answer to the backend, and no caller can set them.
	Headers []string `json:"headers,omitempty"`
	// Skip are the requests that it is not asked about.
	Skip *Paths `json:"skip,omitempty"`
}

// ObjectRef names a user's object.
type ObjectRef struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String gives the object as messages name it, such as "HTTPRoute shop/web".
func (o ObjectRef) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// SigningKeys points proxies to the keys with which a site signs its callers' identity.
type SigningKeys struct {
	// Secret is in the operator's namespace.
	Secret string `json:"secret"`
	// Hash changes with the Secret's content.
	Hash string `json:"hash"`
	// PublishedFor are the objects beside which the public keys may have been written.
	PublishedFor []ObjectRef `json:"publishedFor,omitempty"`
}

// SignedFor lists once each the objects that ask the site, which may be nil, to sign.
func (h *HTTP) SignedFor() (objects []ObjectRef) {
	h.eachGuard(func(g Guard) {
		for _, object := range g.SignedFor {
			if !slices.Contains(objects, object) {
				objects = append(objects, object)
			}
		}
	})
	return objects
}

// Authenticators lists those of the site, which may be nil, perhaps more than once.
func (h *HTTP) Authenticators() (all []Authenticator) {
	h.eachGuard(func(g Guard) { all = append(all, g.Authenticators...) })
	return all
}

// eachGuard gives the guard of every listener and rule that may have a RequestGuard.
func (h *HTTP) eachGuard(found func(Guard)) {
	if h == nil {
		return
	}
	site := h.site()
	visit(site.Listeners, func(name *string, guard *Guard) {
		if named, ok := site.NewerGuards[*name]; ok {
			found(named)
		} else {
			found(*guard)
		}
	}, func(*string, *Backend) {})
}
