package l7

import (
	"net/http"
	"slices"
	"strings"
)

// net/http writes some headers by rules of its own, whatever a message holds under their canonical
// names. Over HTTP/1.1 it leaves these spellings alone, which mean the same to the other end.
const (
	verbatimLength = "Content-length"
	verbatimType   = "Content-type"
	verbatimAgent  = "User-agent"
)

// keepRequest undoes what net/http would change in a rewritten request.
func (x *exchange) keepRequest(out *http.Request) *http.Request {
	if x.statesEmptyBody() && !getsLength(out.Method) {
		out.Header[verbatimLength] = x.in.Header["Content-Length"] // S3 clients sign it.
	}
	if agents := out.Header["User-Agent"]; len(agents) > 1 || len(agents) == 1 && agents[0] == "" {
		out.Header[verbatimAgent], out.Header["User-Agent"] = agents, []string{""}
	}
	return withTrailersOf(x.in, out)
}

// statesEmptyBody is false for any other length. The HTTP/2 server leaves that unchecked on a request without
// a body, and a backend that believed it would take the start of the next caller's request for the body.
func (x *exchange) statesEmptyBody() bool {
	return x.in.ContentLength == 0 && slices.Equal(x.in.Header["Content-Length"], []string{"0"})
}

// getsLength reports whether net/http gives a request without a body Content-Length: 0.
func getsLength(method string) bool {
	return method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch
}

// keepAnswer undoes what net/http would change in an answer.
func (x *exchange) keepAnswer(resp *http.Response) {
	if resp.StatusCode == http.StatusNotModified && resp.ProtoMajor == 2 {
		// The HTTP/2 client would miss the body that Content-Length describes.
		_ = resp.Body.Close()
		resp.Body = http.NoBody
	}
	switch {
	case x.in.ProtoMajor == 2 && resp.Header["Content-Length"] == nil:
		x.out.Header()["Content-Length"] = nil // Keep the server from adding one.
	case x.in.ProtoMajor == 1 && len(resp.Trailer) > 0 && resp.ContentLength >= 0 && x.in.Method != http.MethodHead:
		resp.Header.Del("Content-Length") // HTTP/1.1 has trailers only after chunks.
	}
	if resp.StatusCode < http.StatusBadRequest {
		return
	}
	if x.body.from != nil && resp.Close && resp.ContentLength < 0 && len(resp.TransferEncoding) == 0 {
		resp.Body = endedByReset{resp.Body}
	}
	if changes := x.forcedChanges(resp); changes != nil {
		resp.Header.Add("Proxy-Status", `towline; details="`+strings.Join(changes, ", and ")+`"`) // RFC 9209
	}
}

// forcedChanges lists what net/http could not send as it came, as that may be why a backend refuses.
func (x *exchange) forcedChanges(resp *http.Response) (changes []string) {
	if x.in.ContentLength == 0 && getsLength(x.in.Method) && !x.statesEmptyBody() {
		changes = append(changes, "Content-Length: 0 was added")
	}
	if resp.ProtoMajor == 2 && resp.Request.Header[verbatimLength] != nil { //nolint:staticcheck // The spelling is meant.
		changes = append(changes, "Content-Length: 0 was left out over HTTP/2")
	}
	if resp.ProtoMajor == 2 && resp.Request.Header[verbatimAgent] != nil { //nolint:staticcheck // The spelling is meant.
		changes = append(changes, "an empty or second User-Agent was left out over HTTP/2")
	}
	if sendable(x.path) != x.path {
		changes = append(changes, "a path that begins with two slashes was percent-encoded")
	}
	return changes
}

// relayWriter takes a backend's answers to the caller.
type relayWriter struct{ x *exchange }

func (w relayWriter) Header() http.Header         { return w.x.out.Header() }
func (w relayWriter) Write(p []byte) (int, error) { return w.x.out.Write(p) }

// Unwrap lets http.ResponseController flush and hijack.
func (w relayWriter) Unwrap() http.ResponseWriter { return &w.x.out }

func (w relayWriter) WriteHeader(status int) {
	switch in := w.x.in; {
	case status < http.StatusOK && !in.ProtoAtLeast(1, 1):
		return // An HTTP/1.0 caller would take it for the final answer.
	case status == http.StatusContinue && in.ContentLength != 0 && in.Header["Expect"] != nil:
		return // The server says it as the upload is first read.
	case status == http.StatusNotModified && in.ProtoMajor == 1:
		h := w.Header()
		h[verbatimLength], h[verbatimType] = h["Content-Length"], h["Content-Type"]
	}
	w.x.out.WriteHeader(status)
}
