package serve

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// handlerTable finds the handler for an inbound flow. Lookups take no lock, and each
// entry is swapped on its own, so an edit costs the same however many there are.
type handlerTable struct {
	shared sync.Map // netip.Addr to handler
	device atomic.Pointer[deviceEntry]
}

// deviceEntry is the handler of a private fleet's device.
type deviceEntry struct {
	handler handler
	own     []netip.Addr
}

func (t *handlerTable) find(dst netip.Addr) handler {
	if entry, ok := t.shared.Load(dst); ok {
		h, _ := entry.(handler)
		return h
	}
	device := t.device.Load()
	if device == nil {
		return nil
	}
	// A router takes all but the device's own addresses, other handlers only those.
	if _, routes := device.handler.(*routerHandler); routes == slices.Contains(device.own, dst) {
		return nil
	}
	return device.handler
}

// deviceHandler gives the device's handler if it is a T.
func deviceHandler[T handler](t *handlerTable) (h T, ok bool) {
	if device := t.device.Load(); device != nil {
		h, ok = device.handler.(T)
	}
	return h, ok
}

// TCP implements tsinternal.Handler.
func (t *handlerTable) TCP(src, dst netip.AddrPort) func(net.Conn) {
	if h := t.find(dst.Addr()); h != nil {
		return h.tcp(src, dst)
	}
	return nil
}

// portHandler is a handler with a list of ports, as that of a shared address is.
type portHandler interface {
	takesTCP(port uint16) bool
}

// Shut implements tsinternal.Handler.
func (t *handlerTable) Shut(dst netip.AddrPort) bool {
	entry, _ := t.shared.Load(dst.Addr())
	h, ok := entry.(portHandler)
	return ok && !h.takesTCP(dst.Port())
}

// UDP implements tsinternal.Handler.
func (t *handlerTable) UDP(src, dst netip.AddrPort) func(net.Conn) {
	if h := t.find(dst.Addr()); h != nil {
		return h.udp(src, dst)
	}
	return nil
}

// Funnel implements tsinternal.Handler.
func (t *handlerTable) Funnel(src netip.AddrPort, port uint16) func(net.Conn) {
	if site, ok := deviceHandler[*httpHandler](t); ok && port == httpsPort {
		return site.funnel(src)
	}
	return nil
}

// Ping implements tsinternal.Handler.
func (t *handlerTable) Ping(dst netip.Addr) bool {
	router, ok := deviceHandler[*routerHandler](t)
	return ok && router.ping(dst)
}

// deviceBinding serves a handler on the device itself, which is always reachable while it runs.
type deviceBinding struct {
	handlers *handlerTable
	handler  handler
	entry    *deviceEntry
}

func (b *deviceBinding) update(e *towlinev1.Exposure, device *node.Status, _ handlerState) (bool, *towlinev1.Problem) {
	if e.Spec.Device != nil {
		b.entry = &deviceEntry{handler: b.handler, own: device.Own}
		b.handlers.device.Store(b.entry)
	}
	return device.Running, nil
}

func (b *deviceBinding) affected(_, _ *node.Status) bool { return b.entry != nil }
func (b *deviceBinding) withdraw(*node.Status) bool      { return true }
func (b *deviceBinding) release()                        { b.handlers.device.CompareAndSwap(b.entry, nil) }
