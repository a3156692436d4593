package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CORS answers browsers' preflights, and replaces a backend's Access-Control headers. In each list, * stands for everything.
type CORS struct {
	// Origins are in lower case, and have no port where that is the scheme's
	// usual one. A * at the start of a host stands for one or more labels.
	Origins       []string `json:"origins,omitempty"`
	Methods       []string `json:"methods,omitempty"`
	Headers       []string `json:"headers,omitempty"`
	ExposeHeaders []string `json:"exposeHeaders,omitempty"`
	Credentials   bool     `json:"credentials,omitempty"`
	// MaxAge is how many seconds a browser may keep the answer to a preflight.
	MaxAge int32 `json:"maxAge,omitempty"`
}

// Retry sends a request again after its backend has failed.
type Retry struct {
	// Codes are the statuses that count as failures.
	Codes []int32 `json:"codes,omitempty"`
	// Attempts is how many may follow the first.
	Attempts int32 `json:"attempts"`
	// Backoff is the least time between two attempts.
	Backoff metav1.Duration `json:"backoff"`
}

// Session keeps a client with one endpoint, for which it is given a token.
type Session struct {
	// Name is that of the cookie or header that carries the token.
	Name   string `json:"name"`
	Header bool   `json:"header,omitempty"`
	// Salt goes into the hash of an endpoint's address, so that a client cannot find the address by trying all. It grants nothing.
	Salt string `json:"salt,omitempty"`
	// Lifetime, if set, ends a session that long after it began.
	Lifetime *metav1.Duration `json:"lifetime,omitempty"`
	// Permanent has the browser keep the cookie for the Lifetime.
	Permanent bool `json:"permanent,omitempty"`
}
