package operator

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	kindsPatience = time.Minute
	kindsInterval = 500 * time.Millisecond
)

// awaitKinds waits until the API server serves our kinds. A chart's CRDs and
// its Deployment are applied together, so the operator can be first.
func awaitKinds(ctx context.Context, mgr ctrl.Manager) error {
	ctx, cancel := context.WithTimeout(ctx, kindsPatience)
	defer cancel()
	for _, version := range []schema.GroupVersion{tsv1.GroupVersion, towlinev1.GroupVersion} {
		for kind := range mgr.GetScheme().KnownTypes(version) {
			// The scheme also holds lists and options.
			obj, _ := mgr.GetScheme().New(version.WithKind(kind))
			if _, stored := obj.(client.Object); !stored {
				continue
			}
			for {
				_, err := mgr.GetRESTMapper().RESTMapping(version.WithKind(kind).GroupKind(), version.Version)
				if err == nil {
					break
				}
				if wait.Sleep(ctx, kindsInterval) != nil {
					return fmt.Errorf("the cluster does not serve %s; install the chart with installCRDs, or apply its CRDs: %w", kind, err)
				}
			}
		}
	}
	return nil
}
