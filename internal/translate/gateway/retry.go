package gateway

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

const (
	// maxRetries bounds the load that one request can put on a backend that fails.
	maxRetries     = 10
	defaultBackoff = 25 * time.Millisecond
)

func (c *compiler) retry(given *gatewayv1.HTTPRouteRetry, field string) *towlinev1.Retry {
	if given == nil {
		return nil
	}
	attempts := ptr.Deref(given.Attempts, 1)
	if attempts < 0 || attempts > maxRetries {
		c.invalid.warnf(reasonUnsupported, field+".attempts", "%d retries are not supported: write at most %d", attempts, maxRetries)
	}
	out := &towlinev1.Retry{
		Attempts: int32(attempts), Backoff: ptr.Deref(c.duration(given.Backoff, field+".backoff"), metav1.Duration{Duration: defaultBackoff}),
	}
	for _, code := range given.Codes {
		if code < 400 || code > 599 {
			c.invalid.warnf(reasonUnsupported, field+".codes", "status %d is no failure: list only those from 400 to 599", code)
		}
		out.Codes = append(out.Codes, int32(code))
	}
	return out
}
