package l4

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"
)

const (
	// dialTimeout bounds the opening of a flow, over all of its addresses.
	dialTimeout = 30 * time.Second
	// attemptTimeout bounds one address while others are left to try.
	attemptTimeout = 3 * time.Second
)

// platformAddresses are the host services of Azure, AWS and Alibaba Cloud that are not link-local.
var platformAddresses = []netip.Addr{
	netip.MustParseAddr("168.63.129.16"), netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("100.100.100.200"),
}

// Guard returns a test that passes only addresses beyond the proxy's Pod. It
// keeps callers from the tailnet away from the Pod's admin ports and from
// link-local and platform services such as a cloud's metadata server.
func Guard(own ...netip.Addr) func(netip.Addr) bool {
	own = slices.Clone(own)
	for i, addr := range own {
		own[i] = plain(addr)
	}
	thisNetwork := netip.MustParsePrefix("0.0.0.0/8")
	return func(addr netip.Addr) bool {
		addr = plain(addr)
		return addr.IsGlobalUnicast() && !thisNetwork.Contains(addr) && !slices.Contains(own, addr) && !slices.Contains(platformAddresses, addr)
	}
}

// Dial connects to an address on the ordinary network, if Options.Permit allows it.
func (e *Engine) Dial(ctx context.Context, network Network, to netip.AddrPort) (net.Conn, error) {
	if !e.options.Permit(to.Addr()) {
		return nil, fmt.Errorf("dialling %s: %w", to, ErrForbidden)
	}
	var dialer net.Dialer
	return dialer.DialContext(ctx, string(network), to.String())
}

// DialAny tries n addresses in order, and returns the first connection that
// it gets, or else the first error.
func DialAny(ctx context.Context, n int, dial func(ctx context.Context, i int) (net.Conn, error)) (net.Conn, error) {
	first := ErrNoBackend
	for i := range n {
		timeout := attemptTimeout
		if i == n-1 {
			timeout = dialTimeout
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		conn, err := dial(attempt, i)
		cancel()
		if err == nil {
			return conn, nil
		}
		if i == 0 {
			first = err
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, first
}

// AddrPort converts a connection's address. IPv4 is never left mapped into IPv6.
func AddrPort(addr net.Addr) netip.AddrPort {
	ip, ok := addr.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	ap := ip.AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
}

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

func interfaceAddresses() []netip.Addr {
	// Listing fails only where there are no sockets to dial with either.
	list, _ := net.InterfaceAddrs()
	var addrs []netip.Addr
	for _, entry := range list {
		if prefix, err := netip.ParsePrefix(entry.String()); err == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}
