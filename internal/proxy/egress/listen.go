package egress

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	kernelsocket "github.com/towline-k8s/towline/internal/proxy/socket"
)

// acceptRetry is the pause after a failed accept, as when descriptors run out.
const acceptRetry = 50 * time.Millisecond

var errPortTaken = errors.New("another egress Service holds it")

// listener is one socket, open on each of the Pod's addresses.
type listener struct {
	socket socket
	owner  *exposure
	files  io.Closer
	// drain is pending while the owner no longer asks for the socket.
	drain timer
}

type closers []io.Closer

func (c closers) Close() error {
	var errs []error
	for _, closer := range c {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}

// listen opens the sockets that e lacks and retires those it no longer asks
// for. While one cannot be opened, it tries again by itself.
func (s *Server) listen(e *exposure) {
	defer s.offload(e)
	e.portProblem = nil
	if s.options.Redirect && e.private && s.redirect(e) {
		e.limitRedirect()
		return
	}
	s.retire(e)
	for _, sock := range slices.SortedFunc(maps.Keys(e.ports), compareSockets) {
		if err := s.claim(e, sock); err != nil && !e.portProblem.Blocks() {
			e.portProblem = &towlinev1.Problem{Reason: reason.PortUnavailable, Message: fmt.Sprintf(
				"the proxy cannot listen on %s, for port %d of the target: %v", sock, e.ports[sock], err)}
		}
	}
	if e.portProblem.Blocks() {
		s.after(&e.retry, ListenRetry, func() {
			before := e.portProblem
			if s.listen(e); !ptr.Equal(before, e.portProblem) {
				s.options.Changed()
			}
		})
	}
}

// redirect catches every port for e, and reports whether that works.
func (s *Server) redirect(e *exposure) bool {
	// It is tried once: a later rule would cut off the flows on declared ports.
	if e.redirect == nil && e.redirectErr == nil {
		e.samePorts.Store(true)
		e.redirect, e.redirectErr = startRedirect(s.options.Addresses, e.relay)
	}
	if e.redirectErr != nil {
		e.portProblem = &towlinev1.Problem{Reason: reason.UndeclaredPortsUnavailable, Severity: towlinev1.Notice, Message: fmt.Sprintf(
			"only the ports in spec.ports are forwarded, because the node refused the rule for the others: %v", e.redirectErr)}
		if len(e.ports) == 0 {
			e.portProblem.Severity = towlinev1.Failure
		}
	}
	return e.redirectErr == nil
}

// limitRedirect says which of the ports that the redirect catches lead to the target.
func (e *exposure) limitRedirect() {
	for sock, port := range e.ports {
		e.targetPorts.Store(sock, port)
	}
	for sock := range e.targetPorts.Range {
		if _, declared := e.ports[sock.(socket)]; !declared {
			e.targetPorts.Delete(sock)
		}
	}
	e.samePorts.Store(!e.spec.DeclaredOnly)
	if e.spec.DeclaredOnly {
		e.relay.EndUDP(func(flow l4.Flow, _ netip.AddrPort) bool {
			return e.ports[socket{l4.UDP, flow.Destination.Port()}] == 0
		})
	}
}

// retire closes each socket of e whose port on the target is no longer asked
// for. One that another socket replaces drains.
func (s *Server) retire(e *exposure) {
	for sock, l := range e.open {
		if _, wanted := e.ports[sock]; wanted {
			continue
		}
		if e.declares(sock) {
			s.drain(l)
		} else {
			s.closeListener(l)
		}
	}
}

func (s *Server) drain(l *listener) {
	s.after(&l.drain, s.options.Scale.Of(portDrain), func() { s.closeListener(l) })
}

// claim makes sock lead to e's target. A draining socket gives way at once.
func (s *Server) claim(e *exposure, sock socket) error {
	held := s.listeners[sock]
	if held != nil && held.owner != e {
		if held.drain.pending == nil {
			return errPortTaken
		}
		s.closeListener(held)
		held = nil
	}
	if old, had := e.targetPorts.Swap(sock, e.ports[sock]); had && old != e.ports[sock] {
		e.relay.EndUDP(func(f l4.Flow, _ netip.AddrPort) bool { return socket{l4.UDP, f.Destination.Port()} == sock })
	}
	if held != nil {
		held.drain.stop()
		return nil
	}
	files, err := Listen(s.options.Addresses, sock.network, sock.port, e.relay)
	if err != nil {
		e.targetPorts.Delete(sock)
		return err
	}
	l := &listener{socket: sock, owner: e, files: files}
	s.listeners[sock], e.open[sock] = l, l
	return nil
}

func (s *Server) closeListener(l *listener) {
	l.drain.stop()
	_ = l.files.Close()
	l.owner.targetPorts.Delete(l.socket)
	delete(l.owner.open, l.socket)
	delete(s.listeners, l.socket)
	s.offload(l.owner)
}

// Taker is given what arrives at a port. An *l4.Relay is one.
type Taker interface {
	ServeTCP(client net.Conn, source, destination netip.AddrPort)
	ServePackets(net.PacketConn)
}

// Listen binds each address by itself. A wildcard could answer UDP from the
// wrong address, and would put the target on the Pod's loopback too.
func Listen(addrs []netip.Addr, network l4.Network, port uint16, taker Taker) (io.Closer, error) {
	if len(addrs) == 0 {
		return nil, errors.New("the Pod has no address")
	}
	var files closers
	for _, addr := range addrs {
		file, err := openOne(network, netip.AddrPortFrom(addr, port), taker)
		if err != nil {
			_ = files.Close()
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func openOne(network l4.Network, local netip.AddrPort, taker Taker) (io.Closer, error) {
	if network == l4.UDP {
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(local))
		if err != nil {
			return nil, err
		}
		go taker.ServePackets(conn)
		return conn, nil
	}
	ln, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(local))
	if err != nil {
		return nil, err
	}
	go accept(ln, func(conn net.Conn) { taker.ServeTCP(conn, l4.AddrPort(conn.RemoteAddr()), local) })
	return ln, nil
}

func accept(ln net.Listener, serve func(net.Conn)) {
	for {
		conn, err := ln.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptRetry)
		default:
			kernelsocket.BoundBuffers(conn)
			go serve(conn)
		}
	}
}

func compareSockets(a, b socket) int {
	return cmp.Or(cmp.Compare(a.port, b.port), cmp.Compare(a.network, b.network))
}
