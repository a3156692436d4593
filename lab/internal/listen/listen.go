// Package listen opens the sockets of a server that has several addresses.
package listen

import (
	"net"
	"net/netip"
)

// OnEach opens a TCP listener on each address. Port 0 picks free ones. After an error none is open.
func OnEach(addrs []netip.Addr, port uint16) ([]net.Listener, error) {
	var listeners []net.Listener
	for _, addr := range addrs {
		ln, err := net.Listen("tcp", netip.AddrPortFrom(addr, port).String())
		if err != nil {
			CloseAll(listeners)
			return nil, err
		}
		listeners = append(listeners, ln)
	}
	return listeners, nil
}

// CloseAll closes the listeners.
func CloseAll(listeners []net.Listener) {
	for _, ln := range listeners {
		_ = ln.Close()
	}
}
