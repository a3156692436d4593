package v1alpha1

import (
	"cmp"
	"math"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Rule says what happens to some of a listener's traffic. A listener that does
// not speak HTTP reads only Hosts, Access and the weights and addresses of Targets.
type Rule struct {
	// Name is for messages and logs, such as "HTTPRoute shop/web".
	Name string `json:"name,omitempty"`
	// Hosts are written as Listener.Host is. None means every host.
	Hosts []string `json:"hosts,omitempty"`
	// +optional
	Match Match `json:"match,omitzero"`
	// Guard applies to the rule's traffic. A Site has GuardName in its place.
	Guard     `json:",inline"`
	GuardName string `json:"guard,omitempty"`
	// +optional
	Filters Filters `json:"filters,omitzero"`
	// Targets share the traffic by weight. With none that has any, and no
	// redirect, requests get 500.
	Targets []Target `json:"targets,omitempty"`
	// Timeout bounds a whole request, and BackendTimeout each exchange with a
	// backend. Zero means no bound.
	Timeout        *metav1.Duration `json:"timeout,omitempty"`
	BackendTimeout *metav1.Duration `json:"backendTimeout,omitempty"`
	Retry          *Retry           `json:"retry,omitempty"`
	Session        *Session         `json:"session,omitempty"`
}

// PathType is how a path is compared.
// +kubebuilder:validation:Enum=Exact;Regexp
type PathType string

const (
	// PathPrefix matches whole leading segments.
	PathPrefix PathType = ""
	// PathExact matches only the path itself.
	PathExact PathType = "Exact"
	// PathRegexp matches the whole decoded path, in RE2 syntax.
	PathRegexp PathType = "Regexp"
)

// Match is the conditions that a request must all meet. The zero value takes every request.
type Match struct {
	Path     string       `json:"path,omitempty"`
	PathType PathType     `json:"pathType,omitempty"`
	Method   string       `json:"method,omitempty"`
	Headers  []ValueMatch `json:"headers,omitempty"`
	Query    []ValueMatch `json:"query,omitempty"`
}

// ValueMatch is a condition on a header, whose repeats are joined by commas,
// or on the first query parameter of a name.
type ValueMatch struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Regexp makes Value an RE2 expression for the whole value.
	Regexp bool `json:"regexp,omitempty"`
}

// Target is one destination of a rule.
type Target struct {
	// Weight is its share. With 0 it gets nothing.
	Weight int32 `json:"weight"`
	// Invalid answers its share with 500, or closes its share of connections.
	Invalid bool `json:"invalid,omitempty"`
	// Backend is where the share goes. A Site has BackendName in its place.
	// +optional
	Backend     Backend `json:"backend,omitzero"`
	BackendName string  `json:"backendName,omitempty"`
	// Filters apply after the rule's.
	// +optional
	Filters Filters `json:"filters,omitzero"`
}

// Filters change a request and its answer.
type Filters struct {
	// RequestHeaders cannot touch the headers that state who the caller is.
	RequestHeaders  *HeaderChanges `json:"requestHeaders,omitempty"`
	ResponseHeaders *HeaderChanges `json:"responseHeaders,omitempty"`
	Redirect        *Redirect      `json:"redirect,omitempty"`
	Rewrite         *Rewrite       `json:"rewrite,omitempty"`
	Mirrors         []Mirror       `json:"mirrors,omitempty"`
	CORS            *CORS          `json:"cors,omitempty"`
}

// HeaderChanges are made in the order Remove, Set, Add.
type HeaderChanges struct {
	Remove []string `json:"remove,omitempty"`
	Set    []Header `json:"set,omitempty"`
	Add    []Header `json:"add,omitempty"`
}

// Header is one HTTP header.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Redirect answers in a backend's place. What is unset is kept from the request.
type Redirect struct {
	// Status defaults to 302.
	Status int32  `json:"status,omitempty"`
	Scheme string `json:"scheme,omitempty"`
	Host   string `json:"host,omitempty"`
	// Port defaults to the usual one of Scheme, or without that to the listener's.
	Port int32       `json:"port,omitempty"`
	Path *PathChange `json:"path,omitempty"`
}

// Rewrite changes what the backend is asked for.
type Rewrite struct {
	Host string      `json:"host,omitempty"`
	Path *PathChange `json:"path,omitempty"`
}

// PathChange replaces a request's path.
type PathChange struct {
	Value string `json:"value"`
	// Prefix replaces only the part that the rule's prefix matched.
	Prefix bool `json:"prefix,omitempty"`
}

// Mirror sends copies of requests to a backend, and ignores its answers.
type Mirror struct {
	// Backend is where the copies go. A Site has BackendName in its place.
	// +optional
	Backend     Backend `json:"backend,omitzero"`
	BackendName string  `json:"backendName,omitempty"`
	// Numerator of every Denominator requests are copied. With a Denominator of 0, all are.
	Numerator   int32 `json:"numerator,omitempty"`
	Denominator int32 `json:"denominator,omitempty"`
}

// BackendTLS says how a backend's certificate is verified.
type BackendTLS struct {
	// ServerName is sent in the handshake. The certificate must be for it,
	// unless DNSNames or URIs are set: it must then have one of those.
	ServerName string   `json:"serverName"`
	DNSNames   []string `json:"dnsNames,omitempty"`
	URIs       []string `json:"uris,omitempty"`
	// Authorities is a PEM bundle. Empty means the system's.
	Authorities string `json:"authorities,omitempty"`
	// Certificate, if set, is presented to a backend that asks for one.
	Certificate *SecretRef `json:"certificate,omitempty"`
}

// SortRules puts rules that match only by exact path or prefix in order of precedence.
func SortRules(rules []Rule) {
	slices.SortStableFunc(rules, func(a, b Rule) int { return cmp.Compare(b.Match.narrowness(), a.Match.narrowness()) })
}

// narrowness ranks an exact path above every prefix, and a prefix by its segments.
func (m Match) narrowness() int {
	if m.PathType == PathExact {
		return math.MaxInt
	}
	return len(strings.FieldsFunc(m.Path, func(c rune) bool { return c == '/' }))
}
