package forwardproxy

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/l4"
)

var socksReplies = map[failure]reply{
	notAllowed: replyNotAllowed, overLimit: replyFailure, timedOut: replyExpired,
	portClosed: replyConnectionRefused, unreachable: replyHostUnreachable,
}

// unbound is the address in a reply that has none to tell.
var unbound = netip.AddrPortFrom(netip.IPv4Unspecified(), 0)

// serveSOCKS begins after the version. It buffers nothing, so what a client sends early is relayed.
func (c *client) serveSOCKS() {
	methods, err := readCounted(c.conn)
	if err != nil {
		return
	}
	if !slices.Contains(methods, methodNone) {
		_, _ = c.conn.Write([]byte{socksVersion, methodUnacceptable})
		return
	}
	_, _ = c.conn.Write([]byte{socksVersion, methodNone})
	head, err := readBytes(c.conn, 4)
	if err != nil || head[0] != socksVersion {
		return
	}
	target, err := readTarget(c.conn, head[3])
	_ = c.conn.SetDeadline(time.Time{})
	switch {
	case errors.Is(err, errAddressType):
		c.answer(replyUnknownAddressType, unbound)
	case err != nil:
	case head[1] == commandConnect:
		c.connect(target)
	case head[1] == commandAssociate:
		c.associate()
	default:
		c.answer(replyUnknownCommand, unbound)
	}
}

// answer ignores a failed write, which whatever comes next on the connection notices.
func (c *client) answer(code reply, bound netip.AddrPort) {
	_, _ = c.conn.Write(appendTarget([]byte{socksVersion, byte(code), 0}, Target{bound.Addr().String(), bound.Port()}))
}

func (c *client) connect(target Target) {
	relay, err := c.relay.OpenTCPWith(c.flowTo(target), c.admit(target))
	if err != nil {
		c.answer(socksReplies[classify(err)], unbound)
		return
	}
	c.answer(replySucceeded, unbound)
	relay(c.conn)
}

// associate relays datagrams for as long as the connection lasts. Their port is on this Pod's own address,
// as a Service might lead them to another replica. The address and port that the client has announced are
// often wrong or zero, so it is the connection's source address that says whose datagrams are taken.
func (c *client) associate() {
	release, ok := take(c.associations)
	if !ok {
		c.answer(replyFailure, unbound)
		return
	}
	defer release()
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(c.local.Addr(), 0)))
	if err != nil {
		c.answer(replyFailure, unbound)
		return
	}
	var relaying sync.WaitGroup
	defer relaying.Wait()
	defer socket.Close()
	bound := l4.AddrPort(socket.LocalAddr())
	// Start follows the Sort of the same datagram, on one goroutine.
	var latest Target
	relaying.Go(func() {
		l4.ServeDatagrams(socket, l4.Datagrams{
			Sort: func(source netip.AddrPort, datagram []byte) (flow l4.Flow, payload []byte, ok bool) {
				if source.Addr() != c.source.Addr() {
					return l4.Flow{}, nil, false
				}
				latest, payload, ok = readDatagram(datagram)
				return l4.Flow{Network: l4.UDP, Source: source, Destination: bound, Target: latest.String()}, payload, ok
			},
			Start: func(l4.Flow) (*l4.Relay, l4.AdmitFunc, []byte) {
				return c.relay, c.admit(latest), datagramHeader(latest)
			},
		})
	})
	c.answer(replySucceeded, bound)
	_, _ = io.Copy(io.Discard, c.conn)
}
