package authority

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

const week = 7 * 24 * time.Hour

// Limit is a token bucket, which holds Burst tokens and gains one in each Refill. The zero value is no limit.
type Limit struct {
	Burst  int
	Refill time.Duration
}

// Limits are an authority's rate limits. The zero value has none.
type Limits struct {
	// Accounts counts the new accounts of one address, and Orders the orders of one account.
	Accounts, Orders Limit
	// NewNames counts first certificates in one registered domain, which is a name without its first label.
	NewNames Limit
	// Duplicates counts the certificates for one name.
	Duplicates Limit
	// FailedValidations counts those of one name and account.
	FailedValidations Limit
	// These count one address's requests, and are answered with 503.
	NonceRequests, AccountRequests, OtherRequests Limit
	// ServerErrorWait is the Retry-After of a 500 or 503 whose Refusal names none.
	ServerErrorWait time.Duration
}

// LetsEncrypt has the limits of https://letsencrypt.org/docs/rate-limits/.
var LetsEncrypt = Limits{
	Accounts:          Limit{10, 18 * time.Minute},
	Orders:            Limit{300, 36 * time.Second},
	NewNames:          Limit{50, week / 50},
	Duplicates:        Limit{5, week / 5},
	FailedValidations: Limit{5, 12 * time.Minute},
	NonceRequests:     Limit{10, time.Second / 20},
	AccountRequests:   Limit{15, time.Second / 5},
	OtherRequests:     Limit{125, time.Second / 250},
	ServerErrorWait:   time.Minute,
}

// bucket is one Limit for one subject.
type bucket struct {
	Limit
	// of says what is counted, and for whom.
	of string
}

// limiter applies Limits. Requests take turns, so it has no lock.
type limiter struct {
	Limits
	tokens map[bucket]*rate.Limiter
	// The sets hold accounts' keys, certified names, and the URLs of failed authorizations.
	registered, certified, failed map[string]bool
	// placed has the request that made each order, by the order's finalize URL.
	placed map[string]request
}

func newLimiter(limits Limits) *limiter {
	return &limiter{
		Limits: limits, tokens: map[bucket]*rate.Limiter{}, placed: map[string]request{},
		registered: map[string]bool{}, certified: map[string]bool{}, failed: map[string]bool{},
	}
}

func (l *limiter) tokensOf(b bucket) *rate.Limiter {
	if l.tokens[b] == nil {
		l.tokens[b] = rate.NewLimiter(rate.Every(b.Refill), b.Burst)
	}
	return l.tokens[b]
}

func (l *limiter) spend(buckets ...bucket) {
	for _, b := range buckets {
		l.tokensOf(b).Reserve()
	}
}

// exhausted gives the refusal for the first bucket that is empty, or nil.
func (l *limiter) exhausted(status int, buckets ...bucket) *Refusal {
	for _, b := range buckets {
		if lacking := 1 - l.tokensOf(b).Tokens(); b.Burst > 0 && lacking > 0 {
			wait := max(time.Duration(lacking*float64(b.Refill)), time.Second)
			return &Refusal{Status: status, RetryAfter: wait, detail: fmt.Sprintf("too many %s (%d)", b.of, b.Burst)}
		}
	}
	return nil
}

func (l *limiter) accounts(r *http.Request) bucket {
	return bucket{l.Accounts, "new registrations from " + addressOf(r)}
}

func (l *limiter) orders(account string) bucket { return bucket{l.Orders, "new orders of " + account} }

func (l *limiter) failures(account, name string) bucket {
	return bucket{l.FailedValidations, "failed authorizations for " + name + " of " + account}
}

// issuance gives what the certificate of an order counts against.
func (l *limiter) issuance(order request) []bucket {
	if order.Replaces != "" {
		return nil
	}
	buckets := []bucket{{l.Duplicates, "certificates for exactly " + order.name()}}
	if _, domain, _ := strings.Cut(order.name(), "."); !l.certified[order.name()] {
		buckets = append(buckets, bucket{l.NewNames, "certificates already issued for " + domain})
	}
	return buckets
}

func (l *limiter) requests(r *http.Request) bucket {
	switch r.URL.Path {
	case noncePath:
		return bucket{l.NonceRequests, "requests for nonces from " + addressOf(r)}
	case newAccountPath:
		return bucket{l.AccountRequests, "requests for accounts from " + addressOf(r)}
	}
	return bucket{l.OtherRequests, "requests from " + addressOf(r)}
}

// admit gives the refusal of a request that is over a limit, or nil.
func (l *limiter) admit(r *http.Request, asked request) *Refusal {
	if refusal := l.exhausted(http.StatusServiceUnavailable, l.requests(r)); refusal != nil {
		return refusal
	}
	l.spend(l.requests(r))
	switch {
	case r.URL.Path == newAccountPath && !asked.OnlyReturnExisting && !l.registered[string(asked.Key)]:
		return l.exhausted(http.StatusTooManyRequests, l.accounts(r))
	case r.URL.Path == newOrderPath && asked.Replaces == "":
		return l.exhausted(http.StatusTooManyRequests,
			append(l.issuance(asked), l.orders(asked.Account), l.failures(asked.Account, asked.name()))...)
	}
	return nil
}

// charge counts what a request has brought about.
func (l *limiter) charge(r *http.Request, asked request, reply *httptest.ResponseRecorder) {
	var answer struct {
		// Status is a number in a problem, which then is not read.
		Status, Finalize string
		Identifier       struct{ Value string }
	}
	if json.Unmarshal(reply.Body.Bytes(), &answer) != nil {
		return
	}
	switch path := r.URL.Path; {
	case path == newAccountPath && reply.Code == http.StatusCreated:
		l.registered[string(asked.Key)] = true
		l.spend(l.accounts(r))
	case path == newOrderPath:
		l.placed[answer.Finalize] = asked
		l.spend(l.orders(asked.Account))
	case strings.HasPrefix(path, finalizePath):
		order := l.placed[answer.Finalize]
		l.spend(l.issuance(order)...)
		l.certified[order.name()] = true
	case strings.HasPrefix(path, authorizationPath) && answer.Status == "invalid" && !l.failed[path]:
		l.failed[path] = true
		l.spend(l.failures(asked.Account, answer.Identifier.Value))
	}
}

func addressOf(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}
