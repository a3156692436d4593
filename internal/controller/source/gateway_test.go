package source

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

func TestAnEarlierIdentityTakesTheCurrentRouting(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := towlinev1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	before := &towlinev1.Routing{AccessDigest: "earlier", Listeners: []towlinev1.Listener{{Port: 80}, {Port: 443}}}
	now := &towlinev1.Routing{Listeners: []towlinev1.Listener{{Port: 8443}}}
	valid, next := translate.Result{Spec: &towlinev1.ExposureSpec{}}, &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Name: "next"}}
	for name, c := range map[string]struct {
		outcome func(*towlinev1.Exposure) outcome
		want    *towlinev1.Routing
	}{
		"invalid": {func(e *towlinev1.Exposure) outcome { return outcome{current: e} }, now},
		"blocked": {func(e *towlinev1.Exposure) outcome {
			return outcome{Result: valid, current: e, blocked: &towlinev1.Problem{}}
		}, now},
		"moving":  {func(*towlinev1.Exposure) outcome { return outcome{Result: valid, current: next} }, now},
		"placed":  {func(e *towlinev1.Exposure) outcome { return outcome{Result: valid, current: e} }, before},
		"retired": {func(e *towlinev1.Exposure) outcome { return outcome{retired: []*towlinev1.Exposure{e}} }, before},
	} {
		e := &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: "earlier"}}
		e.Spec.HTTP = &towlinev1.HTTP{Routing: before.DeepCopy()}
		cluster := fake.NewClientBuilder().WithScheme(scheme).WithObjects(e).Build()
		k := &gatewayKind{shared: &shared{client: cluster}, existing: []*towlinev1.Exposure{e}, translation: &gateway.Translation{}}
		k.translation.Routing = now
		if err := k.reroute(t.Context(), c.outcome(e)); err != nil {
			t.Fatal(err)
		}
		var stored towlinev1.Exposure
		if err := cluster.Get(t.Context(), client.ObjectKeyFromObject(e), &stored); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(c.want, stored.Spec.HTTP.Routing); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
