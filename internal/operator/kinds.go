package operator

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	kindsPatience = time.Minute
	kindsInterval = 500 * time.Millisecond
)

// mapperWithKinds provides a manager's mapper only once it knows our kinds,
// since the manager cannot even set up its cache without them.
func mapperWithKinds(ctx context.Context, scheme *runtime.Scheme) func(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	return func(config *rest.Config, httpClient *http.Client) (meta.RESTMapper, error) {
		mapper, err := apiutil.NewDynamicRESTMapper(config, httpClient)
		if err != nil {
			return nil, err
		}
		return &quickMapper{RESTMapper: mapper}, awaitKinds(ctx, scheme, mapper)
	}
}

// awaitKinds waits until the API server serves our kinds. A chart's CRDs and
// its Deployment are applied together, so the operator can be first.
func awaitKinds(ctx context.Context, scheme *runtime.Scheme, mapper meta.RESTMapper) error {
	ctx, cancel := context.WithTimeout(ctx, kindsPatience)
	defer cancel()
	for _, version := range []schema.GroupVersion{tsv1.GroupVersion, towlinev1.GroupVersion} {
		for kind := range scheme.KnownTypes(version) {
			// The scheme also holds lists and options.
			obj, _ := scheme.New(version.WithKind(kind))
			if _, stored := obj.(client.Object); !stored {
				continue
			}
			for {
				_, err := mapper.RESTMapping(version.WithKind(kind).GroupKind(), version.Version)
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
