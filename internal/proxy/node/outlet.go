package node

import (
	"io"
	"runtime"
	"sync"

	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"tailscale.com/net/tstun"
	"tailscale.com/wgengine/netstack"
)

const (
	// outletBatch is the full segments that fit one send with UDP GSO. The
	// library allocates 64 KiB for each.
	outletBatch = 49
	// outletQueue is the packets that may wait before the stack must, as in the library's own queue.
	outletQueue = 512
)

// outlet takes the stack's TCP segments to WireGuard in batches, by posing as a
// TUN device. The library's own way takes one packet at a time, so that each
// costs a system call, and it allocates a copy of each.
//
// What comes from a TUN device is still filtered, translated and counted by the library.
type outlet struct {
	// Device is the library's stand-in, which discards what it is given.
	tun.Device
	// others takes the packets that the outlet does not.
	others stack.QueueingDiscipline
	acks   ackDelayer

	queue     chan *stack.PacketBuffer
	closed    chan struct{}
	closeOnce sync.Once
	// rest is Read's alone.
	rest splitter
}

func newOutlet() *outlet {
	o := &outlet{Device: tstun.NewFake(), queue: make(chan *stack.PacketBuffer, outletQueue), closed: make(chan struct{})}
	o.acks.send, o.acks.delay = o.enqueue, maxAckDelay
	return o
}

// connect puts the outlet behind the stack, before any packet flows.
func (o *outlet) connect(impl *netstack.Impl, wrapper *tstun.Wrapper) error {
	exit, err := exitOf(impl)
	if err != nil {
		return err
	}
	o.others, *exit = *exit, outletExit{o}
	takeEverything(impl)
	// This hook turns a host's packets back into the stack, and there is no host.
	wrapper.PreFilterPacketOutboundToWireGuardNetstackIntercept = nil
	return nil
}

// outletExit is the outlet as the stack sees it.
type outletExit struct{ *outlet }

func (e outletExit) WritePacket(pkt *stack.PacketBuffer) tcpip.Error {
	if !splittable(pkt) || !leavesDevice(pkt) {
		return e.others.WritePacket(pkt)
	}
	e.acks.pass(pkt.IncRef())
	return nil
}

func (e outletExit) Close() { e.others.Close() }

// leavesDevice is false for a packet that the library loops back, or would not take from a TUN device.
func leavesDevice(pkt *stack.PacketBuffer) bool {
	from, to := pkt.EgressRoute.LocalAddress, pkt.EgressRoute.RemoteAddress
	return from != to && !header.IsV4LinkLocalUnicastAddress(to) && !header.IsV6LinkLocalUnicastAddress(to)
}

func (o *outlet) enqueue(pkt *stack.PacketBuffer) {
	select {
	case o.queue <- pkt:
		return
	default:
	}
	select {
	case o.queue <- pkt:
	case <-o.closed:
		pkt.DecRef()
	}
}

// Read waits for one segment, and gives as many as are ready.
func (o *outlet) Read(buffers [][]byte, sizes []int, offset int) (n int, err error) {
	if o.rest.done() {
		select {
		case pkt := <-o.queue:
			o.rest.start(pkt)
		case <-o.closed:
			return 0, io.EOF
		}
		// A goroutine that is woken runs next, ahead of those with more to send.
		// Letting them go first makes the batch, and delays nothing on an idle proxy.
		runtime.Gosched()
	}
	for ; n < len(buffers); n++ {
		if o.rest.done() {
			select {
			case pkt := <-o.queue:
				o.rest.start(pkt)
			default:
				return n, nil
			}
		}
		sizes[n] = o.rest.next(buffers[n][offset:])
	}
	return n, nil
}

func (*outlet) BatchSize() int { return outletBatch }

// IsFakeTun keeps the backend's own services in the stack.
func (*outlet) IsFakeTun() bool { return true }

func (o *outlet) Close() (err error) {
	o.closeOnce.Do(func() {
		close(o.closed)
		err = o.Device.Close()
	})
	return err
}
