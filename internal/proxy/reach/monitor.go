// Package reach finds out whether traffic gets through to an Exposure's backends.
//
// It goes by the callers' own flows and requests, and sends nothing while they
// succeed. After a failure it probes that address until it works, so that one
// request is enough to find an outage, and none is needed to find its end.
package reach

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// roundPeriod is how often an address that has failed is judged.
	roundPeriod = 5 * time.Second
	// shortestRound bounds the scaling of that, as kube-proxy is no faster in a test.
	shortestRound = 2 * time.Second
	// probeTimeout allows for two lost SYNs.
	probeTimeout = 4 * time.Second
	// slowDial is when a dial that is still under way puts its address in doubt. It may take 30 seconds to fail.
	slowDial = 3 * time.Second
	// refusalTimeout is how long a UDP probe waits for "port unreachable".
	refusalTimeout = time.Second
)

// ErrRefused stands for ECONNREFUSED where no socket is involved.
var ErrRefused = errors.New("the backend refused the connection")

// Target is one address of a backend. An egress target's has only the port, as any of its addresses will do.
type Target struct {
	// Network is "tcp" or "udp".
	Network string
	Address netip.AddrPort
}

// OnPort gives the Target for a port of an egress target.
func OnPort(network string, port uint16) Target {
	return Target{network, netip.AddrPortFrom(netip.Addr{}, port)}
}

// Prober tries a Target, and gives "" if it works.
type Prober interface {
	Probe(context.Context, Target) wire.Cause
}

// Monitor follows the backends of a device's Exposures. It ignores every address that
// their specs do not list. It is safe for concurrent use, and a nil Monitor notes nothing.
type Monitor struct {
	period  time.Duration
	changed func(exposure string)
	watches sync.Map // Exposure name to *watch
}

// NewMonitor calls changed, which must not block, when Failing may have a new answer.
func NewMonitor(scale wait.Scale, changed func(exposure string)) *Monitor {
	return &Monitor{period: max(scale.Of(roundPeriod), shortestRound), changed: changed}
}

// Follow watches an Exposure's backends, and keeps what it knows of those that stay. It and Forget are for one goroutine.
func (m *Monitor) Follow(e *towlinev1.Exposure) {
	w := m.find(e.Name)
	if w == nil {
		w = &watch{monitor: m, exposure: e.Name, generation: -1}
		m.watches.Store(e.Name, w)
	}
	if w.generation != e.Generation {
		w.generation = e.Generation
		w.follow(backendsOf(e.Spec))
	}
}

// Forget stops watching an Exposure.
func (m *Monitor) Forget(exposure string) {
	if w := m.find(exposure); w != nil {
		m.watches.Delete(exposure)
		w.follow(nil)
	}
}

// Failing is nil unless one of an Exposure's backends fails.
func (m *Monitor) Failing(exposure string) *wire.Failing {
	if w := m.find(exposure); w != nil {
		return w.failing()
	}
	return nil
}

func (m *Monitor) find(exposure string) *watch {
	if m == nil {
		return nil
	}
	found, _ := m.watches.Load(exposure)
	w, _ := found.(*watch)
	return w
}

// Attempt is a flow or a request on its way to a Target. The zero value notes nothing.
type Attempt struct {
	address *address
	prober  Prober
	began   time.Time
}

// Begin starts an Attempt. prober is kept, to try the Target again.
func (m *Monitor) Begin(exposure string, target Target, prober Prober) Attempt {
	if w := m.find(exposure); w != nil {
		if a := w.address(target); a != nil {
			return Attempt{a, prober, time.Now()}
		}
	}
	return Attempt{}
}

// Reached notes that the Target has answered.
func (at Attempt) Reached() {
	if at.address != nil {
		at.address.noteReached(at.prober)
	}
}

// Failed notes a failure that is the Target's own.
func (at Attempt) Failed(cause wire.Cause) {
	if at.address != nil {
		at.address.noteFailed(at, cause)
	}
}

// Doubt notes a failure that may be the caller's. It counts for nothing, but has the Target probed.
func (at Attempt) Doubt() { at.Failed("") }

// DoubtIfSlow calls Doubt unless stop is called in the time that a dial should take.
func (at Attempt) DoubtIfSlow() (stop func() bool) {
	if at.address == nil {
		return func() bool { return false }
	}
	return time.AfterFunc(slowDial, at.Doubt).Stop
}

// Dialer connects to a Target. It is the Prober for TCP and UDP.
type Dialer func(context.Context, Target) (net.Conn, error)

// Dial connects, and notes how that went. A UDP dial shows nothing, unless it fails.
func (m *Monitor) Dial(ctx context.Context, exposure string, target Target, dial Dialer) (net.Conn, error) {
	at := m.Begin(exposure, target, dial)
	defer at.DoubtIfSlow()()
	conn, err := dial(ctx, target)
	switch {
	case err == nil && target.Network == "udp", errors.Is(err, context.Canceled):
	case err == nil:
		at.Reached()
	default:
		at.Failed(DialCause(err))
	}
	return conn, err
}

// Probe opens a connection and closes it. Over UDP it sends an empty datagram, and takes silence for a listener.
func (d Dialer) Probe(ctx context.Context, target Target) wire.Cause {
	conn, err := d(ctx, target)
	if err != nil {
		return DialCause(err)
	}
	defer func() { _ = conn.Close() }()
	if target.Network == "udp" {
		_ = conn.SetDeadline(time.Now().Add(refusalTimeout)) // It fails only for a closed connection.
		if _, err = conn.Write(nil); err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		if Refused(err) {
			return wire.CauseRefused
		}
	}
	return ""
}

// Refused reports whether an error says that nothing listens.
func Refused(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, ErrRefused)
}

// DialCause names the error of a dial.
func DialCause(err error) wire.Cause {
	if Refused(err) {
		return wire.CauseRefused
	}
	return wire.CauseUnreachable
}
