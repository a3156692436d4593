package e2e_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sync/errgroup"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/app"
)

const (
	// transferSize is many times every window and buffer on the way.
	transferSize = 4 << 20
	// fragmentedSize is a datagram that exceeds the tailnet's MTU.
	fragmentedSize = 4000
	// replyTimeout is how long one try waits for a small answer.
	replyTimeout = time.Second
)

// tailnetUser talks TCP, UDP and ICMP to the app's echo servers from a stock client.
type tailnetUser struct {
	s      *scene
	laptop *lab.Client
}

func (s *scene) user() tailnetUser { return tailnetUser{s, s.laptop} }

// dial refuses a path around the tailnet, which the lab's hub has for UDP and ICMP.
func (u tailnetUser) dial(ctx context.Context, network, address string) (net.Conn, error) {
	var conn net.Conn
	err := u.laptop.Do(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	if err != nil {
		return nil, err
	}
	from := conn.LocalAddr().String()
	if host, _, err := net.SplitHostPort(from); err == nil {
		from = host
	}
	if from != u.laptop.IPv4.String() && from != u.laptop.IPv6.String() {
		return nil, errors.Join(fmt.Errorf("the route to %s is not through the tailnet", address), conn.Close())
	}
	return conn, nil
}

// resolve waits until a name has an address of each family. For a device,
// MagicDNS gives only the IPv4 address, so the other is the control plane's.
func (u tailnetUser) resolve(hostname string) (addrs []netip.Addr) {
	u.s.t.Helper()
	u.s.eventually(func(ctx context.Context) (err error) {
		addrs, err = u.laptop.LookupHost(ctx, hostname)
		if device, found := u.s.tailnet.DeviceNamed(hostname); found && len(addrs) == 1 {
			addrs = append(addrs, device.IPv6)
		}
		if err == nil && (len(addrs) != 2 || !addrs[0].Is4() || !addrs[1].Is6()) {
			err = fmt.Errorf("%s resolves to %v", hostname, addrs)
		}
		return err
	})
	return addrs
}

func echoOnce(conn net.Conn, size int, timeout time.Duration) error {
	sent, got := make([]byte, size), make([]byte, size)
	_, _ = rand.Read(sent) // it never fails
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if _, err := conn.Write(sent); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, got); err != nil || bytes.Equal(sent, got) {
		return err
	}
	return errors.New("the echo differs from what was sent")
}

// open waits for a connection on which size bytes have come back.
func (u tailnetUser) open(network string, to netip.AddrPort, size int) (conn net.Conn) {
	u.s.t.Helper()
	u.s.eventually(func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, 2*replyTimeout)
		defer cancel()
		if conn, err = u.dial(ctx, network, to.String()); err != nil {
			return err
		}
		if err = echoOnce(conn, size, replyTimeout); err != nil {
			return errors.Join(fmt.Errorf("%d bytes over %s to %s: %w", size, network, to, err), conn.Close())
		}
		return nil
	})
	u.s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// hold opens a TCP connection. The function it returns fails the test unless
// that same connection still works.
func (u tailnetUser) hold(addr netip.Addr, port uint16) (stillOpen func()) {
	u.s.t.Helper()
	conn := u.open("tcp", netip.AddrPortFrom(addr, port), 1)
	return func() {
		u.s.t.Helper()
		check(u.s.t, echoOnce(conn, 1, *patience))
	}
}

// checkEchoes tries a port of each address with datagrams, and with a large
// transfer whose end comes only after the client has closed its side.
func (u tailnetUser) checkEchoes(port uint16, addrs ...netip.Addr) {
	u.s.t.Helper()
	for _, addr := range addrs {
		to := netip.AddrPortFrom(addr, port)
		for _, size := range []int{1, 1200, fragmentedSize} {
			u.open("udp", to, size)
		}
		if err := transferAndHalfClose(u.open("tcp", to, 1).(*net.TCPConn)); err != nil {
			u.s.t.Fatalf("the transfer to %s: %v", to, err)
		}
	}
}

func transferAndHalfClose(conn *net.TCPConn) error {
	sent := make([]byte, transferSize)
	_, _ = rand.Read(sent) // it never fails
	_ = conn.SetDeadline(time.Now().Add(*patience))
	var sender errgroup.Group
	sender.Go(func() error {
		_, err := conn.Write(sent)
		return errors.Join(err, conn.CloseWrite())
	})
	got, err := io.ReadAll(conn)
	if err := errors.Join(err, sender.Wait()); err != nil {
		return err
	}
	if !bytes.Equal(got, append(sent, app.Trailer...)) {
		return fmt.Errorf("the %d bytes that came back are not the %d that were sent and the trailer", len(got), len(sent))
	}
	return nil
}

// awaitClosed waits until no port of any address takes a connection or echoes a datagram.
func (u tailnetUser) awaitClosed(ports []uint16, addrs ...netip.Addr) {
	u.s.t.Helper()
	u.s.eventually(func(ctx context.Context) error {
		var tries errgroup.Group
		for _, addr := range addrs {
			for _, port := range ports {
				to := netip.AddrPortFrom(addr, port)
				tries.Go(func() error { return u.closed(ctx, "tcp", to, 0) })
				tries.Go(func() error { return u.closed(ctx, "udp", to, 1) })
				tries.Go(func() error { return u.closed(ctx, "udp", to, fragmentedSize) })
			}
		}
		return tries.Wait()
	})
}

func (u tailnetUser) closed(ctx context.Context, network string, to netip.AddrPort, size int) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	if conn, err := u.dial(ctx, network, to.String()); err == nil {
		defer func() { _ = conn.Close() }()
		if network == "tcp" || echoOnce(conn, size, replyTimeout) == nil {
			return fmt.Errorf("%s is open over %s", to, network)
		}
	}
	return nil
}

// awaitOwnAddress waits until a backend that reads PROXY headers is told the caller's address and port.
func (u tailnetUser) awaitOwnAddress(port uint16, addrs ...netip.Addr) {
	u.s.t.Helper()
	for _, addr := range addrs {
		u.s.eventually(func(ctx context.Context) error {
			conn, err := u.dial(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close() }()
			_ = conn.SetDeadline(time.Now().Add(replyTimeout))
			line, err := bufio.NewReader(conn).ReadString('\n')
			if err == nil && line != conn.LocalAddr().String()+"\n" {
				err = fmt.Errorf("the backend was told %q, want %s", line, conn.LocalAddr())
			}
			return err
		})
	}
}

// ping sends one echo request and waits for its reply.
func (u tailnetUser) ping(ctx context.Context, addr netip.Addr) error {
	network, request, reply := "ip4:1", icmp.Type(ipv4.ICMPTypeEcho), icmp.Type(ipv4.ICMPTypeEchoReply)
	if addr.Is6() {
		network, request, reply = "ip6:58", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply
	}
	conn, err := u.dial(ctx, network, addr.String())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	data := []byte(rand.Text())
	packet, err := (&icmp.Message{Type: request, Body: &icmp.Echo{ID: 1, Seq: 1, Data: data}}).Marshal(nil)
	if err == nil {
		_, err = conn.Write(packet)
	}
	_ = conn.SetDeadline(time.Now().Add(replyTimeout))
	for buf := make([]byte, 1500); err == nil; {
		var n int
		n, _, err = conn.(*net.IPConn).ReadFrom(buf)
		if got, bad := icmp.ParseMessage(reply.Protocol(), buf[:n]); bad == nil && got.Type == reply && bytes.HasSuffix(buf[:n], data) {
			return nil
		}
	}
	return fmt.Errorf("pinging %s: %w", addr, err)
}

func (u tailnetUser) awaitPing(addrs ...netip.Addr) {
	u.s.t.Helper()
	for _, addr := range addrs {
		u.s.eventually(func(ctx context.Context) error { return u.ping(ctx, addr) })
	}
}
