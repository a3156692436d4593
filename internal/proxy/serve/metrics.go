package serve

import (
	"errors"
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/meter"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// metrics counts and logs a Device's traffic.
type metrics struct {
	registry  *prometheus.Registry
	exposures *meter.Set
	log       *meter.AccessLog
	refusals  *refusals
}

func newMetrics(d *Device) *metrics {
	m := &metrics{registry: prometheus.NewRegistry(), refusals: &d.refusals}
	m.exposures = meter.NewSet(func() func(netip.Addr) node.Path { return d.node.Paths() })
	m.log = meter.NewAccessLog(slog.Default(), m.exposures, func(addr netip.AddrPort) (l7.Identity, error) { return d.whoIs(addr, "") })
	if d.host.Wide != nil {
		m.log.PodAt = d.host.Wide.PodAt
	}
	m.registry.MustRegister(m.exposures)
	m.registry.MustRegister(speedupCollector{d})
	with := promauto.With(prometheus.WrapRegistererWithPrefix("towline_proxy_", m.registry))
	gauge := func(name, help string, value func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("exposures", "Exposures that this replica knows.", func() int { all, _ := d.report.Count(); return all })
	gauge("exposures_serving", "Exposures that this replica serves.", func() int { _, serving := d.report.Count(); return serving })
	gauge("open_tcp_connections", "Relayed TCP connections that are open.", func() int { tcp, _ := d.flows.Open(); return tcp })
	gauge("open_udp_flows", "Relayed UDP flows that are open.", func() int { _, udp := d.flows.Open(); return udp })
	return m
}

var speedupDesc = prometheus.NewDesc("towline_proxy_speedup",
	"1 for each speed-up of the data path, with its state: on, off or fallback.", []string{"speedup", "state"}, nil)

// speedupCollector reads the states of a Device's speed-ups at each scrape.
type speedupCollector struct{ device *Device }

func (speedupCollector) Describe(out chan<- *prometheus.Desc) { out <- speedupDesc }

func (c speedupCollector) Collect(out chan<- prometheus.Metric) {
	for speedup, state := range c.device.node.Speedups() {
		out <- prometheus.MustNewConstMetric(speedupDesc, prometheus.GaugeValue, 1, string(speedup), string(state))
	}
}

func (m *metrics) request(record l7.Record) {
	m.exposures.Request(record)
	m.log.Request(record)
	if record.Status == http.StatusForbidden && record.Service == "" && record.Caller.Origin == l7.FromTailnet {
		m.refusals.note(record.Site)
	}
}

func (m *metrics) flow(exposure string, flow l4.Flow) func(l4.Result) {
	log := m.log.Flow(exposure, flow)
	return func(result l4.Result) {
		if result.Err != nil {
			slog.Debug("flow failed", "exposure", exposure, "protocol", flow.Network,
				"from", flow.Source, "to", flow.Destination, "error", result.Err)
		}
		if errors.Is(result.Err, l4.ErrCallerRefused) {
			m.refusals.note(exposure)
		}
		log(result)
	}
}

// Metrics gives Towline's series for this device.
func (d *Device) Metrics() prometheus.Gatherer { return d.metrics.registry }

// ServeClientMetrics writes Tailscale's client metrics, which come only in Prometheus's text format.
func (d *Device) ServeClientMetrics(w http.ResponseWriter, r *http.Request) {
	d.node.ServeMetrics(w, r)
}
