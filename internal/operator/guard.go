package operator

import (
	"context"
	"fmt"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/controller/adopt"
)

const probeAddress = ":8081"

// awaitUpstream returns once Tailscale's operator is gone, or ctx has ended. It
// comes before the manager, which would take the probes' port.
func awaitUpstream(ctx context.Context, config *rest.Config, s Settings) (*adopt.Guard, error) {
	direct, err := client.New(config, client.Options{})
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	guard := &adopt.Guard{Client: direct, Namespace: s.Fleets.Namespace, Scale: s.Fleets.Scale, ProbeAddress: probeAddress}
	if err := guard.Await(ctx); err != nil && ctx.Err() == nil {
		return nil, err
	}
	return guard, nil
}
