// Package tsinternal holds every reach into the insides of tsnet, gVisor and
// wireguard-go, so that a new version of those is checked in one package.
//
// Its hooks are of two kinds. A Speedup falls back to the stock path if it does
// not fit, and can be switched off. The other hooks decide where traffic may go
// or whom the device trusts, and a Server does not start without them.
package tsinternal

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnlocal"
	"tailscale.com/logtail"
	"tailscale.com/tailcfg"
	"tailscale.com/tsd"
	"tailscale.com/tsnet"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack"

	"github.com/towline-k8s/towline/internal/proxy/pathmtu"
	"github.com/towline-k8s/towline/internal/proxy/tcp"
)

// Handler takes a device's inbound flows. What it declines is reset or
// dropped: no flow ever falls through to the Pod's own ports.
type Handler interface {
	// TCP is called before the handshake, and may block.
	TCP(src, dst netip.AddrPort) func(net.Conn)
	// Shut reports whether an address is served here, but not on this TCP port. It must not block.
	Shut(dst netip.AddrPort) bool
	// UDP is called for a flow's first packet, and must not block.
	UDP(src, dst netip.AddrPort) func(net.Conn)
	// Funnel takes a connection from the internet to a port of the device.
	Funnel(src netip.AddrPort, port uint16) func(net.Conn)
	// Ping reports whether a routed host answers an echo request. It may block.
	Ping(dst netip.Addr) bool
}

// Config is what tsnet can only be told when it starts. Only Kernel and AdmitControl may be nil.
type Config struct {
	// Dir is a scratch directory for this device alone.
	Dir                           string
	Hostname, ControlURL, AuthKey string
	// Authority is the control plane's CA in PEM, if that is private.
	Authority string
	// Port is the WireGuard port. Zero picks one.
	Port       uint16
	UploadLogs bool
	Store      ipn.StateStore
	Handler    Handler
	Kernel     Kernel
	Disabled   Disabled
	// Budget bounds the buffers of TCP connections.
	Budget *tcp.Budget

	// Logf takes tsnet's log, which may hold the auth key.
	Logf func(format string, args ...any)
	// OnServicesFetched is given the list of Tailscale Services whenever the control plane asks for it.
	OnServicesFetched func([]*tailcfg.VIPService)
	// OnControlError is told of each failed call to the control plane.
	OnControlError func(error)
	// AdmitControl may hold up or refuse each new connection to the control plane.
	AdmitControl func(context.Context) error
}

// Server is one run of tsnet, with our hooks in place.
type Server struct {
	Backend

	config  Config
	tsnet   *tsnet.Server
	local   *ipnlocal.LocalBackend
	stack   *netstack.Impl
	control controlLink
	disco   discoKey
	// tcp is nil without OwnTCP.
	tcp      *tcp.Stack
	speedups map[Speedup]State
	// hookErr is why the hooks that the Server needs are not in place.
	hookErr error
	// pings has an item for each echo request that waits for a routed host.
	pings chan struct{}
	// pinned is the packet filter that PinFilter found.
	pinned *filter.Filter
	mtus   *pathmtu.Table
}

// Start runs a device. It does not wait for the login.
func Start(config Config) (*Server, error) {
	s := &Server{
		config:   config,
		speedups: map[Speedup]State{},
		hookErr:  errors.New("tsnet did not hand over its backend"),
		pings:    make(chan struct{}, maxPings),
	}
	if s.enable(OwnTCP, nil) {
		s.tcp = s.newTCP()
	}
	device, err := s.openTUN()
	if err != nil {
		return nil, err
	}
	s.tsnet = &tsnet.Server{
		Dir:        config.Dir,
		Store:      serverStore{config.Store, s},
		Hostname:   config.Hostname,
		ControlURL: config.ControlURL,
		AuthKey:    config.AuthKey,
		Port:       config.Port,
		Tun:        device,
		Logf:       s.logf,
		UserLogf:   s.logf,
	}
	if err := startTSNet(s.tsnet, config.UploadLogs); err != nil {
		s.closeTCP()
		if device != nil {
			_ = device.Close() // tsnet may have closed it already.
		}
		return nil, fmt.Errorf("starting the device: %w", err)
	}
	if s.hookErr != nil {
		s.closeTCP()
		return nil, errors.Join(fmt.Errorf("starting the device: %w", s.hookErr), s.tsnet.Close())
	}
	if err := boundLogBuffer(s.tsnet); err != nil {
		s.logf("logs that await their upload may take 50 MiB of memory: %v", err)
	}
	if uploader, ok := s.tsnet.LogtailWriter().(*logtail.Logger); ok {
		uploader.SetEnabled(config.UploadLogs)
	}
	s.local.SetTCPHandlerForFunnelFlow(config.Handler.Funnel)
	return s, nil
}

// openTUN gives the kernel path's TUN device, the one that GSO poses as, or nil for the library's own.
func (s *Server) openTUN() (TUN, error) {
	switch {
	case s.config.Kernel != nil:
		return openKernelTUN(s.config.Kernel)
	case s.tcp == nil || s.config.Disabled.Has(GSO):
		return nil, nil
	}
	return newGSODevice(s.tcp), nil
}

// hook puts all hooks in place. It fails only for one that the Server cannot run without.
func (s *Server) hook(sys *tsd.System) error {
	impl, ok := sys.Netstack.Get().(*netstack.Impl)
	if !ok {
		return errors.New("the library's network stack is of another type than it was")
	}
	s.stack = impl
	wrapper := sys.Tun.Get()
	s.intercept(wrapper)
	s.enable(LazyReadBuffers, checkConnFields())
	s.enable(InlineHTTP, nil)
	if s.tcp != nil {
		s.hookTCP(wrapper)
	}
	if s.config.Kernel != nil {
		if err := s.divert(wrapper); err != nil {
			return err
		}
	}
	return errors.Join(s.hookMTU(sys), s.hookControl(sys),
		trustAuthority(sys, s.config.Authority), s.hookDiscoKey(sys.MagicSock.Get()))
}

// Close resets every connection and stops the device. It does not log out.
func (s *Server) Close() error {
	s.closeTCP()
	s.mtus.Close()
	return errors.Join(abortStack(s.stack), s.tsnet.Close(), s.control.dialer.Close())
}

func (s *Server) closeTCP() {
	if s.tcp != nil {
		s.tcp.Close()
	}
}

// servicesFetchedLine is the only way in which the backend tells of that event.
const servicesFetchedLine = "c2n: GET /vip-services received"

func (s *Server) logf(format string, args ...any) {
	if strings.Contains(format, servicesFetchedLine) && s.local != nil {
		s.config.OnServicesFetched(s.local.VIPServices())
	}
	s.config.Logf(format, args...)
}
