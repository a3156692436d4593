package l7

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// seatIDSize is how many bytes of its hash name a seat.
const seatIDSize = 12

// sessions keeps a rule's clients with their endpoints. A token names a seat
// and the time at which it was given, and every replica reads it alike. It is
// not signed: a client that alters one only picks among the endpoints of a rule that admits it.
type sessions struct {
	towlinev1.Session
	// shares has targets of no weight too, which keep their sessions and get no new ones.
	shares []sessionShare
	// seats are keyed by their IDs. Most rules of a table see no request, so they are found at the first.
	seats func() map[string]seat
}

type sessionShare struct {
	target    *target
	addresses []string
}

// seat is one endpoint of one target.
type seat struct {
	target  *target
	address string
}

// seatKey is the context key of the address that a request's session is with.
type seatKey struct{}

func newSessions(spec *towlinev1.Session) *sessions {
	if spec == nil {
		return nil
	}
	s := &sessions{Session: *spec}
	s.seats = sync.OnceValue(func() map[string]seat {
		seats := map[string]seat{}
		for _, share := range s.shares {
			for _, address := range share.addresses {
				at := seat{share.target, address}
				seats[s.idAmong(seats, at)] = at
			}
		}
		return seats
	})
	return s
}

// add gives seats to a target. Behind a cluster IP whose endpoints are not listed, a session keeps only its Service.
func (s *sessions) add(t *target, spec towlinev1.Backend) {
	if s == nil || t == nil || t.backend == nil {
		return
	}
	share := sessionShare{t, spec.Addresses}
	if t.backend.clusterIP != nil {
		share.addresses = spec.Endpoints
	}
	s.shares = append(s.shares, share)
}

func (s *sessions) idOf(at seat) string {
	hash := hmac.New(sha256.New, []byte(s.Salt))
	hash.Write([]byte(at.target.backend.Service + " " + at.address))
	return hex.EncodeToString(hash.Sum(nil)[:seatIDSize])
}

// idAmong gives the ID that a seat has in seats, or else a free one. Targets
// with one Service share their endpoints, so each later one's ID is a dash longer.
func (s *sessions) idAmong(seats map[string]seat, at seat) string {
	id := s.idOf(at)
	for seats[id].target != nil && seats[id] != at {
		id += "-"
	}
	return id
}

// find gives the seat of a request's session, or the zero seat.
func (s *sessions) find(r *http.Request) seat {
	if s == nil {
		return seat{}
	}
	now := time.Now()
	if s.Header {
		return s.read(r.Header.Get(s.Name), now)
	}
	for _, cookie := range r.CookiesNamed(s.Name) {
		if found := s.read(cookie.Value, now); found.target != nil {
			return found
		}
	}
	return seat{}
}

func (s *sessions) read(token string, now time.Time) seat {
	id, given, _ := strings.Cut(token, ".")
	began, err := strconv.ParseInt(given, 10, 64)
	if err != nil || s.Lifetime != nil && now.Sub(time.UnixMilli(began)) >= s.Lifetime.Duration {
		return seat{}
	}
	return s.seats()[id]
}

// keep gives the client a token for the endpoint that answered, unless it has one. The
// cluster IP that stands in for endpoints has no seat, so an earlier token outlasts it.
func (s *sessions) keep(x *exchange, resp *http.Response) {
	if s == nil {
		return
	}
	at := seat{x.target, resp.Request.URL.Host}
	if at == x.seat {
		return
	}
	id := s.idAmong(s.seats(), at)
	if s.seats()[id].target == nil {
		return
	}
	token := id + "." + strconv.FormatInt(time.Now().UnixMilli(), 10)
	if s.Header {
		resp.Header.Set(s.Name, token)
		return
	}
	cookie := http.Cookie{Name: s.Name, Value: token, Path: "/", HttpOnly: true, Secure: x.conn.arrival.TLS, SameSite: http.SameSiteLaxMode}
	if s.Permanent && s.Lifetime != nil {
		cookie.MaxAge = max(1, int(s.Lifetime.Seconds()))
	}
	resp.Header.Add("Set-Cookie", cookie.String())
}

// prefer has a request tried at the seat's endpoint first.
func (at seat) prefer(req *http.Request) *http.Request {
	if at.target == nil {
		return req
	}
	return req.WithContext(context.WithValue(req.Context(), seatKey{}, at.address))
}

// preferredBy gives the address of a request's seat, or "".
func preferredBy(req *http.Request) string {
	address, _ := req.Context().Value(seatKey{}).(string)
	return address
}
