package adopt_test

import (
	"context"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/operator/controller/adopt"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/must"
)

func TestAPIProxyYieldsItsDevice(t *testing.T) {
	operator := func(namespace string, replicas int32, args ...string) *appsv1.Deployment {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace,
			Name: "operator", Labels: map[string]string{"app": "operator"}}}
		d.Spec.Replicas = &replicas
		d.Spec.Template.Spec.Containers = []corev1.Container{{Args: args, Env: []corev1.EnvVar{{Name: "PROXY_IMAGE"}, {Name: "OPERATOR_SECRET"}}}}
		return d
	}
	state := func(name, id string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: name}, Data: map[string][]byte{wire.KeyDeviceID: []byte(id)}}
	}
	back, renamed := operator("ts", 1), operator("ts", 1)
	renamed.Name, renamed.Labels["app"], renamed.Spec.Template.Labels = "mesh", "mesh", renamed.Labels
	stranger := renamed.DeepCopy()
	container := &renamed.Spec.Template.Spec.Containers[0]
	container.Env = append(container.Env, corev1.EnvVar{Name: "OPERATOR_NAMESPACE"})
	for name, c := range map[string]struct {
		operator client.Object
		device   string
		stops    bool
	}{
		"its Deployment is back":  {back, "shared", true},
		"its Pod runs":            {&corev1.Pod{ObjectMeta: back.ObjectMeta, Spec: back.Spec.Template.Spec}, "shared", true},
		"it is back, renamed":     {renamed, "shared", true},
		"its renamed Pod runs":    {&corev1.Pod{ObjectMeta: renamed.ObjectMeta, Spec: renamed.Spec.Template.Spec}, "shared", true},
		"another program runs":    {stranger, "shared", false},
		"it has another device":   {back, "other", false},
		"it is scaled down":       {operator("ts", 0), "shared", false},
		"it runs elsewhere":       {operator("other", 1), "shared", false},
		"ours is merely upgraded": {operator("ts", 1, "operator"), "shared", false},
	} {
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: install.APIProxyName,
			Labels: render.Parent{Type: names.ParentOperator}.Labels()}}
		ours := state(names.Replica(install.APIProxyName, 0), "shared")
		cluster := fake.NewClientBuilder().WithObjects(c.operator.DeepCopyObject().(client.Object), set, ours, state("own", c.device)).
			WithInterceptorFuncs(interceptor.Funcs{
				Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.DeleteOption) error {
					must.Succeed(t, ctx.Err())
					return c.Delete(ctx, obj)
				},
			}).Build()
		ended, end := context.WithCancel(t.Context())
		end()
		(&adopt.Guard{Client: cluster, Namespace: "ts", Deployment: "operator", UpstreamSecret: "own"}).Yield(ended)
		if err := cluster.Get(t.Context(), client.ObjectKeyFromObject(set), set); apierrors.IsNotFound(err) != c.stops {
			t.Errorf("%s: reading the StatefulSet gives %v", name, err)
		}
		must.Succeed(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(ours), ours))
	}
}
