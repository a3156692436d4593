package exposure

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/translate"
)

const scrapeTimeout = 2 * time.Second

var (
	readyDesc    = describe("ready", "1 if a live proxy serves the object and nothing is known to block its traffic.")
	problemDesc  = describe("problem", "1 for a problem that the user's object shows.", "reason", "severity")
	replicasDesc = describe("replicas", "Replicas that should serve the Exposure.")
	servingDesc  = describe("serving_replicas", "Replicas that confirm that they serve the Exposure.")
	peersDesc    = describe("peers", "Peers of a TailnetEgress that have a name in the cluster.")
	expiryDesc   = describe("certificate_expiry_timestamp_seconds", "When the certificate being served expires.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("towline_operator_exposure_"+name, help, wire.MetricLabels(labels...), nil)
}

// Collector turns the status of each Exposure into metrics, from the cache at each scrape.
type Collector struct {
	cache    client.Reader
	elected  <-chan struct{}
	verdicts func() map[towlinev1.Source]*towlinev1.Problem
}

// NewCollector returns a Collector, to be registered by the caller. verdicts gives the problems that users'
// objects have apart from their Exposures. A standby knows none, so it says nothing of readiness until elected is closed.
func NewCollector(cache client.Reader, elected <-chan struct{}, verdicts func() map[towlinev1.Source]*towlinev1.Problem) Collector {
	return Collector{cache, elected, verdicts}
}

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
		series{ch, &list.Items[i]}.collectReplicas()
	}
	select {
	case <-c.elected:
		collectHealth(ch, list.Items, c.verdicts())
	default:
	}
}

func collectHealth(ch chan<- prometheus.Metric, exposures []towlinev1.Exposure, verdicts map[towlinev1.Source]*towlinev1.Problem) {
	unexposed := maps.Clone(verdicts)
	for i := range exposures {
		e, source := &exposures[i], exposures[i].Spec.Source
		source.UID = ""
		delete(unexposed, source)
		s, verdict := series{ch, e}, verdicts[source]
		s.collectProblems(e.Status.Problem, verdict)
		// One on its way out is not meant to serve, but its cleanup can have a problem.
		if e.DeletionTimestamp == nil {
			s.collectReady(e.Ready() && !translate.FailsAll(verdict))
		}
	}
	for source, verdict := range unexposed {
		s := series{ch, &towlinev1.Exposure{Spec: towlinev1.ExposureSpec{Source: source}}}
		s.collectProblems(nil, verdict)
		if verdict.Blocks() {
			s.collectReady(false)
		}
	}
}

// series sends the metrics of one Exposure, which has no name if it stands for an object that has none.
type series struct {
	ch chan<- prometheus.Metric
	e  *towlinev1.Exposure
}

func (s series) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, wire.MetricLabelValues(s.e, labels...)...)
}

func (s series) collectProblems(own, verdict *towlinev1.Problem) {
	if own != nil && verdict != nil && own.Reason == verdict.Reason && own.Severity == verdict.Severity {
		own = nil // A repeated series fails the whole scrape.
	}
	for _, problem := range []*towlinev1.Problem{own, verdict} {
		if problem != nil {
			s.gauge(problemDesc, 1, string(problem.Reason), cmp.Or(string(problem.Severity), "Failure"))
		}
	}
}

func (s series) collectReady(ready bool) {
	value := 0.0
	if ready {
		value = 1
	}
	s.gauge(readyDesc, value)
}

func (s series) collectReplicas() {
	if s.e.DeletionTimestamp != nil {
		return
	}
	s.gauge(replicasDesc, float64(s.e.Status.Replicas))
	s.gauge(servingDesc, float64(s.e.Status.Serving))
	if s.e.Spec.WideEgress != nil {
		s.gauge(peersDesc, float64(s.e.Status.Peers))
	}
	if expiry := s.e.Status.CertificateExpiry; expiry != nil {
		s.gauge(expiryDesc, float64(expiry.Unix()))
	}
}
