// Package health serves a proxy's probes, metrics and profiles on the Pod's
// own network. None of it can be reached from the tailnet.
package health

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

// Any Pod can reach these ports. Prometheus keeps its connection between scrapes.
const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 16 << 10
)

// Options configure a Server.
type Options struct {
	// Addrs are where the probes and metrics are served.
	Addrs []string
	// DebugAddr is where profiles are served, while they are on.
	DebugAddr string
	PodIPs    []netip.Addr
	// HealthyWhileDraining is for an egress group, whose Pods learn from
	// each other's health answers where traffic goes.
	HealthyWhileDraining bool
}

// State is what the probes answer from.
type State struct {
	// HasAddress is true once the device has a tailnet address.
	HasAddress bool
	// NotReady says why the replica is not ready. It is empty when it is.
	NotReady string
	Draining bool
}

// Server is safe for concurrent use.
type Server struct {
	opts   Options
	probes *http.Server
	peers  sync.Map // path to func() wire.Peers
	trials sync.Map // prefix to Trials

	state   atomic.Pointer[State]
	metrics atomic.Pointer[http.Handler]
	preStop atomic.Pointer[http.HandlerFunc]

	// mu guards debug.
	mu    sync.Mutex
	debug *http.Server
}

// Listen starts a Server that is neither healthy nor ready.
func Listen(opts Options) (*Server, error) {
	s := &Server{opts: opts}
	s.SetState(State{NotReady: "starting"})
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+wire.PathHealth, s.serveHealth)
	mux.HandleFunc("GET "+wire.PathReady, s.serveReady)
	mux.HandleFunc("GET "+wire.PathPreStop, s.servePreStop)
	mux.HandleFunc("GET "+wire.PathPeers, s.servePeers)
	mux.HandleFunc(trialsPattern, s.serveTrials)
	mux.HandleFunc("GET /metrics", s.serveMetrics)
	s.probes = limitedServer(mux)
	for _, addr := range opts.Addrs {
		if err := serve(s.probes, addr); err != nil {
			return nil, errors.Join(fmt.Errorf("serving health checks: %w", err), s.probes.Close())
		}
	}
	return s, nil
}

// Close stops serving.
func (s *Server) Close() error { return errors.Join(s.probes.Close(), s.SetDebug(false)) }

// SetState changes what the probes answer.
func (s *Server) SetState(state State) { s.state.Store(&state) }

// SetMetrics serves /metrics, or with nil stops doing so.
func (s *Server) SetMetrics(handler http.Handler) { s.metrics.Store(&handler) }

// SetPreStop sets the pre-stop hook. Until then the hook returns at once.
func (s *Server) SetPreStop(handler http.HandlerFunc) { s.preStop.Store(&handler) }

// SetDebug opens or closes the port for profiles.
func (s *Server) SetDebug(on bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if on == (s.debug != nil) {
		return nil
	}
	if !on {
		err := s.debug.Close()
		s.debug = nil
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := limitedServer(mux)
	if err := serve(server, s.opts.DebugAddr); err != nil {
		return fmt.Errorf("serving profiles: %w", err)
	}
	s.debug = server
	return nil
}

func limitedServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes}
}

func serve(server *http.Server, addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("stopped serving", "address", addr, "error", err)
		}
	}()
	return nil
}

// serveHealth names the Pod in every answer, so that a caller behind a Service
// can tell whose failure it sees.
func (s *Server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	for _, ip := range s.opts.PodIPs {
		w.Header().Set(wire.PodHeader(ip), ip.String())
	}
	switch state := s.state.Load(); {
	case !state.HasAddress:
		answer(w, "the device has no tailnet address")
	case state.Draining && !s.opts.HealthyWhileDraining:
		answer(w, "draining")
	default:
		answer(w, "")
	}
}

func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	state := *s.state.Load()
	if state.Draining {
		state.NotReady = "draining"
	}
	answer(w, state.NotReady)
}

func answer(w http.ResponseWriter, fault string) {
	if fault != "" {
		http.Error(w, fault, http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	handler := ptr.Deref(s.metrics.Load(), nil)
	if handler == nil {
		http.Error(w, "metrics are off: set spec.metrics.enable in the ProxyClass", http.StatusNotFound)
		return
	}
	handler.ServeHTTP(w, r)
}

func (s *Server) servePreStop(w http.ResponseWriter, r *http.Request) {
	if handler := ptr.Deref(s.preStop.Load(), nil); handler != nil {
		handler(w, r)
	}
}
