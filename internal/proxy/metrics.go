package proxy

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/serve"
	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/internal/proxy/wide"
)

// newProcessMetrics gives the series that a process has once.
func newProcessMetrics(budget *tcp.Budget) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	gauge := func(name, help string, value func() int64) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) }))
	}
	gauge("towline_proxy_buffer_bytes", "Bytes that the buffers of tailnet connections hold.", budget.Used)
	gauge("towline_proxy_buffer_budget_bytes", "The budget for those buffers. Flows slow down as it runs out.", budget.Size)
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// newReplicaMetrics serves Tailscale's client metrics and then ours. It uses the
// plain text format, the only one in which two sets can follow each other.
func newReplicaMetrics(budget *tcp.Budget, device *serve.Device) http.Handler {
	ours := prometheus.Gatherers{newProcessMetrics(budget), device.Metrics()}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		families, err := ours.Gather()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		device.ServeClientMetrics(w, r)
		for _, family := range families {
			if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
				return
			}
		}
	})
}

// newPoolMetrics serves the process's series once, and all that each device's
// own Pod would serve under the labels of that device's Exposure.
func newPoolMetrics(budget *tcp.Budget, hub *wide.Hub, devices func() map[*serve.Device]*towlinev1.Exposure) http.Handler {
	process := newProcessMetrics(budget)
	process.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "towline_pool_devices", Help: "Devices that this Pod of the pool runs."},
		func() float64 { return float64(len(devices())) }))
	if hub != nil {
		process.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "towline_egress_pool_refused_flows_total",
			Help: "Connections and datagrams to a peer's address that no TailnetEgress allows from their source."},
			func() float64 { return float64(hub.Unclaimed()) }))
	}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		all := prometheus.Gatherers{process}
		for device, e := range devices() {
			all = append(all, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return gatherFor(device, e, r) }))
		}
		promhttp.HandlerFor(all, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
	})
}

func gatherFor(device *serve.Device, e *towlinev1.Exposure, scrape *http.Request) ([]*dto.MetricFamily, error) {
	families, err := device.Metrics().Gather()
	var text textResponse
	device.ServeClientMetrics(&text, scrape)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	client, parseErr := parser.TextToMetricFamilies(&text)
	families = slices.AppendSeq(families, maps.Values(client))
	for _, family := range families {
		for _, series := range family.Metric {
			labelFor(e, series)
		}
	}
	return families, errors.Join(err, parseErr)
}

// labelFor adds those of an Exposure's labels that a series lacks.
func labelFor(e *towlinev1.Exposure, series *dto.Metric) {
	values := wire.MetricLabelValues(e)
	for i, name := range wire.MetricLabels() {
		if !slices.ContainsFunc(series.Label, func(l *dto.LabelPair) bool { return l.GetName() == name }) {
			series.Label = append(slices.Clip(series.Label), &dto.LabelPair{Name: &name, Value: &values[i]})
		}
	}
}

// textResponse keeps the body of an answer.
type textResponse struct{ bytes.Buffer }

func (*textResponse) Header() http.Header { return http.Header{} }
func (*textResponse) WriteHeader(int)     {}
