package headscale

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/lab/internal/selfsigned"
)

// openFront listens for TLS, with a certificate that is its own authority.
func (s *Server) openFront(addr netip.Addr) (net.Listener, error) {
	cert, err := selfsigned.New(x509.Certificate{Subject: pkix.Name{CommonName: "Headscale in the lab"},
		IsCA: true, BasicConstraintsValid: true}, addr)
	if err != nil {
		return nil, err
	}
	front, err := tls.Listen("tcp", netip.AddrPortFrom(addr, 0).String(), &tls.Config{Certificates: []tls.Certificate{cert}})
	if err != nil {
		return nil, err
	}
	s.cleanup.Add(func() error { _ = front.Close(); return nil }) // relay may have closed it
	s.URL, s.CA = "https://"+front.Addr().String(), selfsigned.PEM(cert)
	return front, nil
}

// relay passes requests on until the Server is closed.
func (s *Server) relay(front net.Listener) {
	// Clients that are killed or cut off are no news.
	silent, transport := log.New(io.Discard, "", 0), &http.Transport{}
	behind := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: s.plain}) },
		Transport:    transport,
		ErrorLog:     silent,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	mux := http.NewServeMux()
	mux.Handle("/", s.uplink.guard(behind))
	mux.Handle("/api/", s.uplink.guard(fault.Streams(&s.Faults, behind)))
	mux.Handle("/derp", behind)
	mux.Handle("/derp/", behind)
	server := &http.Server{Handler: mux, ErrorLog: silent, ReadHeaderTimeout: time.Minute}
	s.SetOutage(false)
	s.cleanup.Add(func() error {
		s.SetOutage(true)
		transport.CloseIdleConnections()
		return server.Close()
	})
	go func() { _ = server.Serve(front) }() // ends only by Close
}

// SetOutage starts or ends an outage, in which every connection to the control protocol
// and the API is dropped. DERP, STUN and the Server's own methods keep working.
func (s *Server) SetOutage(down bool) {
	s.uplink.mu.Lock()
	defer s.uplink.mu.Unlock()
	switch {
	case down:
		s.uplink.cut()
	case s.uplink.up == nil || s.uplink.up.Err() != nil:
		s.uplink.up, s.uplink.cut = context.WithCancel(context.Background())
	}
}

// uplink ends requests, upgraded ones too, for as long as it is cut.
type uplink struct {
	mu  sync.Mutex
	up  context.Context
	cut context.CancelFunc
}

func (u *uplink) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u.mu.Lock()
		up := u.up
		u.mu.Unlock()
		if up.Err() != nil {
			panic(http.ErrAbortHandler)
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(up, cancel)()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}
