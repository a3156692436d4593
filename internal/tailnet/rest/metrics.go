package rest

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// resultHeld counts a request that was not sent, because of a rate limit.
const resultHeld = "held"

type metrics struct {
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
}

func newMetrics(reg prometheus.Registerer) (*metrics, error) {
	labels := []string{"operation", "result"}
	requests, requestsErr := share(reg, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "towline_control_plane_requests_total",
		Help: "Requests to the control plane's API, each retry included.",
	}, labels))
	latency, latencyErr := share(reg, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "towline_control_plane_request_duration_seconds",
		Help:    "Time that requests to the control plane's API took.",
		Buckets: []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15},
	}, labels))
	if err := errors.Join(requestsErr, latencyErr); err != nil {
		return nil, fmt.Errorf("register control plane metrics: %w", err)
	}
	return &metrics{requests: requests, latency: latency}, nil
}

// share registers collector, or returns its twin if another Caller came first.
func share[C prometheus.Collector](reg prometheus.Registerer, collector C) (C, error) {
	if reg == nil {
		return collector, nil
	}
	err := reg.Register(collector)
	if twin, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := twin.ExistingCollector.(C); ok {
			return existing, nil
		}
	}
	return collector, err
}

func (m *metrics) observe(operation, result string, took time.Duration) {
	m.requests.WithLabelValues(operation, result).Inc()
	m.latency.WithLabelValues(operation, result).Observe(took.Seconds())
}

func resultOf(reply Reply, err error) string {
	switch status := reply.Status; {
	case isTimeout(err):
		return "timeout"
	case err != nil:
		return "network_error"
	case status < http.StatusMultipleChoices:
		return "ok"
	case status == http.StatusUnauthorized:
		return "unauthorized"
	case status == http.StatusForbidden:
		return "forbidden"
	case status == http.StatusNotFound:
		return "not_found"
	case status == http.StatusTooManyRequests:
		return "rate_limited"
	case status < http.StatusInternalServerError:
		return "refused"
	default:
		return "server_error"
	}
}
