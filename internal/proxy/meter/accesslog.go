package meter

import (
	"context"
	"log/slog"
	"net/netip"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
)

// maxText bounds what a client can put into one field of a line.
const maxText = 1024

// AccessLog writes a line for each request, TCP connection and UDP flow, when
// it ends. It never writes a header, a query or a body.
type AccessLog struct {
	// PodAt, unless nil, names the Pod that has an address. Set it before any traffic.
	PodAt func(netip.Addr) string

	out      *slog.Logger
	set      *Set
	identify func(netip.AddrPort) (l7.Identity, error)
	enabled  atomic.Bool
}

// NewAccessLog returns a log that is off. identify finds who has a tailnet address.
func NewAccessLog(out *slog.Logger, set *Set, identify func(netip.AddrPort) (l7.Identity, error)) *AccessLog {
	return &AccessLog{out: out, set: set, identify: identify}
}

// SetEnabled turns the log on or off, for open connections too.
func (a *AccessLog) SetEnabled(on bool) { a.enabled.Store(on) }

// Request logs a finished request. Its error is left out, as that may quote the request.
func (a *AccessLog) Request(r l7.Record) {
	if !a.enabled.Load() {
		return
	}
	a.write(a.set.find(r.Site), r.Caller.Identity,
		slog.String("protocol", "http"), slog.String("origin", r.Caller.Origin.String()), slog.String("client", r.Caller.Source.String()),
		slog.String("method", clip(r.Method)), slog.String("host", clip(r.Host)), slog.String("path", clip(r.Path)),
		slog.Int("status", r.Status), slog.String("backend", r.Service),
		slog.Int64("bytes_from_client", r.BytesIn), slog.Int64("bytes_to_client", r.BytesOut), slog.Float64("seconds", r.Duration.Seconds()))
}

// Flow is an l4.Observer.
func (a *AccessLog) Flow(exposure string, flow l4.Flow) func(l4.Result) {
	m, began := a.set.find(exposure), time.Now()
	// The caller is looked up now, since it may have left the tailnet by the end.
	var peer l7.Identity
	if a.enabled.Load() && !m.egress {
		peer = a.lookUp(flow.Source)
	}
	var pod string
	if a.PodAt != nil {
		pod = a.PodAt(flow.Source.Addr())
	}
	return func(result l4.Result) {
		if !a.enabled.Load() {
			return
		}
		origin := l7.FromTailnet
		if m.egress {
			origin, peer = l7.FromCluster, a.lookUp(result.Backend)
		} else if peer.Node == "" {
			peer = a.lookUp(flow.Source)
		}
		attrs := []slog.Attr{
			slog.String("protocol", string(flow.Network)), slog.String("origin", origin.String()),
			slog.String("client", flow.Source.String()), slog.String("destination", flow.Destination.String()),
			slog.Int64("bytes_from_client", result.Sent), slog.Int64("bytes_to_client", result.Received),
			slog.Float64("seconds", time.Since(began).Seconds()),
		}
		if pod != "" {
			attrs = append(attrs, slog.String("pod", pod))
		}
		if flow.Target != "" {
			attrs = append(attrs, slog.String("target", clip(flow.Target)))
		}
		if result.Backend.IsValid() {
			attrs = append(attrs, slog.String("backend", result.Backend.String()))
		}
		if result.Err != nil {
			attrs = append(attrs, slog.String("error", result.Err.Error()))
		}
		a.write(m, peer, attrs...)
	}
}

// lookUp gives nobody for an address that is no device's own, such as one behind a subnet router.
func (a *AccessLog) lookUp(addr netip.AddrPort) l7.Identity {
	if !addr.IsValid() {
		return l7.Identity{}
	}
	identity, _ := a.identify(addr)
	return identity
}

func (a *AccessLog) write(m *meter, peer l7.Identity, attrs ...slog.Attr) {
	attrs = append(attrs, slog.String("source", path.Join(string(m.source.Kind), m.source.Namespace, m.source.Name)))
	if peer.Node != "" {
		attrs = append(attrs, slog.String("device", peer.Node))
	}
	if len(peer.Tags) > 0 {
		attrs = append(attrs, slog.String("tags", strings.Join(peer.Tags, ",")))
	} else if peer.Login != "" {
		attrs = append(attrs, slog.String("user", peer.Login))
	}
	a.out.LogAttrs(context.Background(), slog.LevelInfo, "access", attrs...)
}

func clip(text string) string { return text[:min(len(text), maxText)] }
