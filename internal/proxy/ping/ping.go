// Package ping sends ICMP echo requests through an unprivileged ping socket,
// which the sysctl net.ipv4.ping_group_range must allow.
package ping

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// Echo sends one request and waits for its reply.
func Echo(dst netip.Addr, timeout time.Duration) error {
	network, kind := "udp4", icmp.Type(ipv4.ICMPTypeEcho)
	if dst.Is6() {
		network, kind = "udp6", ipv6.ICMPTypeEchoRequest
	}
	// The kernel fills in the identifier, and gives this socket only its own replies.
	request, err := (&icmp.Message{Type: kind, Body: &icmp.Echo{Seq: 1}}).Marshal(nil)
	if err != nil {
		return fmt.Errorf("encoding an echo request: %w", err)
	}
	conn, err := icmp.ListenPacket(network, "")
	if err != nil {
		return fmt.Errorf("opening a ping socket: %w", err)
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return fmt.Errorf("pinging %s: %w", dst, err)
	}
	if _, err = conn.WriteTo(request, &net.UDPAddr{IP: dst.AsSlice()}); err == nil {
		_, _, err = conn.ReadFrom(make([]byte, 64))
	}
	if err != nil {
		return fmt.Errorf("pinging %s: %w", dst, err)
	}
	return nil
}
