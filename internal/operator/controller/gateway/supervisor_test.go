package gateway

import (
	"context"
	"net/http"
	"path"
	"testing"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/kube"
)

// silentHost is a manager that has CRDs, and whose API server answers nothing else.
type silentHost struct {
	ctrl.Manager
	crds     client.Client
	cache    crdCache
	runnable manager.Runnable
	// watches has each request for Gateways, which lasts until its client gives up.
	watches chan *http.Request
}

func (h *silentHost) Add(r manager.Runnable) error { h.runnable = r; return nil }
func (h *silentHost) GetAPIReader() client.Reader  { return h.crds }
func (h *silentHost) GetCache() cache.Cache        { return h.cache }
func (h *silentHost) GetLogger() logr.Logger       { return ctrl.Log }
func (h *silentHost) GetConfig() *rest.Config {
	return &rest.Config{Host: "http://api.invalid", Transport: h}
}

func (h *silentHost) RoundTrip(r *http.Request) (*http.Response, error) {
	if path.Base(r.URL.Path) == "gateways" {
		select {
		case h.watches <- r:
		case <-r.Context().Done():
		}
	}
	<-r.Context().Done()
	return nil, r.Context().Err()
}

// crdCache hands over the handler for CRDs. No other kind ever syncs.
type crdCache struct {
	cache.Cache
	informer crdInformer
}

func (c crdCache) GetInformer(ctx context.Context, obj client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	if obj.GetObjectKind().GroupVersionKind().Kind == "CustomResourceDefinition" {
		return c.informer, nil
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

type crdInformer struct {
	cache.Informer
	handlers chan toolscache.ResourceEventHandler
}

func (i crdInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.handlers <- h
	return nil, nil
}

func receive[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatalf("timed out waiting until %s", what)
	}
	return value
}

func TestControllersFollowTheCRDAndStopBeforeTheyHaveSynced(t *testing.T) {
	ctrl.SetLogger(logr.Discard())
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	scheme := runtime.NewScheme()
	check(apiextensionsv1.AddToScheme(scheme))
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "gateways." + gatewayv1.GroupName}}
	crd.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{{Type: apiextensionsv1.Established,
		Status: apiextensionsv1.ConditionTrue}}
	handlers := make(chan toolscache.ResourceEventHandler, 1)
	host := &silentHost{
		crds:  fake.NewClientBuilder().WithScheme(scheme).WithObjects(crd).Build(),
		cache: crdCache{informer: crdInformer{handlers: handlers}}, watches: make(chan *http.Request),
	}
	check(Setup(host, Config{Fleets: &fleet.Manager{}, Unwritten: kube.NewUnwritten()}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- host.runnable.Start(ctx) }()
	handler := receive(t, "CRDs are watched", handlers)

	serve := func(version string) {
		crd.Spec.Versions = []apiextensionsv1.CustomResourceDefinitionVersion{{Name: version, Served: true}}
		check(host.crds.Update(ctx, crd))
		handler.OnUpdate(nil, crd)
	}
	watched := func(version string) <-chan struct{} {
		r := receive(t, "Gateways are watched in "+version, host.watches)
		if got := path.Base(path.Dir(r.URL.Path)); got != version {
			t.Fatalf("Gateways are watched in %s, want %s", got, version)
		}
		return r.Context().Done()
	}
	serve("v1beta1")
	first := watched("v1beta1")
	serve("v1")
	receive(t, "the old version is let go", first)
	second := watched("v1")
	serve("v99")
	receive(t, "a kind that cannot be read is let go", second)
	serve("v1")
	third := watched("v1")
	cancel()
	check(receive(t, "the supervisor stops", stopped))
	receive(t, "its last watch ends", third)
}
