package l7

import (
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// exchange is one request and its answer.
type exchange struct {
	conn *conn
	in   *http.Request
	out  countingWriter
	body requestBody

	callerHeaders http.Header
	backend       *backend
	transport     http.RoundTripper
	record        Record
}

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	c, _ := r.Context().Value(connKey{}).(*conn)
	x := &exchange{conn: c, in: r, out: countingWriter{ResponseWriter: w}}
	x.record = Record{Site: c.site.name, Method: r.Method, Host: r.Host}
	if p.observe != nil {
		// Deferred, because a broken stream ends the handler by panicking.
		defer x.report(time.Now())
	}
	x.record.Caller, x.callerHeaders = c.identify(r.Context())

	if c.site.handler != nil {
		x.delegate(c.site.handler)
		return
	}
	t := c.site.table.Load()
	route, refused := x.route(t)
	switch {
	case refused != nil:
		x.refuse(refused)
	case !c.arrival.TLS && t.plain == towlinev1.PlainRedirect:
		x.redirect()
	default:
		x.forward(route.backend)
	}
}

func (x *exchange) route(t *table) (*route, *refusal) {
	if x.in.Method == http.MethodConnect {
		return nil, refuseConnect
	}
	var ok bool
	if x.record.Path, ok = rawPath(x.in); !ok {
		return nil, refuseTarget
	}
	return t.match(routeHost(x.in.Host), x.record.Path)
}

func (x *exchange) refuse(r *refusal) {
	x.answering(r.status)
	http.Error(&x.out, r.text, r.status)
}

func (x *exchange) redirect() {
	location := "https://" + withoutPort(x.in.Host) + x.record.Path
	if _, query, ok := strings.Cut(x.in.RequestURI, "?"); ok {
		location += "?" + query
	}
	x.answering(http.StatusMovedPermanently)
	x.out.Header().Set("Location", location)
	x.out.WriteHeader(http.StatusMovedPermanently)
}

func (x *exchange) forward(b *backend) {
	x.backend, x.record.Service = b, b.Service
	if x.in.ProtoMajor == 1 && x.in.ContentLength != 0 {
		// Without this, the first byte of the answer would end the upload.
		// It fails only for writers that are not the server's own.
		_ = http.NewResponseController(&x.out).EnableFullDuplex()
	}
	proxy := httputil.ReverseProxy{
		Rewrite:        x.rewrite,
		Transport:      x,
		ModifyResponse: x.answered,
		ErrorHandler:   x.failed,
		BufferPool:     &buffers,
		ErrorLog:       x.conn.site.proxy.errorLog,
	}
	proxy.ServeHTTP(&x.out, x.in)
}

// rewrite runs after the headers that Connection names have been removed, so
// a client cannot remove the ones set here.
func (x *exchange) rewrite(pr *httputil.ProxyRequest) {
	out := pr.Out
	stripReserved(out.Header)
	stripReserved(out.Trailer)
	maps.Copy(out.Header, x.callerHeaders)
	out.Header.Set("X-Forwarded-Host", x.in.Host)
	if tunnelsHTTP(out.Header.Get("Upgrade")) {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}

	x.transport, out.URL.Scheme = x.conn.site.proxy.transports.pick(x.backend.Protocol, out)
	out.URL.RawQuery = x.in.URL.RawQuery
	setRawPath(out.URL, x.in.Host, x.record.Path)
	if out.Body != nil {
		x.body.from, out.Body = out.Body, &x.body
	}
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
	return x.backend.roundTrip(x.transport, req)
}

func (x *exchange) answered(resp *http.Response) error {
	x.answering(resp.StatusCode)
	if _, ok := resp.Header["Content-Type"]; !ok {
		// Keep the server from guessing one.
		x.out.Header()["Content-Type"] = nil
	}
	return nil
}

func (x *exchange) failed(_ http.ResponseWriter, _ *http.Request, err error) {
	x.record.Err = err
	if x.in.Context().Err() != nil {
		x.record.Status = StatusClientClosed
		// A client that only half-closed must not be sent an empty 200.
		panic(http.ErrAbortHandler)
	}
	x.conn.site.proxy.log.V(1).Info("Backend failed", "site", x.record.Site, "service", x.backend.Service, "cause", err)
	x.refuse(x.backend.explain(err))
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
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	b.bytes.Add(int64(n))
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
