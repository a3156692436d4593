package takeover

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/test/must"
	"github.com/towline-k8s/towline/test/stored"
)

func TestRollbackWaitsForThePoolToGo(t *testing.T) {
	pool := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Labels: render.Parent{Type: names.ParentPool}.Labels()}}
	leaving := &towlinev1.Exposure{Spec: towlinev1.ExposureSpec{Device: &towlinev1.Device{}}}
	wire.Assignment{Pod: "towline-pool-0"}.WriteTo(&leaving.ObjectMeta)
	for want, exposures := range map[string][]*towlinev1.Exposure{"the pool still runs": nil, "runs in the pool": {leaving}} {
		plan := (&backward{Cluster: &Cluster{}}).plan(workloads{sets: []*appsv1.StatefulSet{pool}, exposures: exposures}, "id", "id")
		if len(plan.Obstacles) != 1 || !strings.Contains(plan.Obstacles[0], want) {
			t.Errorf("the obstacles are %q, want one with %q", plan.Obstacles, want)
		}
	}
}

func TestRollbackRemovesOnlyTheClassThatTheOperatorMade(t *testing.T) {
	scheme := testScheme(t)
	must.Succeed(t, gatewayv1.Install(scheme))
	class := func(name, managed string, controller gatewayv1.GatewayController) *gatewayv1.GatewayClass {
		return &gatewayv1.GatewayClass{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{names.LabelManaged: managed}},
			Spec:       gatewayv1.GatewayClassSpec{ControllerName: controller},
		}
	}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(
		class("made", "true", names.GatewayController), class("users", "", names.GatewayController),
		class("others", "true", "example.com/other")).Build()
	must.Succeed(t, (&backward{Cluster: &Cluster{Client: c}}).removeClasses(t.Context()))
	var left gatewayv1.GatewayClassList
	must.Succeed(t, c.List(t.Context(), &left))
	if len(left.Items) != 2 || slices.ContainsFunc(left.Items, func(c gatewayv1.GatewayClass) bool { return c.Name == "made" }) {
		t.Errorf("left: %v", left.Items)
	}
}

func TestRollbackRemovesTheRecordsThatBelongToNoFleet(t *testing.T) {
	labelled := func(name, parentType string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: render.Parent{Type: parentType}.Labels()}}
	}
	address, leftovers := render.Address{Exposure: "shared.web"}.ConfigMap("ts"), labelled("towline-leftovers", names.ParentSweep)
	for cm, want := range map[*corev1.ConfigMap]bool{address: true, leftovers: true, labelled("dnsrecords", names.ParentNameserver): false} {
		if got := onlyOurs(cm); got != want {
			t.Errorf("ConfigMap %s is removed: %t", cm.Name, got)
		}
	}
}

func TestReleaseInAnotherNamespaceIsFound(t *testing.T) {
	record := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "flux",
		Name: "ts.v1", Labels: map[string]string{"owner": "helm", "name": "ts"}}}
	c := &Cluster{Client: fake.NewClientBuilder().WithObjects(record).Build(), Namespace: "tailscale"}
	for name, want := range map[string]string{"ts": "Secret flux/ts.v1", "deleted": ""} {
		if got, err := c.storedElsewhere(t.Context(), name); got != want || err != nil {
			t.Errorf("release %s: got %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestOperatorsDeviceGoesBackToItsSecret(t *testing.T) {
	c, d := &Cluster{}, sampleOperator(t).deployment
	container := &d.Spec.Template.Spec.Containers[0]
	container.Env = append(container.Env, corev1.EnvVar{Name: "OPERATOR_SECRET", Value: "own"})
	for want, state := range map[string]workloads{"own": {deployments: []*appsv1.Deployment{d}}, upstream.Operator: {}} {
		if got, err := c.deviceSecret(t.Context(), state); got != want || err != nil {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	}
}

func TestOnlyAFirstRunFailsWithNothingChanged(t *testing.T) {
	for _, resumed := range []bool{false, true} {
		refusing := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
			Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error {
				return errors.New("refused")
			},
		})
		f := &forward{Cluster: &Cluster{Client: refusing.Build()}, record: &record{}, situation: situation{resumed: resumed}}
		f.rendered = &rendering{objects: f.proxiesAccess()}
		if err := f.try(t.Context()); err == nil || errors.Is(err, ErrUnchanged) == resumed {
			t.Errorf("resumed is %t, and the error %v", resumed, err)
		}
	}
}

func TestAccountStaysForAStatefulSetWithoutAPod(t *testing.T) {
	set := &appsv1.StatefulSet{}
	state := workloads{sets: []*appsv1.StatefulSet{set}}
	before := state.needProxiesAccount()
	set.Spec.Template.Spec.ServiceAccountName = upstream.Proxies
	if before || !state.needProxiesAccount() {
		t.Error("the account must stay exactly while a template names it")
	}
}

func TestARollbackLeavesNoKeptCertificate(t *testing.T) {
	if !onlyOurs(stored.Read[corev1.Secret](t, "3/certificate-kept")) {
		t.Error("its key would stay for good")
	}
}
