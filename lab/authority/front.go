package authority

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Pebble's paths, which it does not export.
const (
	noncePath         = "/nonce-plz"
	newAccountPath    = "/sign-me-up"
	newOrderPath      = "/order-plz"
	authorizationPath = "/authZ/"
	certificatePath   = "/certZ/"
	orderPath         = "/my-order/"
	finalizePath      = "/finalize-order/"
	renewalInfoPath   = "/draft-ietf-acme-ari-03/renewalInfo/"
)

// AnyName stands for every name in [Server.SetLifetime] and [Refusal].
const AnyName = "*"

// Order is one request for a certificate.
type Order struct {
	Name string
	Time time.Time
	// Status is the HTTP status of the answer: 201 if the order was accepted.
	Status int
	// Replaces is the ARI identifier of the certificate to be renewed, if given.
	Replaces string
	// Account is the URL of the account that asked.
	Account string
}

// Refusal makes the authority refuse new orders, or downloads.
type Refusal struct {
	// Name is a DNS name or [AnyName].
	Name string
	// Download refuses to hand out issued certificates, and takes orders. It needs [AnyName].
	Download bool
	// Status is 429 for a rate limit, or a 5xx.
	Status     int
	RetryAfter time.Duration
	// Times is the number of requests to refuse. Zero means until removed.
	Times int

	detail string
}

// Limited returns why requests have been refused under [Options.Limits], oldest first.
func (s *Server) Limited() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.limited)
}

// Orders returns the orders for a name, or for [AnyName], oldest first. Refused
// ones are included.
func (s *Server) Orders(name string) []Order {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.orders), func(o Order) bool { return name != AnyName && o.Name != name })
}

// Refuse puts a refusal in force, and returns a function that ends it.
func (s *Server) Refuse(r Refusal) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals = append(s.refusals, &r)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refusals = slices.DeleteFunc(s.refusals, func(other *Refusal) bool { return other == &r })
	}
}

// SetLifetime sets the lifetime of future certificates for a name, or for
// [AnyName]. Zero goes back to the default.
func (s *Server) SetLifetime(name string, lifetime time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lifetimes[name] = lifetime
}

func (s *Server) front(pebble http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", pebble)
	mux.HandleFunc("POST "+finalizePath, func(w http.ResponseWriter, r *http.Request) {
		orderID := path.Base(r.URL.Path)
		s.beforeFinalize(orderID)
		// Let's Encrypt sends this and Pebble does not. Stock tailscaled polls the order there.
		w.Header().Set("Location", "https://"+r.Host+orderPath+orderID)
		pebble.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET "+renewalInfoPath, s.renewalInfo)
	return inTurns(s.judging(mux))
}

// inTurns handles one request at a time. Pebble's handlers take their locks in
// different orders, and a few thousand orders side by side end in a deadlock.
// Reading and writing are outside the turn, so a client that stalls holds up no other.
func inTurns(next http.Handler) http.Handler {
	var turn sync.Mutex
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rereadBody(r)
		reply := httptest.NewRecorder()
		defer replay(reply, w)
		turn.Lock()
		defer turn.Unlock()
		next.ServeHTTP(reply, r)
	})
}

// rereadBody gives a request's body, and leaves it to be read again. What is cut short is for Pebble to refuse.
func rereadBody(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

func replay(reply *httptest.ResponseRecorder, w http.ResponseWriter) {
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

// judging applies refusals and limits, and lists orders.
func (s *Server) judging(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked, reply, arrival := peek(r), httptest.NewRecorder(), time.Now()
		if refusal := s.refusalOf(r, asked); refusal != nil {
			// The load balancer, which answers 503, has no nonces.
			if refusal.Status != http.StatusServiceUnavailable {
				reply.Header().Set("Replay-Nonce", freshNonce(next, r))
			}
			refusal.write(reply, asked.name())
		} else {
			next.ServeHTTP(reply, r)
			s.limiter.charge(r, asked, reply)
		}
		if r.URL.Path == newOrderPath {
			s.mu.Lock()
			s.orders = append(s.orders, Order{Name: asked.name(), Time: arrival, Status: reply.Code,
				Replaces: asked.Replaces, Account: asked.Account})
			s.mu.Unlock()
		}
		replay(reply, w)
	})
}

// request has fields of a signed request's header and payload.
type request struct {
	Account string          `json:"kid"`
	Key     json.RawMessage `json:"jwk"`

	Identifiers        []struct{ Value string }
	Replaces           string
	OnlyReturnExisting bool
}

func (r request) name() string {
	if len(r.Identifiers) == 0 {
		return ""
	}
	return r.Identifiers[0].Value
}

// peek reads a request without using up its body. What it cannot read
// stays empty, and is for Pebble to refuse.
func peek(r *http.Request) (asked request) {
	var envelope struct{ Protected, Payload string }
	_ = json.Unmarshal(rereadBody(r), &envelope)
	for _, part := range []string{envelope.Payload, envelope.Protected} {
		decoded, _ := base64.RawURLEncoding.DecodeString(part)
		_ = json.Unmarshal(decoded, &asked)
	}
	return asked
}

// refusalOf gives the limit or the test's Refusal that a request meets, or nil.
func (s *Server) refusalOf(r *http.Request, asked request) *Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refusal := s.limiter.admit(r, asked); refusal != nil {
		s.limited = append(s.limited, refusal.detail)
		return refusal
	}
	for i, refusal := range s.refusals {
		refused := newOrderPath
		if refusal.Download {
			refused = certificatePath
		}
		if !strings.HasPrefix(r.URL.Path, refused) || refusal.Name != asked.name() && refusal.Name != AnyName {
			continue
		}
		if refusal.Times--; refusal.Times == 0 {
			s.refusals = slices.Delete(s.refusals, i, i+1)
		}
		if refusal.Status == http.StatusInternalServerError || refusal.Status == http.StatusServiceUnavailable {
			refusal.RetryAfter = cmp.Or(refusal.RetryAfter, s.limiter.ServerErrorWait)
		}
		return refusal
	}
	return nil
}

func freshNonce(pebble http.Handler, r *http.Request) string {
	reply := httptest.NewRecorder()
	pebble.ServeHTTP(reply, httptest.NewRequestWithContext(r.Context(), http.MethodHead, noncePath, nil))
	return reply.Header().Get("Replay-Nonce")
}

func (r Refusal) write(w http.ResponseWriter, name string) {
	if r.RetryAfter > 0 {
		setRetryAfter(w, r.RetryAfter)
	}
	if r.Status == http.StatusTooManyRequests {
		writeProblem(w, r.Status, "rateLimited", cmp.Or(r.detail, "too many certificates already issued for "+name))
		return
	}
	writeProblem(w, r.Status, "serverInternal", cmp.Or(r.detail, "the authority cannot take orders now"))
}

func setRetryAfter(w http.ResponseWriter, wait time.Duration) {
	w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
}

func writeProblem(w http.ResponseWriter, status int, kind, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		Type   string `json:"type"`
		Detail string `json:"detail"`
		Status int    `json:"status"`
	}{"urn:ietf:params:acme:error:" + kind, detail, status})
}

// beforeFinalize notes an order and sets its lifetime, as Pebble's own
// lifetimes are fixed when it starts.
func (s *Server) beforeFinalize(orderID string) {
	order := s.store.GetOrderByID(orderID)
	if order == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	order.Lock()
	defer order.Unlock()
	s.finalized = append(s.finalized, orderID)
	lifetime := s.lifetimes[AnyName]
	for _, id := range order.Identifiers {
		if own := s.lifetimes[id.Value]; own > 0 {
			lifetime = own
		}
	}
	if lifetime > 0 && !order.BeganProcessing {
		order.NotAfter = time.Now().Add(lifetime).UTC().Format(time.RFC3339)
	}
}
