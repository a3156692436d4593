package source

import (
	"context"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/translate/gateway"
	"github.com/towline-k8s/towline/test/must"
)

// fakeIndexer adds indexes to a fake client that is still to be built.
type fakeIndexer struct{ *fake.ClientBuilder }

func (f fakeIndexer) IndexField(_ context.Context, obj client.Object, field string, values client.IndexerFunc) error {
	f.WithIndex(obj, field, values)
	return nil
}

func sharedWith(t *testing.T, objects ...client.Object) *shared {
	scheme := runtime.NewScheme()
	must.Succeed(t, errors.Join(clientgoscheme.AddToScheme(scheme), towlinev1.AddToScheme(scheme), gatewayv1.Install(scheme)))
	builder := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithStatusSubresource(&gatewayv1.Gateway{})
	must.Succeed(t, addIndexes(t.Context(), fakeIndexer{builder}))
	return &shared{client: builder.Build(), fleets: &fleet.Manager{}, waiting: newWaitlist(),
		verdicts: &Verdicts{}, unwritten: kube.NewUnwritten()}
}

// classless is a Gateway API with no class and no route.
type classless struct{ gateway.Cluster }

func (classless) GatewayClass(string) *gatewayv1.GatewayClass { return nil }

func (classless) ListenerSets(client.ObjectKey) []*gatewayv1.ListenerSet { return nil }

func (classless) Routes(gateway.Ref) []gateway.Route { return nil }

func TestAGatewayHasATranslationOnlyIfItsLookUpsWorked(t *testing.T) {
	for name, c := range map[string]struct {
		gateway         string
		lookUp          error
		known, reported bool
	}{
		"one that is gone":         {"gone", nil, true, false},
		"another controller's":     {"foreign", nil, true, false},
		"ours, without its class":  {"ours", nil, true, true},
		"ours, in a cache failure": {"ours", errors.New("no cache"), false, false},
	} {
		ours := &gatewayv1.Gateway{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "ours", Finalizers: []string{names.Finalizer}}}
		s := sharedWith(t, ours, &gatewayv1.Gateway{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "foreign"}})
		view := func(context.Context, translate.Cluster, []*towlinev1.Exposure) (gateway.Cluster, func() error) {
			return classless{}, func() error { return c.lookUp }
		}
		api := GatewayAPI{Client: s.client, Events: kube.NewEvents(&record.FakeRecorder{}), View: view}
		req := reconcile.Request{NamespacedName: client.ObjectKey{Namespace: "shop", Name: c.gateway}}
		translation, _, err := Gateways{s}.Reconcile(t.Context(), req, api)
		must.Succeed(t, s.client.Get(t.Context(), client.ObjectKeyFromObject(ours), ours))
		if !errors.Is(err, c.lookUp) || (translation != nil) != c.known || (len(ours.Status.Conditions) > 0) != c.reported {
			t.Errorf("%s: got %+v and %v, with the status %+v", name, translation, err, ours.Status)
		}
	}
}

func TestOnlyGatewaysLoseTheirExposuresWithTheCRD(t *testing.T) {
	exposure := func(name string, kind towlinev1.SourceKind) client.Object {
		return &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: towlinev1.ExposureSpec{Source: towlinev1.Source{Kind: kind, Namespace: "shop", Name: "web"}}}
	}
	s := sharedWith(t, exposure("gateway", towlinev1.SourceGateway), exposure("ingress", towlinev1.SourceIngress))
	must.Succeed(t, Gateways{s}.RetireAll(t.Context()))
	var left towlinev1.ExposureList
	if must.Succeed(t, s.client.List(t.Context(), &left)); len(left.Items) != 1 || left.Items[0].Name != "ingress" {
		t.Errorf("these are left: %+v", left.Items)
	}
}
