package kube

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const scrapeTimeout = 2 * time.Second

// Gauge is a metric that is counted from the cache at each scrape. A scrape
// at which counting fails leaves the series out instead of reporting zero.
type Gauge struct {
	desc  *prometheus.Desc
	count func(context.Context) (int, error)
}

// NewGauge returns a Gauge, to be registered by the caller.
func NewGauge(name, help string, count func(context.Context) (int, error)) Gauge {
	return Gauge{prometheus.NewDesc(name, help, nil, nil), count}
}

// Describe implements prometheus.Collector.
func (g Gauge) Describe(ch chan<- *prometheus.Desc) { ch <- g.desc }

// Collect implements prometheus.Collector.
func (g Gauge) Collect(ch chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	if n, err := g.count(ctx); err == nil {
		ch <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, float64(n))
	}
}

// Count counts the objects of list's kind that match the options.
func Count(c client.Reader, list client.ObjectList, options ...client.ListOption) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		found := list.DeepCopyObject().(client.ObjectList)
		err := c.List(ctx, found, append([]client.ListOption{client.UnsafeDisableDeepCopy}, options...)...)
		return meta.LenList(found), err
	}
}
