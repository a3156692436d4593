// Package authority runs an ACME certificate authority, Pebble, in this process.
// It validates DNS-01 challenges against records that the control server hands
// it. Tests can shorten lifetimes, ask for renewal, refuse orders and list them.
package authority

import (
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

	mu           sync.Mutex
	orders       []Order
	refusals     []*Refusal
	lifetimes    map[string]time.Duration
	finalized    []string        // order IDs
	overdue      map[string]bool // by certificate ID
	pollInterval time.Duration
}

// Start starts an authority.
func Start(opts Options) (*Server, error) {
	opts = opts.withDefaults()
	logger := log.New(logWriter(opts.Logf), "authority: ", 0)
	s := &Server{
		store:        db.NewMemoryStore(),
		lifetimes:    map[string]time.Duration{},
		overdue:      map[string]bool{},
		pollInterval: defaultPollInterval,
	}
	if err := configurePebble(); err != nil {
		return nil, fmt.Errorf("configuring Pebble: %w", err)
	}
	tlsConfig, listenerPEM, err := listenerCertificate(opts.Addrs, opts.Hostnames)
	if err != nil {
		return nil, fmt.Errorf("making the authority's listener certificate: %w", err)
	}
	if s.zone, err = startZone(); err != nil {
		return nil, fmt.Errorf("starting the authority's DNS server: %w", err)
	}
	listeners, err := listen(opts)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the authority: %w", err), s.zone.close())
	}

	profiles := map[string]ca.Profile{"default": {ValidityPeriod: uint64(DefaultLifetime.Seconds())}}
	issuer := ca.New(logger, s.store, "", "ecdsa", 0, 1, profiles)
	validator := va.New(logger, 0, 0, false, s.zone.addr, s.store)
	pebble := wfe.New(logger, s.store, validator, issuer, []string{"pebble.letsencrypt.org"}, false, false, 0, 0)
	s.listenerPEM, s.rootPEM = listenerPEM, issuer.GetRootCert(0).PEM()
	s.http = &http.Server{Handler: s.front(pebble.Handler()), TLSConfig: tlsConfig, ErrorLog: logger, ReadHeaderTimeout: time.Minute}
	for _, ln := range listeners {
		s.urls = append(s.urls, "https://"+ln.Addr().String()+wfe.DirectoryPath)
		s.serving.Go(func() {
			if err := s.http.ServeTLS(ln, "", ""); !errors.Is(err, http.ErrServerClosed) {
				logger.Printf("serving on %s: %v", ln.Addr(), err)
			}
		})
	}
	return s, nil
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
		o.Logf = func(string, ...any) {}
	}
	return o
}

func listen(opts Options) (listeners []net.Listener, err error) {
	err = opts.InNamespace(func() error {
		for _, addr := range opts.Addrs {
			ln, err := net.Listen("tcp", netip.AddrPortFrom(addr, opts.Port).String())
			if err != nil {
				return err
			}
			listeners = append(listeners, ln)
		}
		return nil
	})
	if err != nil {
		for _, ln := range listeners {
			_ = ln.Close()
		}
		return nil, err
	}
	return listeners, nil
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

type logWriter func(format string, args ...any)

func (w logWriter) Write(p []byte) (int, error) {
	w("%s", p)
	return len(p), nil
}
