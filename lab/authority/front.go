package authority

import (
	"bytes"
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
	"sync"
	"time"
)

// Pebble's paths, which it does not export.
const (
	noncePath       = "/nonce-plz"
	newOrderPath    = "/order-plz"
	orderPath       = "/my-order/"
	finalizePath    = "/finalize-order/"
	renewalInfoPath = "/draft-ietf-acme-ari-03/renewalInfo/"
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
}

// Refusal makes the authority refuse new orders.
type Refusal struct {
	// Name is a DNS name or [AnyName].
	Name string
	// Status is 429 for a rate limit, or a 5xx.
	Status     int
	RetryAfter time.Duration
	// Times is the number of orders to refuse. Zero means until removed.
	Times int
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
	mux.HandleFunc("POST "+newOrderPath, func(w http.ResponseWriter, r *http.Request) { s.newOrder(w, r, pebble) })
	mux.HandleFunc("POST "+finalizePath, func(w http.ResponseWriter, r *http.Request) {
		orderID := path.Base(r.URL.Path)
		s.beforeFinalize(orderID)
		// Let's Encrypt sends this and Pebble does not. Stock tailscaled polls the order there.
		w.Header().Set("Location", "https://"+r.Host+orderPath+orderID)
		pebble.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET "+renewalInfoPath, s.renewalInfo)
	return inTurns(mux)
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

func (s *Server) newOrder(w http.ResponseWriter, r *http.Request, pebble http.Handler) {
	order := peekOrder(r)
	reply := httptest.NewRecorder()
	if refusal, ok := s.takeRefusal(order.Name); ok {
		refusal.write(reply, order.Name, freshNonce(pebble, r))
	} else {
		pebble.ServeHTTP(reply, r)
	}
	order.Status = reply.Code
	s.mu.Lock()
	s.orders = append(s.orders, order)
	s.mu.Unlock()
	replay(reply, w)
}

// peekOrder reads a new order without using up its body. What it cannot read
// stays empty, and is for Pebble to refuse.
func peekOrder(r *http.Request) Order {
	body := rereadBody(r)
	var envelope struct{ Payload string }
	var payload struct {
		Identifiers []struct{ Value string }
		Replaces    string
	}
	_ = json.Unmarshal(body, &envelope)
	decoded, _ := base64.RawURLEncoding.DecodeString(envelope.Payload)
	_ = json.Unmarshal(decoded, &payload)

	order := Order{Time: time.Now(), Replaces: payload.Replaces}
	if len(payload.Identifiers) > 0 {
		order.Name = payload.Identifiers[0].Value
	}
	return order
}

func (s *Server) takeRefusal(name string) (Refusal, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, r := range s.refusals {
		if r.Name != name && r.Name != AnyName {
			continue
		}
		if r.Times--; r.Times == 0 {
			s.refusals = slices.Delete(s.refusals, i, i+1)
		}
		return *r, true
	}
	return Refusal{}, false
}

func freshNonce(pebble http.Handler, r *http.Request) string {
	reply := httptest.NewRecorder()
	pebble.ServeHTTP(reply, httptest.NewRequestWithContext(r.Context(), http.MethodHead, noncePath, nil))
	return reply.Header().Get("Replay-Nonce")
}

func (r Refusal) write(w http.ResponseWriter, name, nonce string) {
	w.Header().Set("Replay-Nonce", nonce)
	if r.RetryAfter > 0 {
		setRetryAfter(w, r.RetryAfter)
	}
	if r.Status == http.StatusTooManyRequests {
		writeProblem(w, r.Status, "rateLimited", "too many certificates already issued for "+name)
		return
	}
	writeProblem(w, r.Status, "serverInternal", "the authority cannot take orders now")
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
