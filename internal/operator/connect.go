package operator

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/operator/settings"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// ConnectTailnet prepares a tailnet as an operator that runs as account would,
// for a command outside the cluster. It makes no call.
func ConnectTailnet(c client.Client, account client.ObjectKey, resource *tsv1.Tailnet, secret *corev1.Secret) (*tailnet.Tailnet, error) {
	s := settings.Settings{ServiceAccount: account.Name}
	s.Fleets.Namespace = account.Namespace
	return connectFurther(c, s, resource, secret)
}
