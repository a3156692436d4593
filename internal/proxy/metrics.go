package proxy

import (
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"

	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/meter"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// metrics counts and logs a replica's traffic.
type metrics struct {
	replica   *replica
	registry  *prometheus.Registry
	exposures *meter.Set
	log       *meter.AccessLog
}

func newMetrics(p *replica) *metrics {
	m := &metrics{replica: p, registry: prometheus.NewRegistry()}
	m.exposures = meter.NewSet(func() func(netip.Addr) node.Path { return p.node.Paths() })
	m.log = meter.NewAccessLog(slog.Default(), m.exposures, func(addr netip.AddrPort) (l7.Identity, error) { return p.whoIs(addr, "") })
	m.registry.MustRegister(m.exposures)
	if !p.opts.Pool {
		registerProcess(m.registry)
	}
	with := promauto.With(prometheus.WrapRegistererWithPrefix("towline_proxy_", m.registry))
	gauge := func(name, help string, value func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("exposures", "Exposures that this replica knows.", func() int { all, _ := p.report.Count(); return all })
	gauge("exposures_serving", "Exposures that this replica serves.", func() int { _, serving := p.report.Count(); return serving })
	gauge("open_tcp_connections", "Relayed TCP connections that are open.", func() int { tcp, _ := p.flows.Open(); return tcp })
	gauge("open_udp_flows", "Relayed UDP flows that are open.", func() int { _, udp := p.flows.Open(); return udp })
	return m
}

func registerProcess(registry *prometheus.Registry) {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

func (m *metrics) request(record l7.Record) {
	m.exposures.Request(record)
	m.log.Request(record)
}

func (m *metrics) flow(exposure string, flow l4.Flow) func(l4.Result) {
	log := m.log.Flow(exposure, flow)
	return func(result l4.Result) {
		if result.Err != nil {
			slog.Debug("flow failed", "exposure", exposure, "protocol", flow.Network, "from", flow.Source, "to", flow.Destination, "error", result.Err)
		}
		log(result)
	}
}

// ServeHTTP writes Tailscale's client metrics and then ours. It uses the plain
// text format, the only one in which two sets can follow each other.
func (m *metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	families, err := m.registry.Gather()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	m.replica.node.ServeMetrics(w, r)
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return
		}
	}
}
