package operator

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/metrics"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/controller/fleet"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/tailscale"
)

// identityToken is where the chart projects the token for workload identity.
const identityToken = "/var/run/secrets/tailscale/serviceaccount/token"

// connect prepares the operator's own tailnet. It makes no call: a credential
// that does not work shows on the objects that need it.
func connect(s Settings) (fleet.Tailnets, error) {
	credentials := tailscale.FileCredentials(s.ClientIDFile, s.ClientSecretFile)
	if s.ClientID != "" {
		credentials = tailscale.WorkloadIdentity(s.ClientID, identityToken)
	}
	plane, err := tailscale.New(tailscale.Options{BaseURL: s.LoginServer, Credentials: credentials, Scale: s.Fleets.Scale, Registerer: metrics.Registry})
	if err != nil {
		return nil, err
	}
	own := tailnet.New(plane, s.LoginServer, s.Fleets.Scale)
	return func(_ context.Context, name string) (*tailnet.Tailnet, error) {
		if name != "" {
			return nil, &towlinev1.Problem{Reason: fleet.ReasonTailnetUnavailable, Message: fmt.Sprintf(
				"Tailnet %q cannot be used, as this release serves only the operator's own tailnet: re-create the object without spec.tailnet", name)}
		}
		return own, nil
	}, nil
}
