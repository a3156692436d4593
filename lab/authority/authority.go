// Package authority runs an ACME certificate authority, Pebble, in this process.
// It validates DNS-01 challenges against records that the control server hands
// it, and has Let's Encrypt's rate limits. Tests can shorten lifetimes, ask for
// renewal, refuse orders and list them.
package authority

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
	"tailscale.com/types/logger"

	"github.com/towline-k8s/towline/lab/internal/listen"
	"github.com/towline-k8s/towline/lab/internal/selfsigned"
)

// DefaultLifetime is the lifetime of a certificate unless a test sets another.
const DefaultLifetime = 90 * 24 * time.Hour

// Options configures a [Server]. The zero value serves on IPv4 loopback.
type Options struct {
	// Addrs are the addresses to serve ACME on.
	Addrs []netip.Addr
	// Port is the port on each of them. Zero picks one.
	Port uint16
	// Hostnames are further names for the listener's certificate.
	Hostnames []string
	// InNamespace, if set, must call open in the network namespace that has
	// Addrs. The process's own namespace must have a working loopback.
	InNamespace func(open func() error) error
	// Limits are those of [LetsEncrypt] unless set.
	Limits *Limits
	// Logf receives diagnostics. They are dropped by default.
	Logf func(format string, args ...any)
}

// Server is a running authority. Several can run at once, each with its own root.
type Server struct {
	store       *db.MemoryStore
	zone        *zone
	http        *http.Server
	serving     sync.WaitGroup
	urls        []string
	listenerPEM []byte
	rootPEM     []byte
	limiter     *limiter

	mu           sync.Mutex
	orders       []Order
	refusals     []*Refusal
	limited      []string
	lifetimes    map[string]time.Duration
	finalized    []string        // order IDs
	overdue      map[string]bool // by certificate ID
	pollInterval time.Duration
}

// Start starts an authority.
func Start(opts Options) (*Server, error) {
	opts = opts.withDefaults()
	logs := log.New(logger.FuncWriter(opts.Logf), "authority: ", 0)
	s := &Server{
		store:        db.NewMemoryStore(),
		limiter:      newLimiter(*cmp.Or(opts.Limits, &LetsEncrypt)),
		lifetimes:    map[string]time.Duration{},
		overdue:      map[string]bool{},
		pollInterval: defaultPollInterval,
	}
	if err := configurePebble(); err != nil {
		return nil, fmt.Errorf("configuring Pebble: %w", err)
	}
	cert, err := listenerCertificate(opts.Addrs, opts.Hostnames)
	if err != nil {
		return nil, fmt.Errorf("making the authority's listener certificate: %w", err)
	}
	if s.zone, err = startZone(); err != nil {
		return nil, fmt.Errorf("starting the authority's DNS server: %w", err)
	}
	var listeners []net.Listener
	err = opts.InNamespace(func() (err error) {
		listeners, err = listen.OnEach(opts.Addrs, opts.Port)
		return err
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the authority: %w", err), s.zone.close())
	}

	profiles := map[string]ca.Profile{"default": {ValidityPeriod: uint64(DefaultLifetime.Seconds())}}
	issuer := ca.New(logs, s.store, "", "ecdsa", 0, 1, profiles)
	validator := va.New(logs, 0, 0, false, s.zone.addr, s.store)
	pebble := wfe.New(logs, s.store, validator, issuer, []string{"pebble.letsencrypt.org"}, false, false, 0, 0)
	s.listenerPEM, s.rootPEM = selfsigned.PEM(cert), issuer.GetRootCert(0).PEM()
	tlsConfig := &tls.Config{Certificates: []tls.Certificate{cert}}
	s.http = &http.Server{Handler: s.front(pebble.Handler()), TLSConfig: tlsConfig, ErrorLog: logs, ReadHeaderTimeout: time.Minute}
	for _, ln := range listeners {
		s.urls = append(s.urls, "https://"+ln.Addr().String()+wfe.DirectoryPath)
		s.serving.Go(func() {
			if err := s.http.ServeTLS(ln, "", ""); !errors.Is(err, http.ErrServerClosed) {
				logs.Printf("serving on %s: %v", ln.Addr(), err)
			}
		})
	}
	return s, nil
}

// listenerCertificate is that of the ACME endpoint.
func listenerCertificate(addrs []netip.Addr, hostnames []string) (tls.Certificate, error) {
	return selfsigned.New(x509.Certificate{
		Subject:               pkix.Name{CommonName: "lab authority " + rand.Text()[:8]},
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		DNSNames:              hostnames,
	}, addrs...)
}

// configurePebble turns Pebble's deliberate flakiness off. Only the environment can.
var configurePebble = sync.OnceValue(func() error {
	return errors.Join(
		os.Setenv("PEBBLE_VA_NOSLEEP", "1"),
		os.Setenv("PEBBLE_WFE_NONCEREJECT", "0"),
		os.Setenv("PEBBLE_AUTHZREUSE", "0"),
	)
})

func (o Options) withDefaults() Options {
	if len(o.Addrs) == 0 {
		o.Addrs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	if o.InNamespace == nil {
		o.InNamespace = func(open func() error) error { return open() }
	}
	if o.Logf == nil {
		o.Logf = logger.Discard
	}
	return o
}

// DirectoryURL returns the ACME directory at the first address.
func (s *Server) DirectoryURL() string { return s.urls[0] }

// DirectoryURLs returns the ACME directory at each of [Options.Addrs].
func (s *Server) DirectoryURLs() []string { return s.urls }

// ListenerPEM returns the certificate that an ACME client must trust.
func (s *Server) ListenerPEM() []byte { return s.listenerPEM }

// RootPEM returns the root of the certificates that the authority issues.
func (s *Server) RootPEM() []byte { return s.rootPEM }

// SetTXT adds a TXT record, such as "_acme-challenge.web.lab.ts.net".
func (s *Server) SetTXT(name, value string) { s.zone.add(name, value) }

// Close stops the authority. Pebble cannot stop its validator, so one idle
// goroutine stays behind.
func (s *Server) Close() error {
	err := s.http.Close()
	s.serving.Wait()
	return errors.Join(err, s.zone.close())
}
