// Package connect makes the client of a control plane from an install's
// credentials, for the operator and for commands that act in its place. It
// makes no call: a credential that does not work shows where it is used.
package connect

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/install/settings"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/headscale"
	"github.com/towline-k8s/towline/internal/tailnet/tailscale"
	"github.com/towline-k8s/towline/internal/wait"
)

// identityToken is where the chart projects the token for workload identity.
const identityToken = "/var/run/secrets/tailscale/serviceaccount/token"

// annotationQuota is the Helm value serviceQuota for a Tailnet.
const annotationQuota = SettingPrefix + "service-quota"

// Own prepares the operator's own tailnet, from the files in its Pod.
func Own(s settings.Settings) (*tailnet.Tailnet, error) {
	if s.Headscale != nil {
		return toHeadscale(*s.Headscale, s.LoginServer, headscale.KeyFile(s.APIKeyFile), s.Fleets.Scale)
	}
	credentials := tailscale.FileCredentials(s.ClientIDFile, s.ClientSecretFile)
	if s.ClientID != "" {
		credentials = tailscale.WorkloadIdentity(s.ClientID, identityToken)
	}
	return toTailscale(s.LoginServer, credentials, s.ServiceQuota, s.Fleets.Scale)
}

// Connector connects to tailnets as an operator that runs as Account.
type Connector struct {
	// Client requests Account's tokens, for workload identity.
	Client  client.Client
	Account client.ObjectKey
	Scale   wait.Scale
}

// Connect prepares the tailnet that a Tailnet and its Secret describe.
func (c Connector) Connect(resource *tsv1.Tailnet, secret *corev1.Secret) (*tailnet.Tailnet, error) {
	// With an API key, the server is Headscale.
	if key, ok := secret.Data["api_key"]; ok {
		config, err := headscaleConfig(resource, secret)
		if err != nil {
			return nil, err
		}
		apiKey := func(context.Context) (tailnet.Secret, error) { return tailnet.Secret(key), nil }
		return toHeadscale(config, resource.Spec.LoginURL, apiKey, c.Scale)
	}
	credentials, err := c.credentialsIn(secret)
	if err != nil {
		return nil, err
	}
	quota, err := tailnet.ParseQuota(resource.Annotations[annotationQuota])
	if err != nil {
		return nil, fmt.Errorf("annotation %s %w", annotationQuota, err)
	}
	return toTailscale(strings.TrimRight(resource.Spec.LoginURL, "/"), credentials, quota, c.Scale)
}

func toHeadscale(config headscale.Config, url string, key headscale.APIKey, scale wait.Scale) (*tailnet.Tailnet, error) {
	return config.Connect(headscale.Options{URL: url, APIKey: key, Scale: scale, Registerer: metrics.Registry})
}

func toTailscale(
	loginServer string, credentials func(context.Context) (tailscale.Credential, error), quota int, scale wait.Scale,
) (*tailnet.Tailnet, error) {
	plane, err := tailscale.New(tailscale.Options{
		BaseURL: loginServer, Credentials: credentials, Scale: scale, Registerer: metrics.Registry,
	})
	if err != nil {
		return nil, err
	}
	net := tailnet.New(plane, loginServer, scale)
	net.ServiceQuota = quota
	return net, nil
}
