package exposure

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

const scrapeTimeout = 2 * time.Second

var (
	readyDesc    = describe("ready", "1 if a live proxy serves the Exposure and nothing is known to block its traffic.")
	problemDesc  = describe("problem", "1 for the problem that the user's object shows.", "reason", "severity")
	replicasDesc = describe("replicas", "Replicas that should serve the Exposure.")
	servingDesc  = describe("serving_replicas", "Replicas that confirm that they serve the Exposure.")
	peersDesc    = describe("peers", "Peers of a TailnetEgress that have a name in the cluster.")
	expiryDesc   = describe("certificate_expiry_timestamp_seconds", "When the certificate being served expires.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("towline_operator_exposure_"+name, help, wire.MetricLabels(labels...), nil)
}

// Collector turns the status of each Exposure into metrics, from the cache at each scrape.
type Collector struct{ cache client.Reader }

// NewCollector returns a Collector, to be registered by the caller.
func NewCollector(cache client.Reader) Collector { return Collector{cache} }

// Describe implements prometheus.Collector.
func (Collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{readyDesc, problemDesc, replicasDesc, servingDesc, peersDesc, expiryDesc} {
		ch <- desc
	}
}

// Collect implements prometheus.Collector. It gives nothing until the cache has synced.
func (c Collector) Collect(ch chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	var list towlinev1.ExposureList
	if c.cache.List(ctx, &list, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	for i := range list.Items {
		collect(ch, &list.Items[i])
	}
}

func collect(ch chan<- prometheus.Metric, e *towlinev1.Exposure) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, wire.MetricLabelValues(e, labels...)...)
	}
	if problem := e.Status.Problem; problem != nil {
		gauge(problemDesc, 1, string(problem.Reason), cmp.Or(string(problem.Severity), "Failure"))
	}
	// One on its way out is not meant to serve, but its cleanup can have a problem.
	if e.DeletionTimestamp != nil {
		return
	}
	ready := 0.0
	if e.Ready() {
		ready = 1
	}
	gauge(readyDesc, ready)
	gauge(replicasDesc, float64(e.Status.Replicas))
	gauge(servingDesc, float64(e.Status.Serving))
	if e.Spec.WideEgress != nil {
		gauge(peersDesc, float64(e.Status.Peers))
	}
	if expiry := e.Status.CertificateExpiry; expiry != nil {
		gauge(expiryDesc, float64(expiry.Unix()))
	}
}
