package proxy

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// table finds the job for an inbound flow. Lookups take no lock, and each
// entry is swapped on its own, so an edit costs the same however many there are.
type table struct {
	shared sync.Map // netip.Addr to job
	device atomic.Pointer[deviceEntry]
}

// deviceEntry is the job of a private fleet's device.
type deviceEntry struct {
	job job
	own []netip.Addr
}

func (t *table) find(dst netip.Addr) job {
	if entry, ok := t.shared.Load(dst); ok {
		j, _ := entry.(job)
		return j
	}
	device := t.device.Load()
	if device == nil {
		return nil
	}
	// A router takes all but the device's own addresses, other jobs only those.
	if _, routes := device.job.(*routerJob); routes == slices.Contains(device.own, dst) {
		return nil
	}
	return device.job
}

// deviceJob gives the device's job if it is a T.
func deviceJob[T job](t *table) (j T, ok bool) {
	if device := t.device.Load(); device != nil {
		j, ok = device.job.(T)
	}
	return j, ok
}

// TCP implements node.Handler.
func (t *table) TCP(src, dst netip.AddrPort) func(net.Conn) {
	if j := t.find(dst.Addr()); j != nil {
		return j.tcp(src, dst)
	}
	return nil
}

// UDP implements node.Handler.
func (t *table) UDP(src, dst netip.AddrPort) func(net.Conn) {
	if j := t.find(dst.Addr()); j != nil {
		return j.udp(src, dst)
	}
	return nil
}

// Funnel implements node.Handler.
func (t *table) Funnel(src netip.AddrPort, port uint16) func(net.Conn) {
	if site, ok := deviceJob[*httpJob](t); ok && port == httpsPort {
		return site.funnel(src)
	}
	return nil
}

// Ping implements node.Handler.
func (t *table) Ping(dst netip.Addr) bool {
	router, ok := deviceJob[*routerJob](t)
	return ok && router.ping(dst)
}

// devicePlace serves a job on the device itself, which is always reachable while it runs.
type devicePlace struct {
	table *table
	job   job
	entry *deviceEntry
}

func (p *devicePlace) update(e *towlinev1.Exposure, device *node.Status, _ outcome) (bool, *towlinev1.Problem) {
	if e.Spec.Device != nil {
		p.entry = &deviceEntry{job: p.job, own: device.Own}
		p.table.device.Store(p.entry)
	}
	return device.Running, nil
}

func (p *devicePlace) affected(_, _ *node.Status) bool { return p.entry != nil }
func (p *devicePlace) withdraw(*node.Status) bool      { return true }
func (p *devicePlace) release()                        { p.table.device.CompareAndSwap(p.entry, nil) }
