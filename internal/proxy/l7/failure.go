package l7

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/reach"
)

// failureLogPeriod is the least time between two lines about one backend of a Site.
const failureLogPeriod = 10 * time.Second

// causeOf names the error of a request to a backend.
func causeOf(err error) wire.Cause {
	switch {
	case isDialError(err):
		return reach.DialCause(err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return wire.CauseNotTLS
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return wire.CauseUntrusted
	}
	return wire.CauseNoAnswer
}

var causeTexts = map[wire.Cause]string{
	wire.CauseRefused:     "refused the connection",
	wire.CauseUnreachable: "could not be reached",
	wire.CauseNotTLS:      "does not speak TLS on this port",
	wire.CauseUntrusted:   "has a certificate that could not be verified",
	wire.CauseNoAnswer:    "closed the connection or gave no valid answer",
}

// explain words a failure for the client, who is not told cluster addresses.
func (b *backend) explain(err error) *refusal {
	if errors.Is(err, errNoAddress) && !b.Down {
		return &refusal{http.StatusServiceUnavailable, "the route is closed: the events of its Ingress or Gateway say why"}
	}
	if errors.Is(err, errNoAddress) || b.Down && isDialError(err) {
		return &refusal{http.StatusServiceUnavailable, "Service " + b.Service + " has no ready endpoint"}
	}
	if alert := tlsAlert(err); alert != "" {
		return &refusal{http.StatusBadGateway, "Service " + b.Service + " refused the TLS handshake: " + alert}
	}
	return &refusal{http.StatusBadGateway, "Service " + b.Service + " " + causeTexts[causeOf(err)]}
}

// failureLog limits the lines about one backend.
type failureLog struct {
	seldom rate.Sometimes
	count  atomic.Int64
}

// logFailure counts the requests since its last line. It leaves out an error that may quote the request or its answer.
func (s *Site) logFailure(service string, answer *refusal, err error) {
	found, _ := s.failures.LoadOrStore(service, &failureLog{seldom: rate.Sometimes{Interval: failureLogPeriod}})
	log := found.(*failureLog)
	log.count.Add(1)
	log.seldom.Do(func() {
		if causeOf(err) == wire.CauseNoAnswer {
			err = nil
		}
		s.proxy.log.Error(err, "Backend failed",
			"site", s.name, "service", service, "status", answer.status, "cause", answer.text, "requests", log.count.Swap(0))
	})
}

// begin starts a request's Attempt at one address. A mirror's copy has no client connection, and is not noted.
func (b *backend) begin(req *http.Request, address string) reach.Attempt {
	c, _ := req.Context().Value(connKey{}).(*conn)
	if c == nil {
		return reach.Attempt{}
	}
	to, _ := netip.ParseAddrPort(address) // It was parsed when the backend was compiled.
	return c.site.proxy.reach.Begin(c.site.name, reach.Target{Network: "tcp", Address: to}, b)
}

// conclude blames the backend only for what a client cannot bring about by leaving, or with a faulty header or upload.
// Apps drop some requests of strangers on purpose, so one from Funnel that gets no answer proves nothing.
func conclude(at reach.Attempt, req *http.Request, err error) {
	if err == nil {
		at.Reached()
		return
	}
	ended := context.Cause(req.Context())
	c, _ := req.Context().Value(connKey{}).(*conn)
	public := c != nil && c.arrival.Origin == FromFunnel
	unanswered := !public && req.Body == nil && (errors.Is(ended, errTimeout) || ended == nil && isHangUp(err))
	if cause := causeOf(err); unanswered || ended == nil && cause != wire.CauseNoAnswer {
		at.Failed(cause)
	} else {
		at.Doubt()
	}
}

// Probe asks "OPTIONS *", which is about the server and no resource of it. Any answer will do.
func (b *backend) Probe(ctx context.Context, target reach.Target) wire.Cause {
	address := target.Address.String()
	if usable := b.usable(); usable != b.endpoints && !usable.Has(address) {
		return "" // The address may have passed to another Pod, and takes no requests.
	}
	req := &http.Request{Method: http.MethodOptions, URL: &url.URL{Path: "*"}, Header: http.Header{"User-Agent": {"towline-probe"}}}
	transport, scheme := b.transport(req)
	resp, err := transport.RoundTrip(addressed(context.WithValue(ctx, hastyKey{}, true), req, scheme, address))
	if b.unverified && tlsAlert(err) == alertUnrecognizedName {
		return "" // A probe names no host, and callers do.
	}
	if err != nil {
		return causeOf(err)
	}
	_ = resp.Body.Close()
	return ""
}
