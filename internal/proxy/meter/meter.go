// Package meter measures and logs the traffic of each Exposure on a proxy. The
// data path only adds to counters; series are made from them at each scrape,
// so they go when their Exposure does.
package meter

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// Set holds a meter for each Exposure. It is safe for concurrent use.
type Set struct {
	paths  func() func(netip.Addr) node.Path
	meters sync.Map // Exposure name to *meter
	// stray takes what still happens after an Exposure is gone. Nothing reads it.
	stray *meter
}

// NewSet returns an empty Set. paths is called once for each scrape.
func NewSet(paths func() func(netip.Addr) node.Path) *Set {
	return &Set{paths: paths, stray: newMeter(&towlinev1.Exposure{})}
}

// Add starts an Exposure's series from zero. Call it before any of its traffic.
func (s *Set) Add(e *towlinev1.Exposure) { s.meters.Store(e.Name, newMeter(e)) }

// Remove ends an Exposure's series.
func (s *Set) Remove(name string) { s.meters.Delete(name) }

// SetState notes what the replica reports about an Exposure.
func (s *Set) SetState(name string, entry wire.Entry) { s.find(name).state.Store(&entry) }

// Flows is for l4.Options.Meter.
func (s *Set) Flows(name string) l4.Meter {
	m := s.find(name)
	m.relays.Store(true)
	return m
}

// Accepted is for l7.Options.Accepted.
func (s *Set) Accepted(name string, raw net.Conn, caller l7.Caller) net.Conn {
	var peer netip.Addr
	if caller.Origin == l7.FromTailnet {
		peer = caller.Source.Addr()
	}
	m := s.find(name)
	return &conn{Conn: raw, bytes: &m.http.bytes, closed: m.open(&m.http, peer)}
}

// Request counts a finished request.
func (s *Set) Request(record l7.Record) {
	m := s.find(record.Site)
	m.requests.WithLabelValues(codeLabel(record.Status)).Inc()
	// An upgraded connection lasts as long as its two ends like.
	if record.Status != http.StatusSwitchingProtocols {
		m.requestTime.Observe(record.Duration.Seconds())
	}
}

// codeLabel keeps a backend from making a series of every three-digit number.
func codeLabel(status int) string {
	if http.StatusText(status) == "" && status != l7.StatusClientClosed {
		return "other"
	}
	return strconv.Itoa(status)
}

func (s *Set) find(name string) *meter {
	if m, ok := s.meters.Load(name); ok {
		return m.(*meter)
	}
	return s.stray
}

// meter has the counters of one Exposure.
type meter struct {
	source towlinev1.Source
	labels []string
	// An egress Exposure's tailnet peer is the backend, any other's the client.
	egress, site bool
	// relays is set once there is a Relay, which a site has only for listeners that need one.
	relays atomic.Bool
	state  atomic.Pointer[wire.Entry]

	tcp, udp, http traffic
	peers          peers

	requests                 *prometheus.CounterVec
	requestTime, connectTime prometheus.Histogram
}

// traffic has the counters of one protocol.
type traffic struct {
	opened, refused, open atomic.Int64
	bytes                 l4.Bytes
}

func newMeter(e *towlinev1.Exposure) *meter {
	m := &meter{source: e.Spec.Source, labels: wire.MetricLabelValues(e), egress: e.Spec.Egress != nil || e.Spec.WideEgress != nil}
	m.site = !m.egress && e.Spec.Forward == nil && e.Spec.Router == nil
	m.state.Store(&wire.Entry{})
	m.addCollectors()
	return m
}

func (m *meter) open(t *traffic, peer netip.Addr) (closed func()) {
	t.opened.Add(1)
	t.open.Add(1)
	m.peers.add(peer, 1, time.Now())
	return func() {
		t.open.Add(-1)
		m.peers.add(peer, -1, time.Now())
	}
}

func (m *meter) of(network l4.Network) *traffic {
	if network == l4.UDP {
		return &m.udp
	}
	return &m.tcp
}

func (m *meter) Refused(network l4.Network)         { m.of(network).refused.Add(1) }
func (m *meter) Bytes(network l4.Network) *l4.Bytes { return &m.of(network).bytes }

func (m *meter) Opened(flow l4.Flow, backend netip.AddrPort, took time.Duration) func() {
	if flow.Network == l4.TCP {
		m.connectTime.Observe(took.Seconds())
	}
	peer := flow.Source
	if m.egress {
		peer = backend
	}
	return m.open(m.of(flow.Network), peer.Addr())
}

// conn counts the bytes of an HTTP connection, so WebSockets and streams show while they run.
type conn struct {
	net.Conn
	bytes  *l4.Bytes
	closed func()
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.bytes.Sent.Add(int64(n))
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.bytes.Received.Add(int64(n))
	return n, err
}

func (c *conn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// CloseWrite passes a half-close on, which embedding would hide.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
