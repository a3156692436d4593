// Package crowd runs many cheap machines of a tailnet in one process. Each has a key, a socket and
// WireGuard of its own, and is announced as WireGuard-only: it has no Tailscale, no relay and no packet filter.
package crowd

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/tailscale/wireguard-go/device"
	"github.com/tailscale/wireguard-go/tun"
	"tailscale.com/net/tstun"
	"tailscale.com/types/key"

	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/control/model"
)

const packetSize = 1280

// Crowd is some machines. It is for one goroutine.
type Crowd struct {
	tailnet *control.Server
	addr    netip.Addr
	serve   func(hostname string, conn net.Conn)
	budget  *tcp.Budget
	devices []*device.Device
}

// New returns an empty Crowd whose sockets are on addr. serve owns each TCP connection, to any port.
func New(tailnet *control.Server, addr netip.Addr, serve func(hostname string, conn net.Conn)) *Crowd {
	return &Crowd{tailnet: tailnet, addr: addr, serve: serve, budget: tcp.NewBudget(64 << 20)}
}

// Hostname is that of the machine with an index.
func Hostname(index int) string { return fmt.Sprint("crowd-", index) }

// Len counts the machines.
func (c *Crowd) Len() int { return len(c.devices) }

// Add has n more machines join in one step. They answer the devices that run Tailscale now, and no later ones.
func (c *Crowd) Add(n int, tags ...string) error {
	var callers string
	for _, d := range c.tailnet.Devices() {
		if d.Connected {
			callers += fmt.Sprintf("public_key=%[1]s\nendpoint=%[1]s\nallowed_ip=%s/32\nallowed_ip=%s/128\n",
				d.NodeKey.UntypedHexString(), d.IPv4, d.IPv6) //nolint:staticcheck // WireGuard's own format is bare hex.
		}
	}
	peers := make([]model.WireGuardPeer, n)
	for i := range peers {
		var err error
		if peers[i], err = c.start(Hostname(c.Len()), callers); err != nil {
			return err
		}
	}
	c.tailnet.AddWireGuardPeers(peers, tags...)
	return nil
}

func (c *Crowd) start(hostname, callers string) (model.WireGuardPeer, error) {
	stack := tcp.NewStack(tcp.Options{
		Accept:        func(_, _ netip.AddrPort) func(net.Conn) { return func(conn net.Conn) { c.serve(hostname, conn) } },
		Listens:       func(_, _ netip.AddrPort) bool { return true },
		PacketSize:    func(netip.Addr) int { return packetSize },
		Relayed:       func(netip.Addr) bool { return false },
		Budget:        c.budget,
		KeepaliveIdle: time.Minute, KeepaliveInterval: time.Minute,
	})
	private, bind := key.NewNode(), &socket{addr: c.addr}
	machine := device.NewDevice(link{tstun.NewFake(), stack}, bind, device.NewLogger(device.LogLevelSilent, ""))
	c.devices = append(c.devices, machine)
	err := machine.IpcSet("private_key=" + private.UntypedHexString() + "\n" + callers)
	if err == nil {
		err = machine.Up()
	}
	if err != nil {
		return model.WireGuardPeer{}, fmt.Errorf("start %s: %w", hostname, err)
	}
	return model.WireGuardPeer{Hostname: hostname, Key: private.Public(), Endpoint: bind.local()}, nil
}

// Close stops the machines. The tailnet keeps them.
func (c *Crowd) Close() error {
	for _, machine := range c.devices {
		machine.Close()
	}
	return nil
}

// link poses a TCP stack as a TUN device.
type link struct {
	tun.Device
	stack *tcp.Stack
}

func (l link) Read(buffers [][]byte, sizes []int, offset int) (int, error) {
	return l.stack.Output(buffers, sizes, offset)
}

func (l link) Write(packets [][]byte, offset int) (int, error) {
	for _, packet := range packets {
		l.stack.Input(packet[offset:])
	}
	return len(packets), nil
}

func (l link) Close() error {
	l.stack.Close()
	return l.Device.Close()
}
