// Package fault makes an HTTP server misbehave on request, and logs its calls.
package fault

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Fault says which calls to disturb, and how. Empty criteria match every call.
// The effects apply in the order of their fields.
type Fault struct {
	Method string
	// Path is a [path.Match] pattern for the end of the URL's path, such as
	// "/keys", "/device/*", "/vip-services/svc:web" or "/machine/set-dns".
	Path string
	// ClientID matches the credential that makes the call.
	ClientID string
	// BodyContains matches the request body, for instance by a tag.
	BodyContains string
	// When matches what the other criteria cannot. It is asked last, one call at a time.
	When func(Call) bool
	// Times is the number of calls to disturb. Zero means until removed.
	Times int

	// Before runs first, with no lock held. It may block, or write to the
	// tailnet, to put another writer between a client's read and its write.
	Before func(Call)
	// Delay holds the call. If the client gives up meanwhile, it has no effect.
	Delay time.Duration
	// Status refuses the call, with Message and RetryAfter if they are set.
	Status     int
	Message    string
	RetryAfter time.Duration
	// After runs once the call has taken effect, before the client hears of it.
	After func(Call)
	// Reply spoils the answer. Unless Status is set, the call has taken effect.
	Reply Reply
	// Body replaces the answer's body, for instance with a partial listing.
	Body string
}

// Reply is a way to spoil an answer.
type Reply int

// The ways to spoil an answer.
const (
	ReplyIntact Reply = iota
	// ReplyLost breaks the connection instead of answering.
	ReplyLost
	// ReplyEmpty keeps the status and sends no body.
	ReplyEmpty
	// ReplyMalformed keeps the status and sends a body that is not JSON.
	ReplyMalformed
)

// Call is one request.
type Call struct {
	Time                time.Time
	Method, Path, Query string
	ClientID            string
	From                netip.Addr
	// Body is left empty for token requests, which hold secrets.
	Body string
	// Status is what the server answered or meant to, and 0 if the client left first.
	Status int
	// ReplyBytes is the size of the answer's body.
	ReplyBytes int
	// Faulted says that a fault disturbed the call.
	Faulted bool
}

// IsWrite reports whether the call asks to change the tailnet.
func (c Call) IsWrite() bool { return c.Method != http.MethodGet && !isTokenPath(c.Path) }

func isTokenPath(p string) bool { return strings.Contains(p, "/oauth/") }

// Injector holds faults and the log of calls. The zero value is ready to use.
type Injector struct {
	mu     sync.Mutex
	faults []*Injected
	calls  []Call
}

// Injected is a fault that is in force.
type Injected struct {
	fault    Fault
	injector *Injector
	hits     atomic.Int64
}

// Hits returns the number of calls that the fault has disturbed.
func (f *Injected) Hits() int { return int(f.hits.Load()) }

// Remove ends the fault.
func (f *Injected) Remove() {
	f.injector.mu.Lock()
	defer f.injector.mu.Unlock()
	f.injector.faults = slices.DeleteFunc(f.injector.faults, func(other *Injected) bool { return other == f })
}

// Inject puts a fault in force. Of several that match a call, the oldest applies.
func (in *Injector) Inject(f Fault) *Injected {
	in.mu.Lock()
	defer in.mu.Unlock()
	injected := &Injected{fault: f, injector: in}
	in.faults = append(in.faults, injected)
	return injected
}

// Calls returns the finished API calls, in the order in which they finished.
func (in *Injector) Calls() []Call {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.calls)
}

// take returns the fault for a call, and counts the hit.
func (in *Injector) take(c Call) (Fault, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, f := range in.faults {
		if (f.fault.Times == 0 || f.Hits() < f.fault.Times) && f.fault.matches(c) {
			f.hits.Add(1)
			return f.fault, true
		}
	}
	return Fault{}, false
}

func (f Fault) matches(c Call) bool {
	return (f.Method == "" || f.Method == c.Method) &&
		(f.ClientID == "" || f.ClientID == c.ClientID) &&
		strings.Contains(c.Body, f.BodyContains) &&
		(f.Path == "" || matchesEnd(f.Path, c.Path)) &&
		(f.When == nil || f.When(c))
}

func matchesEnd(pattern, urlPath string) bool {
	pattern = strings.TrimPrefix(pattern, "/")
	for more := true; more; {
		_, urlPath, more = strings.Cut(urlPath, "/")
		if ok, _ := path.Match(pattern, urlPath); ok {
			return true
		}
	}
	return false
}

// API applies faults to next and logs each call. identify names a call's client.
func API(in *Injector, next http.Handler, identify func(*http.Request) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := readCall(r)
		call.ClientID = identify(r)
		f, faulted := in.take(call)
		reply := f.run(call, next, r)
		call.Faulted = faulted
		if reply != nil {
			call.Status, call.ReplyBytes = reply.Code, reply.Body.Len()
		}
		// Log before answering, so that a client finds its own call in the log.
		in.mu.Lock()
		in.calls = append(in.calls, call)
		in.mu.Unlock()
		f.send(w, reply)
	})
}

// Streams applies faults to next, whose undisturbed answers may be streams.
// It logs nothing.
func Streams(in *Injector, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := readCall(r)
		f, _ := in.take(call)
		if f.Status != 0 || f.After != nil || f.Reply != ReplyIntact || f.Body != "" {
			f.send(w, f.run(call, next, r))
		} else if f.hold(call, r) {
			next.ServeHTTP(w, r)
		}
	})
}

// readCall describes r, and leaves its body ready to be read again.
func readCall(r *http.Request) Call {
	call := Call{Time: time.Now(), Method: r.Method, Path: r.URL.Path, Query: r.URL.RawQuery}
	if from, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		call.From = from.Addr().Unmap()
	}
	body, _ := io.ReadAll(r.Body) // the handler refuses a body that was cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	if !isTokenPath(call.Path) {
		call.Body = string(body)
	}
	return call
}

// hold runs the hook and the delay, and reports whether the client still waits.
func (f Fault) hold(call Call, r *http.Request) bool {
	if f.Before != nil {
		f.Before(call)
	}
	if f.Delay == 0 {
		return true
	}
	select {
	case <-time.After(f.Delay):
		return true
	case <-r.Context().Done():
		return false
	}
}

// run returns the answer to a call, or nil if the client has left.
func (f Fault) run(call Call, next http.Handler, r *http.Request) *httptest.ResponseRecorder {
	if !f.hold(call, r) {
		return nil
	}
	reply := httptest.NewRecorder()
	if f.Status == 0 {
		if next.ServeHTTP(reply, r); f.After != nil {
			f.After(call)
		}
		return reply
	}
	if f.RetryAfter > 0 {
		reply.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(f.RetryAfter.Seconds()))))
	}
	reply.Header().Set("Content-Type", "application/json")
	reply.WriteHeader(f.Status)
	if f.Message == "" {
		f.Message = http.StatusText(f.Status)
	}
	_ = json.NewEncoder(reply).Encode(struct {
		Message string `json:"message"`
	}{f.Message})
	return reply
}

func (f Fault) send(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	if reply == nil || f.Reply == ReplyLost {
		panic(http.ErrAbortHandler) // net/http's way to drop the connection
	}
	body := reply.Body.String()
	switch {
	case f.Body != "":
		body = f.Body
	case f.Reply == ReplyEmpty:
		body = ""
	case f.Reply == ReplyMalformed:
		body = "<html><body>upstream connect error"
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = io.WriteString(w, body)
}
