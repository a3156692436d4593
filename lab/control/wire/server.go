// Package wire speaks Tailscale's control protocol to clients, in front of a
// [model.Tailnet]: HTTP/2 inside a Noise channel that starts as an HTTP upgrade.
package wire

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"tailscale.com/control/controlbase"
	"tailscale.com/control/controlhttp/controlhttpserver"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/types/logger"

	"github.com/towline-k8s/towline/lab/control/model"
)

// Config holds what a [Server] needs. Every field is required.
type Config struct {
	Tailnet *model.Tailnet
	DERPMap *tailcfg.DERPMap
	// SetTXT publishes an ACME challenge.
	SetTXT func(name, value string)
	// Wrap is laid around the handler inside the Noise channel.
	Wrap func(http.Handler) http.Handler
	Logf logger.Logf
}

// Server serves the control protocol.
type Server struct {
	config   Config
	key      key.MachinePrivate
	inner    *http.Server
	upgraded *connQueue
	serving  sync.WaitGroup

	mu        sync.Mutex
	streams   map[key.MachinePublic]*stream
	questions map[string]*question
	overlaps  []key.MachinePublic
}

type machineKeyContext struct{}

// New returns a running server. Use [Server.Mount] to make it reachable.
func New(config Config) *Server {
	s := &Server{
		config: config, key: key.NewMachine(), upgraded: newConnQueue(),
		streams: map[key.MachinePublic]*stream{}, questions: map[string]*question{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /machine/register", withJSON(s.register))
	mux.HandleFunc("POST /machine/map", withJSON(s.serveMap))
	mux.HandleFunc("POST /machine/set-dns", withJSON(s.setDNS))
	mux.HandleFunc("POST /machine/update-health", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	mux.HandleFunc("POST "+answerPath+"{id}", s.receiveAnswer)

	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	s.inner = &http.Server{
		Handler:   config.Wrap(mux),
		Protocols: &protocols,
		// A device that dies without closing its connection is noticed in 15 s.
		HTTP2:    &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 10 * time.Second},
		ErrorLog: log.New(logger.FuncWriter(config.Logf), "control: ", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, machineKeyContext{}, conn.(*controlbase.Conn).Peer())
		},
	}
	s.serving.Go(func() { _ = s.inner.Serve(s.upgraded) }) // ends only by Close
	return s
}

// Mount adds the protocol's two public endpoints to mux.
func (s *Server) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /key", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, tailcfg.OverTLSPublicKeyResponse{PublicKey: s.key.Public()})
	})
	mux.HandleFunc("/ts2021", func(w http.ResponseWriter, r *http.Request) {
		conn, err := controlhttpserver.AcceptHTTP(r.Context(), w, r, s.key, nil)
		if err != nil {
			s.config.Logf("control: upgrade from %s: %v", r.RemoteAddr, err)
			return
		}
		s.upgraded.add(conn)
	})
}

// Close drops every client.
func (s *Server) Close() error {
	err := s.inner.Close()
	s.serving.Wait()
	return err
}

func machineKey(r *http.Request) key.MachinePublic {
	machine, _ := r.Context().Value(machineKeyContext{}).(key.MachinePublic)
	return machine
}

func (s *Server) register(w http.ResponseWriter, r *http.Request, req tailcfg.RegisterRequest) {
	if req.Followup != "" {
		<-r.Context().Done() // nobody ever logs in by browser
		return
	}
	reply, err := s.config.Tailnet.Register(machineKey(r), req)
	switch {
	case errors.Is(err, model.ErrLoginRequired):
		reply.AuthURL = "http://" + r.Host + "/login"
	case err != nil:
		reply.Error = err.Error()
	}
	writeJSON(w, reply)
}

func (s *Server) setDNS(w http.ResponseWriter, r *http.Request, req tailcfg.SetDNSRequest) {
	id := model.Identity{Machine: machineKey(r), Node: req.NodeKey}
	if err := s.config.Tailnet.CheckChallenge(id, req.Type, req.Name); err != nil {
		writeError(w, err)
		return
	}
	s.config.SetTXT(req.Name, req.Value)
	writeJSON(w, tailcfg.SetDNSResponse{})
}

func withJSON[T any](serve func(http.ResponseWriter, *http.Request, T)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var req T
		if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
			http.Error(w, "invalid request: "+err.Error(), http.StatusBadRequest)
			return
		}
		serve(w, r, req)
	}
}

func writeJSON(w http.ResponseWriter, reply any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply) // the client has gone
}

func writeError(w http.ResponseWriter, err error) {
	status := http.StatusForbidden
	if errors.As(err, new(*model.NotFoundError)) {
		status = http.StatusNotFound
	}
	http.Error(w, err.Error(), status)
}

// connQueue is a listener for connections that were accepted elsewhere.
type connQueue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newConnQueue() *connQueue {
	return &connQueue{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *connQueue) add(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		_ = conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *connQueue) Addr() net.Addr { return &net.TCPAddr{} }
