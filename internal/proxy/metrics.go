package proxy

import (
	"log/slog"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"

	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
)

// metrics counts a replica's traffic. No series is per Exposure, so their
// number does not grow with the fleet's work.
type metrics struct {
	replica  *replica
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	latency  prometheus.Histogram
	flows    *prometheus.CounterVec
}

func newMetrics(p *replica) *metrics {
	m := &metrics{replica: p, registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("towline_proxy_", m.registry))
	m.requests = with.NewCounterVec(prometheus.CounterOpts{Name: "http_requests_total", Help: "Finished HTTP requests."}, []string{"code"})
	m.latency = with.NewHistogram(prometheus.HistogramOpts{Name: "http_request_duration_seconds", Help: "Time from a request's headers to the end of its response."})
	m.flows = with.NewCounterVec(prometheus.CounterOpts{Name: "flows_total", Help: "Finished TCP connections and UDP flows."}, []string{"protocol", "result"})

	gauge := func(name, help string, value func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("exposures", "Exposures that this replica knows.", func() int { all, _ := p.report.Count(); return all })
	gauge("exposures_serving", "Exposures that this replica serves.", func() int { _, serving := p.report.Count(); return serving })
	gauge("open_tcp_connections", "Relayed TCP connections that are open.", func() int { tcp, _ := p.flows.Open(); return tcp })
	gauge("open_udp_flows", "Relayed UDP flows that are open.", func() int { _, udp := p.flows.Open(); return udp })
	return m
}

func (m *metrics) request(record l7.Record) {
	m.requests.WithLabelValues(strconv.Itoa(record.Status)).Inc()
	m.latency.Observe(record.Duration.Seconds())
}

func (m *metrics) flow(exposure string, flow l4.Flow) func(l4.Result) {
	return func(result l4.Result) {
		verdict := "ok"
		if result.Err != nil {
			verdict = "error"
			slog.Debug("flow failed", "exposure", exposure, "protocol", flow.Network, "from", flow.Source, "to", flow.Destination, "error", result.Err)
		}
		m.flows.WithLabelValues(string(flow.Network), verdict).Inc()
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
