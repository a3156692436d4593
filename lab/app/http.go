// Package app is the backend that the lab's tests and demo expose: an HTTP, WebSocket and gRPC
// server that describes what it receives, and TCP and UDP echo servers.
package app

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// The default ports of the program.
const (
	HTTPPort  = 8080 // HTTP/1.1, h2c and gRPC
	HTTPSPort = 8443 // the same, with a self-signed certificate
	EchoPort  = 7000 // TCP and UDP
	ProxyPort = 7001 // TCP with a PROXY protocol header
)

// Reply describes a request and who answered it.
type Reply struct {
	Name       string      `json:"name"`
	Pod        string      `json:"pod"`
	Method     string      `json:"method"`
	Path       string      `json:"path"`
	URI        string      `json:"uri"` // as it was sent, with the query
	Host       string      `json:"host"`
	Proto      string      `json:"proto"`
	TLS        bool        `json:"tls"`
	Headers    http.Header `json:"headers"`
	RemoteAddr string      `json:"remoteAddr"`
	LocalAddr  string      `json:"localAddr"`
	BodyLength int64       `json:"bodyLength"`
	BodySHA256 string      `json:"bodySHA256"`
}

// Handler answers every request with a Reply in JSON, except these:
//
//	/ws                      echoes WebSocket messages
//	/events?interval=100ms   sends server-sent events "data: 0", "data: 1" and so on for ever
//	/bytes?n=1024            sends n bytes
//	/sink                    reads the body, and does nothing with it
//	/slow?delay=1s           sends the Reply after the delay
//	/readyz                  is 200 or 503; POST /readyz?ready=false changes that
//	gRPC                     the health service, which follows /readyz
//
// Every response names the Pod in its header X-Pod.
type Handler struct {
	name, pod string
	unready   atomic.Bool
	health    *health.Server
	grpc      *grpc.Server
}

// NewHandler returns a Handler that is ready, and gives name and pod in its replies.
func NewHandler(name, pod string) *Handler {
	h := &Handler{name: name, pod: pod, health: health.NewServer(), grpc: grpc.NewServer()}
	grpc_health_v1.RegisterHealthServer(h.grpc, h.health)
	return h
}

// NewServer returns a server for handler that speaks HTTP/1.1 and HTTP/2, with or without TLS.
func NewServer(handler http.Handler) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{Handler: handler, Protocols: &protocols, ReadHeaderTimeout: time.Minute}
}

// SetReady changes the answer of /readyz and of the gRPC health service.
func (h *Handler) SetReady(ready bool) {
	h.unready.Store(!ready)
	if ready {
		h.health.Resume()
	} else {
		h.health.Shutdown()
	}
}

// ServeHTTP does without a ServeMux, which would clean the paths that tests want to see unchanged.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Pod", h.pod)
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		h.grpc.ServeHTTP(w, r)
		return
	}
	var err error
	switch r.URL.Path {
	case "/ws":
		echoWebSocket(w, r)
	case "/events":
		err = sendEvents(w, r)
	case "/bytes":
		err = sendBytes(w, r)
	case "/sink":
		_, err = io.Copy(io.Discard, r.Body)
	case "/slow":
		err = h.describeSlowly(w, r)
	case "/readyz":
		err = h.readiness(w, r)
	default:
		err = h.describe(w, r)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func (h *Handler) describe(w http.ResponseWriter, r *http.Request) error {
	hash := sha256.New()
	length, err := io.Copy(hash, r.Body)
	if err != nil {
		return fmt.Errorf("reading the body: %w", err)
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(Reply{
		Name: h.name, Pod: h.pod,
		Method: r.Method, Path: r.URL.Path, URI: r.RequestURI, Host: r.Host, Proto: r.Proto, TLS: r.TLS != nil,
		Headers: r.Header, RemoteAddr: r.RemoteAddr, LocalAddr: fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)),
		BodyLength: length, BodySHA256: hex.EncodeToString(hash.Sum(nil)),
	})
}

func (h *Handler) describeSlowly(w http.ResponseWriter, r *http.Request) error {
	delay, err := duration(r, "delay", time.Second)
	if err != nil {
		return err
	}
	select {
	case <-r.Context().Done():
		return r.Context().Err()
	case <-time.After(delay):
		return h.describe(w, r)
	}
}

func (h *Handler) readiness(w http.ResponseWriter, r *http.Request) error {
	if r.Method == http.MethodPost {
		ready, err := strconv.ParseBool(r.URL.Query().Get("ready"))
		if err != nil {
			return fmt.Errorf("ready must be true or false: %w", err)
		}
		h.SetReady(ready)
	} else if h.unready.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	return nil
}

func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return // Accept has answered
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(64 << 20)
	for {
		kind, message, err := conn.Read(r.Context())
		if err != nil || conn.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}

func sendEvents(w http.ResponseWriter, r *http.Request) error {
	interval, err := duration(r, "interval", 100*time.Millisecond)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for n := 0; ; n++ {
		// A failed write ends the request's context.
		_, _ = fmt.Fprintf(w, "data: %d\n\n", n)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return nil
		case <-time.After(interval):
		}
	}
}

var zeros [64 << 10]byte

func sendBytes(w http.ResponseWriter, r *http.Request) error {
	n, err := strconv.ParseUint(r.URL.Query().Get("n"), 10, 63)
	if err != nil {
		return fmt.Errorf("n must be a number of bytes: %w", err)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatUint(n, 10))
	for n > 0 && err == nil {
		chunk := min(n, uint64(len(zeros)))
		_, err = w.Write(zeros[:chunk])
		n -= chunk
	}
	return err
}

func duration(r *http.Request, parameter string, fallback time.Duration) (time.Duration, error) {
	text := r.URL.Query().Get(parameter)
	if text == "" {
		return fallback, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%s must be a positive duration such as 250ms, not %q", parameter, text)
	}
	return d, nil
}
