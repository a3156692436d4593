package l7

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/test/must"
)

// eachPairing runs a test for every kind of caller, with an HTTP/1.1 and an HTTP/2 backend.
func eachPairing(t *testing.T, handler http.HandlerFunc, test func(t *testing.T, c *client, kind clientKind, h2Backend bool)) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		for name, protocol := range map[string]towlinev1.BackendProtocol{"to HTTP/1.1": towlinev1.BackendHTTP, "to h2c": towlinev1.BackendH2C} {
			t.Run(name, func(t *testing.T) {
				b := at(startBackend(t, handler))
				b.Protocol = protocol
				c := kind.connect(t, startSite(t, startProxy(t, Options{}), everything(b)), Arrival{})
				c.Transport.(*http.Transport).DisableCompression = true
				test(t, c, kind, protocol == towlinev1.BackendH2C)
			})
		}
	})
}

// plainTo gives the address of a site without TLS in front of a backend.
func plainTo(t *testing.T, b towlinev1.Backend) string {
	return open(t, startSite(t, startProxy(t, Options{}), everything(b)), Arrival{})
}

// callersOwn leaves out the headers that the proxy states.
func callersOwn(h http.Header) http.Header {
	for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP"} {
		h.Del(name)
	}
	return h
}

func TestABackendGetsTheCallersHeadersAndNoOthers(t *testing.T) {
	eachPairing(t, showHeaders, func(t *testing.T, c *client, kind clientKind, _ bool) {
		for _, want := range []http.Header{{}, {
			"User-Agent": {"a/1"}, "Accept-Encoding": {"br"}, "Te": {"trailers"}, "Cookie": {`a=1; b="2 3"; c`}, "Empty": {""}, "Twice": {"2", "1"},
		}} {
			req := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, c.url, nil))
			req.Header = want.Clone()
			req.Header.Set("User-Agent", want.Get("User-Agent"))
			resp, err := c.Do(req)
			got := shownHeaders(t, read(t, resp, err))
			if scheme, _, _ := strings.Cut(c.url, ":"); got.Get("X-Forwarded-Proto") != scheme {
				t.Errorf("X-Forwarded-Proto is %q over %s", got.Get("X-Forwarded-Proto"), kind.name)
			}
			if diff := cmp.Diff(want, callersOwn(got)); diff != "" {
				t.Error(diff)
			}
		}
	})
}

func TestHeadersThatGoWouldRewriteReachAnHTTP1Backend(t *testing.T) {
	seen := make(chan http.Header, 1)
	c := dial(t, plainTo(t, at(startBackend(t, func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header }))))
	for _, method := range []string{"GET", "HEAD", "DELETE", "OPTIONS", "PUT", "POST", "MKCOL"} {
		for lines, want := range map[string]http.Header{
			"User-Agent:":                    {"User-Agent": {""}},
			"User-Agent: a\r\nUser-Agent: b": {"User-Agent": {"a", "b"}},
			"Cookie: a=1;b=2\r\nCookie: c=3": {"Cookie": {"a=1;b=2", "c=3"}},
		} {
			must.Get(fmt.Fprintf(c, "%s / HTTP/1.1\r\nHost: web\r\nContent-Length: 0\r\n%s\r\n\r\n", method, lines))
			resp, err := http.ReadResponse(bufio.NewReader(c), &http.Request{Method: method})
			read(t, resp, err)
			want.Set("Content-Length", "0")
			if diff := cmp.Diff(want, callersOwn(receive(t, seen))); diff != "" {
				t.Errorf("%s: %s", method, diff)
			}
		}
	}
}

func TestALengthWithoutItsBodyReachesNoBackend(t *testing.T) {
	stated := make(chan int64, 1)
	backend := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		stated <- r.ContentLength
		w.Header().Set("Connection", "close")
	})
	request := get("web", "/")
	request.more = []string{"content-length", "200"}
	request.sendTo(t, startSite(t, startProxy(t, Options{}), everything(at(backend))))
	if length := receive(t, stated); length != 0 {
		t.Errorf("the backend expects %d bytes, which would be another request's", length)
	}
}

func TestARefusalSaysWhatCouldNotBeSentAsItCame(t *testing.T) {
	address := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/fine" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	for _, tc := range []struct {
		protocol         towlinev1.BackendProtocol
		line, more, want string
	}{
		{towlinev1.BackendH2C, "DELETE /", "Content-Length: 0", "Content-Length: 0 was left out"},
		{towlinev1.BackendH2C, "GET /", "User-Agent: a\r\nUser-Agent: b", "User-Agent"},
		{towlinev1.BackendHTTP, "POST /", "A: b", "Content-Length: 0 was added"},
		{towlinev1.BackendHTTP, "GET //a|b", "A: b", "percent-encoded"},
		{towlinev1.BackendH2C, "DELETE /fine", "Content-Length: 0", ""},
		{towlinev1.BackendH2C, "PUT /", "Content-Length: 0", ""},
		{towlinev1.BackendHTTP, "DELETE /", "Content-Length: 0", ""},
	} {
		b := at(address)
		b.Protocol = tc.protocol
		got := sendRaw(t, dial(t, plainTo(t, b)), tc.line+" HTTP/1.1", "Host: web", tc.more).header.Get("Proxy-Status")
		if !strings.Contains(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("%+v: Proxy-Status is %q", tc, got)
		}
	}
}

func TestTrailersPassBothWays(t *testing.T) {
	eachPairing(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		body := must.Get(json.Marshal(r.Trailer))
		if w.Header().Set("Trailer", "Verdict"); r.ProtoMajor == 2 {
			w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		}
		_, _ = w.Write(body)
		w.Header().Set("Verdict", "good")
	}, func(t *testing.T, c *client, kind clientKind, _ bool) {
		req := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPut, c.url, strings.NewReader("upload")))
		if req.Trailer = (http.Header{"Checksum": {"1", "2"}, "X-Real-Ip": {"forged"}}); !kind.http2 {
			req.ContentLength = -1
		}
		resp, err := c.Do(req)
		if got := read(t, resp, err); got.body != `{"Checksum":["1","2"]}` || resp.Trailer.Get("Verdict") != "good" {
			t.Errorf("the backend got the trailers %s, and the caller %v", got.body, resp.Trailer)
		}
	})
}

func TestAnAnswerWithoutABodyKeepsItsHeaders(t *testing.T) {
	eachPairing(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/unmeasured" {
			return
		}
		length, kind := "Content-Length", "Content-Type"
		if r.ProtoMajor == 1 && r.Method == http.MethodGet {
			length, kind = "content-length", "content-type" // Or this server would drop them.
		}
		w.Header()[length], w.Header()[kind], w.Header()["Set-Cookie"] = []string{"1234"}, []string{"a/b"}, []string{"b=1", "a=2"}
		if r.Method == http.MethodGet {
			w.WriteHeader(http.StatusNotModified)
		}
	}, func(t *testing.T, c *client, _ clientKind, _ bool) {
		described := http.Header{"Content-Length": {"1234"}, "Content-Type": {"a/b"}, "Set-Cookie": {"b=1", "a=2"}}
		for _, tc := range []struct {
			method, path string
			want         http.Header
		}{{http.MethodHead, "/", described}, {http.MethodGet, "/", described}, {http.MethodHead, "/unmeasured", http.Header{}}} {
			resp, err := c.Do(must.Get(http.NewRequestWithContext(t.Context(), tc.method, c.url+tc.path, nil)))
			must.Succeed(t, err)
			_ = resp.Body.Close()
			resp.Header.Del("Date")
			if diff := cmp.Diff(tc.want, resp.Header); diff != "" {
				t.Errorf("%s %s: %s", tc.method, tc.path, diff)
			}
		}
	})
}

func TestACallerIsToldToContinueOnce(t *testing.T) {
	// The backend says so late, when the proxy has stopped waiting and said so itself.
	c := dial(t, plainTo(t, at(startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if raw, upload, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.CopyN(io.Discard, upload, r.ContentLength)
			_, _ = io.WriteString(raw, "HTTP/1.1 100 Continue\r\n\r\n"+plainOK)
			_ = raw.Close()
		}
	}))))
	in := bufio.NewReader(c)
	must.Get(io.WriteString(c, "PUT / HTTP/1.1\r\nHost: web\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"))
	if first := must.Get(http.ReadResponse(in, nil)); first.StatusCode != http.StatusContinue {
		t.Fatalf("the first answer is %s", first.Status)
	}
	must.Get(io.WriteString(c, "it"))
	resp, err := http.ReadResponse(in, nil)
	if got := read(t, resp, err); got.body != "ok" {
		t.Errorf("the second answer is %+v", got)
	}
}

func TestAnHTTP10CallerGetsNoHints(t *testing.T) {
	backend := startScripted(t, "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"+plainOK)
	if got := sendRaw(t, dial(t, plainTo(t, at(backend.address))), "GET /script HTTP/1.0", "Host: web"); got.body != "ok" {
		t.Errorf("got %+v", got)
	}
}

// startImpatient is a backend that answers a request's head and closes, so that the unread upload resets the connection.
func startImpatient(t *testing.T, answer string, secure bool) towlinev1.Backend {
	ln := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = ln.Close() })
	go func() {
		for raw, err := ln.Accept(); err == nil; raw, err = ln.Accept() {
			c := raw
			if secure {
				c = tls.Server(raw, &tls.Config{GetCertificate: getCertificate})
			}
			if _, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
				_, _ = io.WriteString(c, answer)
			}
			_ = raw.Close()
		}
	}()
	b := at(ln.Addr().String())
	if secure {
		b.Protocol = towlinev1.BackendHTTPS
	}
	return b
}

const tooLarge = "HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno"

func TestAnEarlyAnswerOutlivesTheBackendsReset(t *testing.T) {
	upload := make([]byte, 4<<20)
	eachClient(t, func(t *testing.T, kind clientKind) {
		for name, b := range map[string]towlinev1.Backend{
			"plain":            startImpatient(t, tooLarge, false),
			"TLS":              startImpatient(t, tooLarge, true),
			"without a length": startImpatient(t, "HTTP/1.0 413 Too Large\r\n\r\nno", false),
		} {
			c := kind.connect(t, startSite(t, startProxy(t, Options{}), everything(b)), Arrival{})
			for range 8 {
				if got := c.send(t, http.MethodPut, "/", bytes.NewReader(upload)); got.status != 413 || got.body != "no" {
					t.Fatalf("%s: got %d %q", name, got.status, got.body)
				}
			}
		}
	})
}

func TestACallerThatReadsOnlyAfterItsUploadGetsAnEarlyAnswer(t *testing.T) {
	upload := make([]byte, 32<<20) // More than the sockets hold.
	for want, b := range map[int]towlinev1.Backend{413: startImpatient(t, tooLarge, false), 503: at()} {
		c := dial(t, plainTo(t, b))
		must.Get(fmt.Fprintf(c, "PUT / HTTP/1.1\r\nHost: web\r\nContent-Length: %d\r\n\r\n", len(upload)))
		_, err := c.Write(upload)
		must.Succeed(t, err)
		resp, err := http.ReadResponse(bufio.NewReader(c), nil)
		if got := read(t, resp, err); got.status != want {
			t.Errorf("got %+v, want %d", got, want)
		}
	}
}

func TestATLSBackendIsAskedForTheRequestsHost(t *testing.T) {
	for _, protocol := range []string{"h2", "http/1.1"} {
		var handshakes atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.TLS.ServerName)
		}))
		server.TLS = &tls.Config{NextProtos: []string{protocol}, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if handshakes.Add(1); !strings.HasSuffix(hello.ServerName, ".example") {
				return &tls.Config{}, nil // Without a certificate, the name is not recognised.
			}
			return nil, nil
		}}
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		b := at(server.Listener.Addr().String())
		b.Protocol = towlinev1.BackendHTTPS
		c := dial(t, plainTo(t, b))
		const refused, rounds = "Service app refused the TLS handshake: unrecognized name\n", 10
		for range rounds {
			for host, want := range map[string]string{"a.example": "a.example", "B.example.:8443": "b.example"} {
				if got := sendRaw(t, c, "GET / HTTP/1.1", "Host: "+host); got.body != want {
					t.Fatalf("%s, %s: got %d %q", protocol, host, got.status, got.body)
				}
			}
		}
		if handshakes.Load() == 2*rounds {
			t.Errorf("%s: no connection was used again", protocol)
		}
		for _, host := range []string{"other", "192.0.2.1", strings.Repeat("a", 300) + ".example"} {
			if got := sendRaw(t, c, "GET / HTTP/1.1", "Host: "+host); got.status != http.StatusBadGateway || got.body != refused {
				t.Errorf("%s, %.20s: got %d %q", protocol, host, got.status, got.body)
			}
		}
	}
}
