package source

import (
	"context"

	"github.com/towline-k8s/towline/internal/translate"
)

// limit holds a translation to what its control plane can do. A tailnet that
// cannot be used shows on the Exposure, whose status brings the object back here.
func (s *shared) limit(ctx context.Context, result translate.Result) translate.Result {
	if result.Spec == nil {
		return result
	}
	net, err := s.fleets.Tailnets(ctx, result.Spec.Tailnet)
	if err != nil {
		return result
	}
	return translate.Limit(result, net.Capabilities())
}
