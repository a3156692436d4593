package l7

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/header"
)

// exchange is one request and its answer.
type exchange struct {
	conn *conn
	in   *http.Request
	out  countingWriter
	body requestBody
	// upload is set for an HTTP/2 body that counts against the Budget.
	upload *upload

	callerHeaders http.Header
	listener      *listener
	rule          *rule
	target        *target
	// seat is that of the caller's session, if any.
	seat              seat
	statedCertificate string
	// token is the signed identity, if any. owned are the headers of the target's Service.
	token    string
	owned    ownedHeaders
	approval approval
	// path is for the backend, or for a redirect.
	path string
	// deadline ends the exchange with the backend. It is nil without a timeout.
	deadline *time.Timer
	record   Record
}

var errTimeout = errors.New("the route's timeout has passed")

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	c, _ := r.Context().Value(connKey{}).(*conn)
	x := &exchange{conn: c, in: r, out: countingWriter{ResponseWriter: w}}
	x.record = Record{Site: c.site.name, Method: r.Method, Host: r.Host}
	if p.observe != nil {
		// Deferred, because a broken stream ends the handler by panicking.
		defer x.report(time.Now())
	}
	t := c.site.table.Load()
	x.record.Caller, x.callerHeaders = c.identify(r.Context(), t.guarded)

	if c.site.handler != nil {
		x.delegate(c.site.handler)
		return
	}
	if x.answersEarly(t) || x.answersPreflight(t) {
		return
	}
	refused := x.route(t)
	if refused == nil {
		refused = x.admit(t)
	}
	switch {
	case refused == refuseCaller:
		x.refuse(x.forbidden())
	case refused != nil:
		x.refuse(refused)
	case x.target.backend == nil:
		x.redirect(x.target.filters)
	default:
		x.forward()
	}
}

// route chooses the listener, rule, target and path.
func (x *exchange) route(t *table) (refused *refusal) {
	if x.record.Path, refused = checkedPath(x.in); refused != nil {
		return refused
	}
	q := question{Request: x.in, host: routeHost(x.in.Host), caller: &x.record.Caller, stated: x.callerHeaders}
	if x.listener, refused = t.listenerFor(x.conn.arrival.Port, q.host, x.conn.serverName); refused != nil {
		return refused
	}
	if refused = x.checkCertificate(); refused != nil {
		return refused
	}
	q.certificate = x.statedCertificate
	if x.rule, refused = x.listener.route(&q, x.record.Path); refused != nil {
		return refused
	}
	if x.rule.refused {
		return refuseRule
	}
	if x.seat = x.rule.sessions.find(x.in); x.seat.target != nil {
		x.target = x.seat.target
	} else if x.target = x.conn.logins.targetFor(x.rule); x.target == nil {
		return refuseInvalid
	}
	if x.path, refused = x.target.filters.changePath(x.record.Path, x.rule.path.text); refused != nil {
		return refused
	}
	if x.target.backend != nil {
		x.path, refused = x.listener.settle(&q, x.rule, x.record.Path, x.path)
	} else if x.in.Host == "" && x.target.filters.host == "" {
		// The Location's host would be the start of the path.
		refused = refuseHost
	}
	return refused
}

func (x *exchange) refuse(r *refusal) {
	x.answering(r.status)
	x.cors().share(x.out.Header(), x.in.Header)
	r.write(&x.out, x.in)
}

func (x *exchange) redirect(f *filters) {
	status := cmp.Or(int(f.redirect.Status), http.StatusFound)
	x.answering(status)
	x.out.Header().Set("Location", f.location(x.in, x.conn.arrival, x.path))
	f.cors.share(x.out.Header(), x.in.Header)
	f.response.apply(x.out.Header())
	x.out.WriteHeader(status)
}

func (x *exchange) forward() {
	x.record.Service = x.target.backend.Service
	req := x.seat.prefer(x.in)
	if x.rule.timeout > 0 {
		ctx, cancel := context.WithCancelCause(req.Context())
		defer cancel(nil)
		x.deadline = time.AfterFunc(x.rule.timeout, func() { cancel(errTimeout) })
		defer x.deadline.Stop()
		req = req.WithContext(ctx)
	}
	if x.in.ProtoMajor == 1 && x.in.ContentLength != 0 {
		// Without this, the first byte of the answer would end the upload.
		// It fails only for writers that are not the server's own.
		_ = http.NewResponseController(&x.out).EnableFullDuplex()
	}
	if x.in.ProtoMajor == 2 && x.in.ContentLength != 0 && x.conn.uploads.budget != nil {
		x.upload = x.conn.uploads.begin(x.in.Body)
		defer x.upload.end()
	}
	proxy := httputil.ReverseProxy{
		Rewrite:        x.rewrite,
		Transport:      x,
		ModifyResponse: x.answered,
		ErrorHandler:   x.failed,
		BufferPool:     &buffers,
		ErrorLog:       x.conn.site.proxy.errorLog,
	}
	proxy.ServeHTTP(relayWriter{x}, req)
}

// rewrite runs after the headers that Connection names have been removed, so
// a client cannot remove the ones set here.
func (x *exchange) rewrite(pr *httputil.ProxyRequest) {
	out := pr.Out
	header.StripReserved(out.Header)
	header.StripReserved(out.Trailer)
	x.owned.approved.applyTo(out) // Before the filters, as a route may set them itself.
	maps.Copy(out.Header, x.callerHeaders)
	header.SetHost(out.Header, x.in.Host)
	if x.statedCertificate != "" {
		out.Header.Set(clientCertificateHeader, x.statedCertificate)
	}
	if tunnelsHTTP(out.Header.Get("Upgrade")) {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}

	x.record.Caller.passCapabilities(out.Header, x.listener.guard.PassCapabilities(), x.rule.guard.PassCapabilities())

	f := x.target.filters
	if f != nil {
		out.Host = cmp.Or(f.host, out.Host)
		f.request.applyTo(out)
	}
	x.vouch(out)
	out.URL.RawQuery = x.in.URL.RawQuery
	setRawPath(out.URL, x.path)
	if out.Body != nil {
		x.body.from, out.Body = out.Body, &x.body
	}
	if x.upload != nil {
		x.body.from = x.upload
	}
	if f != nil {
		x.conn.site.proxy.mirror(f.mirrors, out, x.conn.arrival.Source.Addr())
	}
	pr.Out = x.keepRequest(out)
}

// tunnelsHTTP reports whether an upgrade would carry further requests, whose
// paths and headers would then reach the backend unchecked.
func tunnelsHTTP(upgrade string) bool {
	for protocol := range strings.SplitSeq(strings.ToLower(upgrade), ",") {
		name, _, _ := strings.Cut(strings.TrimSpace(protocol), "/")
		if name == "h2c" || name == "h2" || name == "http" || name == "tls" {
			return true
		}
	}
	return false
}

// RoundTrip sends the rewritten request.
func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	if x.rule.retry != nil {
		return x.rule.retry.roundTrip(req, x.send)
	}
	return x.send(req)
}

func (x *exchange) send(req *http.Request) (*http.Response, error) {
	if step := loginStepOf(req.Header); step != noLogin || x.conn.logins.begun.Load() {
		return x.roundTripAlone(req, step)
	}
	return x.target.backend.roundTrip(req, x.conn.arrival.Source.Addr())
}

func (x *exchange) answered(resp *http.Response) error {
	if resp.StatusCode < http.StatusContinue {
		// http.Transport lets it through, and the server would panic.
		return fmt.Errorf("%d is no status", resp.StatusCode)
	}
	if x.body.overLimit() {
		return errTooLarge
	}
	for _, cookie := range x.approval.cookies {
		resp.Header.Add("Set-Cookie", cookie)
	}
	x.answering(resp.StatusCode)
	if x.upload != nil {
		x.upload.markAnswered()
	}
	if x.deadline != nil && resp.StatusCode == http.StatusSwitchingProtocols {
		x.deadline.Stop() // The request is over, and what follows is not bounded.
	}
	if f := x.target.filters; f != nil {
		f.cors.share(resp.Header, x.in.Header)
		f.response.apply(resp.Header)
	}
	x.rule.sessions.keep(x, resp)
	x.keepAnswer(resp)
	if _, ok := resp.Header["Content-Type"]; !ok {
		// Keep the server from guessing one.
		x.out.Header()["Content-Type"] = nil
	}
	return nil
}

// abortIfGone notes a failure, and ends the handler if the client has left.
func (x *exchange) abortIfGone(err error) {
	x.record.Err = err
	if x.in.Context().Err() != nil {
		x.record.Status = StatusClientClosed
		// A client that only half-closed must not be sent an empty 200.
		panic(http.ErrAbortHandler)
	}
}

func (x *exchange) failed(_ http.ResponseWriter, req *http.Request, err error) {
	if x.abortIfGone(err); x.body.overLimit() {
		x.refuse(x.body.tooLarge())
		return
	}
	x.conn.site.proxy.log.V(1).Info("Request failed", "site", x.record.Site, "service", x.record.Service, "cause", err)
	answer := x.target.backend.explain(err)
	if errors.Is(err, errTimeout) || errors.Is(context.Cause(req.Context()), errTimeout) {
		answer = refuseTimeout
	}
	x.conn.site.logFailure(x.record.Service, answer, err)
	x.refuse(answer)
}

// answering notes the status, and decides whether the connection is kept.
func (x *exchange) answering(status int) {
	x.record.Status = status
	// An HTTP/1 connection cannot be reused while an upload may be left on it.
	unread := x.in.ProtoMajor == 1 && x.body.from != nil && !x.body.ended.Load()
	if status != http.StatusSwitchingProtocols && (unread || x.conn.site.draining()) {
		// The HTTP/2 server turns this into a graceful GOAWAY.
		x.out.Header().Set("Connection", "close")
	}
	if x.in.ProtoMajor == 1 && x.in.ContentLength != 0 && status != http.StatusSwitchingProtocols {
		x.conn.lingers.Store(!x.body.ended.Load())
	}
}

func (x *exchange) report(start time.Time) {
	x.record.Duration = time.Since(start)
	x.record.BytesIn, x.record.BytesOut = x.body.bytes.Load(), x.out.bytes
	x.conn.site.proxy.observe(x.record)
}

// requestBody counts an upload, and outlives a failed dial.
type requestBody struct {
	from  io.Reader
	bytes atomic.Int64
	ended atomic.Bool
	// limit, if above 0, is the most that it gives. A longer one never ends well.
	limit int64
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if b.bytes.Add(int64(n)); b.overLimit() {
		return 0, errTooLarge
	}
	if err == io.EOF {
		b.ended.Store(true)
	}
	return n, err
}

// Close does nothing: the server closes the real body.
func (b *requestBody) Close() error { return nil }

type countingWriter struct {
	http.ResponseWriter
	bytes int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	w.bytes += int64(n)
	return n, err
}

// Unwrap lets http.ResponseController flush and hijack.
func (w *countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
