// Package control is a local model of Tailscale's hosted control plane. It
// speaks the real protocol to stock clients, serves the REST API, and runs DERP
// and STUN, all in this process.
//
//	server, err := control.Start(control.Options{})
//	cred := server.AddCredential(control.Credential{}) // for the REST API at server.URL()
//	key, err := server.CreateKey(control.KeySpec{})    // for a laptop
//	server.Inject(control.Fault{Method: "DELETE", Path: "/device/*", Status: 500, Times: 2})
package control

import (
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"tailscale.com/types/logger"

	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/lab/control/headscaleapi"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/lab/control/relay"
	"github.com/towline-k8s/towline/lab/control/restapi"
	"github.com/towline-k8s/towline/lab/control/wire"
	"github.com/towline-k8s/towline/lab/internal/listen"
)

// Options configures a [Server]. The zero value serves on IPv4 loopback.
type Options struct {
	// Addrs are the addresses to serve on: at most one of each family.
	Addrs []netip.Addr
	// Port is the port of the control protocol and the REST API. Zero picks one.
	Port uint16
	// InNamespace, if set, must call open in the network namespace that has Addrs.
	InNamespace func(open func() error) error

	// Domain is the MagicDNS suffix. It defaults to "lab.ts.net".
	Domain string
	// FailoverDelay is how long a disconnected primary keeps its addresses.
	// It defaults to two seconds.
	FailoverDelay time.Duration
	// EphemeralTimeout is how long an ephemeral device may stay offline.
	// It defaults to 30 minutes.
	EphemeralTimeout time.Duration
	// ServiceQuota is the most Services that the tailnet may have. It defaults to 10.
	ServiceQuota int

	// Headscale, if set, models Headscale instead: its rules and its v1 API.
	Headscale *model.Headscale

	// SetTXT receives the ACME challenge records that devices may publish.
	SetTXT func(name, value string)
	// Logf receives diagnostics. They are dropped by default.
	Logf func(format string, args ...any)
}

// Server is a running control plane. Most of its methods come from the tailnet,
// the credentials and the fault injector that it embeds.
type Server struct {
	*model.Tailnet
	*restapi.Credentials
	*fault.Injector

	endpoints []netip.AddrPort
	gate      gate
	wire      *wire.Server
	relay     *relay.Server
	http      *http.Server
	serving   sync.WaitGroup
}

// Start starts a control plane with no devices and no credentials.
func Start(opts Options) (*Server, error) {
	opts = opts.withDefaults()
	s := &Server{
		Tailnet: model.New(model.Config{
			Domain: opts.Domain, FailoverDelay: opts.FailoverDelay, EphemeralTimeout: opts.EphemeralTimeout,
			ServiceQuota: opts.ServiceQuota, Headscale: opts.Headscale,
		}),
		Credentials: new(restapi.Credentials),
		Injector:    new(fault.Injector),
	}
	var listeners []net.Listener
	err := opts.InNamespace(func() (err error) {
		if listeners, err = listen.OnEach(opts.Addrs, opts.Port); err != nil {
			return err
		}
		if s.relay, err = relay.Start(opts.Addrs, opts.Logf); err != nil {
			listen.CloseAll(listeners)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("starting the control server: %w", err)
	}

	s.wire = wire.New(wire.Config{
		Tailnet: s.Tailnet, DERPMap: s.relay.Map(model.DERPRegion), SetTXT: opts.SetTXT, Logf: opts.Logf,
		Wrap: func(next http.Handler) http.Handler { return fault.Streams(s.Injector, next) },
	})
	mux := http.NewServeMux()
	s.wire.Mount(mux)
	if opts.Headscale != nil {
		mux.Handle("/", fault.API(s.Injector, inDialect(s.Tailnet, headscaleapi.Handler(s.Tailnet, *opts.Headscale)),
			func(*http.Request) string { return "" }))
	} else {
		mux.Handle("/api/", fault.API(s.Injector, inDialect(s.Tailnet, restapi.Handler(s.Tailnet, s.Credentials)),
			func(r *http.Request) string { return restapi.Identify(s.Credentials, r) }))
	}
	s.http = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(logger.FuncWriter(opts.Logf), "", 0)}
	for _, ln := range listeners {
		s.endpoints = append(s.endpoints, netip.MustParseAddrPort(ln.Addr().String()))
		s.serving.Go(func() {
			if err := s.http.Serve(s.gate.guard(ln)); !errors.Is(err, http.ErrServerClosed) {
				opts.Logf("control: serving on %s: %v", ln.Addr(), err)
			}
		})
	}
	return s, nil
}

func (o Options) withDefaults() Options {
	if len(o.Addrs) == 0 {
		o.Addrs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	if o.InNamespace == nil {
		o.InNamespace = func(open func() error) error { return open() }
	}
	if o.SetTXT == nil {
		o.SetTXT = func(string, string) {}
	}
	if o.Logf == nil {
		o.Logf = logger.Discard
	}
	return o
}

// URL returns the control URL at the first address. It is also the base URL of
// the REST API.
func (s *Server) URL() string { return "http://" + s.endpoints[0].String() }

// URLs returns the control URL at each of [Options.Addrs].
func (s *Server) URLs() []string {
	urls := make([]string, len(s.endpoints))
	for i, endpoint := range s.endpoints {
		urls[i] = "http://" + endpoint.String()
	}
	return urls
}

// RelayPort returns the TCP port of DERP, which is also the UDP port of STUN.
func (s *Server) RelayPort() uint16 { return s.relay.Port() }

// SetOutage starts or ends an outage, in which every connection to the control
// protocol and the REST API is dropped. DERP and STUN keep running.
func (s *Server) SetOutage(down bool) {
	if !down {
		s.ResumeAfterOutage()
	}
	s.gate.setShut(down)
}

// Close stops the server and drops its connections.
func (s *Server) Close() error {
	err := errors.Join(s.http.Close(), s.wire.Close(), s.relay.Close())
	s.gate.setShut(true)
	s.serving.Wait()
	s.Tailnet.Close()
	return err
}
