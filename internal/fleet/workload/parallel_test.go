package workload

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/recreate"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/apiserver"
	"github.com/towline-k8s/towline/test/must"
)

func TestWhenThePodsThatServeAreSpared(t *testing.T) {
	// A Pod is its revision, with a + if it is ready and a ! if its node is lost. "-" is a missing one.
	for pods, want := range map[string]struct {
		pause bool
		size  int
	}{
		"old+ old+":      {false, 1},
		"old+ new":       {false, 1},
		"new new+":       {false, 2},
		"- new+":         {false, 2},
		"old+ new new+":  {false, 1},
		"old old":        {false, 1},
		"old old+":       {true, 2},
		"- - old+":       {true, 3},
		"new+! new+":     {true, 2},
		"old+ new! new+": {true, 1},
	} {
		var observed state.Replicas
		for ordinal, text := range strings.Fields(pods) {
			pod := readyPod(strings.Trim(text, "+!"), time.Now())
			if !strings.Contains(text, "+") {
				pod.Status.Conditions = nil
			}
			if text != "-" {
				observed = append(observed, state.Replica{Ordinal: ordinal, Pod: pod, NodeLost: strings.Contains(text, "!")})
			}
		}
		have := len(strings.Fields(pods))
		if pause, size := mustPause(observed, have, "new"), safeSize(observed, 1, have); pause != want.pause || size != want.size {
			t.Errorf("%s: paused: %t, and shrinks to %d", pods, pause, size)
		}
	}
}

// cluster has Kubernetes' own StatefulSet controller and garbage collector. The test plays the kubelet.
type cluster struct {
	t    *testing.T
	c    client.Client
	spec render.Fleet
}

func (k *cluster) until(what string, condition func() error) {
	k.t.Helper()
	if err := lab.Wait(k.t.Context(), 3*time.Minute, func(context.Context) error { return condition() }); err != nil {
		k.t.Fatalf("waiting until %s: %v", what, err)
	}
}

func (k *cluster) set() *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{}
	must.Succeed(k.t, client.IgnoreNotFound(k.c.Get(k.t.Context(), client.ObjectKey{Namespace: "default", Name: "edge"}, set)))
	return set
}

func (k *cluster) pods() (observed state.Replicas) {
	var pods corev1.PodList
	must.Succeed(k.t, k.c.List(k.t.Context(), &pods))
	for i := range pods.Items {
		ordinal, _ := names.Ordinal("edge", pods.Items[i].Name)
		observed = append(observed, state.Replica{Ordinal: ordinal, Pod: &pods.Items[i]})
	}
	return observed
}

func (k *cluster) setReady(ordinal int, status corev1.ConditionStatus) {
	k.until("the Pod's status is written", func() error {
		pod := k.pods().At(ordinal).Pod
		if pod == nil {
			return errors.New("it has no Pod")
		}
		pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}
		return k.c.Status().Update(k.t.Context(), pod)
	})
}

// settle reconciles, each time as a new operator, until Kubernetes has acted on the result and the condition holds.
func (k *cluster) settle(what string, condition func() bool) {
	k.t.Helper()
	k.until(what, func() error {
		w := fleetOn(k.c, k.spec)
		w.client = client.WithFieldOwner(k.c, kube.FieldManager)
		if done, err := w.MakeParallel(k.t.Context()); !done {
			return errors.Join(err, errors.New("it is being re-created"))
		}
		_, err := w.EnsureStatefulSet(k.t.Context(), k.pods(), Options{})
		if set := k.set(); err == nil && (set.Status.ObservedGeneration != set.Generation || !condition()) {
			return fmt.Errorf("it has %+v and %+v", set.Spec.UpdateStrategy, set.Status)
		}
		return err
	})
}

func (k *cluster) uid(ordinal int) types.UID {
	if pod := k.pods().At(ordinal).Pod; pod != nil {
		return pod.UID
	}
	return ""
}

// refusingSets stands for an admission policy that came after the StatefulSets.
type refusingSets struct{ client.Client }

func (c refusingSets) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	if _, ok := obj.(*appsv1.StatefulSet); ok {
		return apierrors.NewBadRequest("a policy refuses it")
	}
	return c.Client.Create(ctx, obj, opts...)
}

func TestAnOrderedFleetBecomesParallelAndKeepsThePodsThatServe(t *testing.T) {
	api, ctx := apiserver.New(t, apiserver.Options{}), t.Context()
	api.RunControllers(t, "statefulset", "garbagecollector")
	k := &cluster{t: t, c: api.Client, spec: render.Fleet{Install: render.Install{Namespace: "default", Image: "v1"},
		Name: "edge", Replicas: 2, Parent: render.Parent{Type: names.ParentConnector, Name: "edge", UID: "uid"}}}

	// The set is as an earlier release left it, after a kubectl rollout restart.
	old := k.spec.StatefulSet()
	annotate(old, AnnotationAdmitted, templateHash(old))
	old.Spec.Replicas, old.Spec.PodManagementPolicy = new(int32(0)), appsv1.OrderedReadyPodManagement
	must.Succeed(t, kube.Apply(ctx, k.c, old))
	must.Succeed(t, k.c.Patch(ctx, old, client.RawPatch(types.MergePatchType,
		[]byte(`{"spec": {"replicas": 2, "template": {"metadata": {"annotations": {"restartedAt": "noon"}}}}}`)), client.FieldOwner("kubectl")))
	k.setReady(0, corev1.ConditionTrue)
	k.setReady(1, corev1.ConditionTrue)
	first, second := k.uid(0), k.uid(1)
	untouched := func() {
		t.Helper()
		if k.uid(0) != first || k.uid(1) != second {
			t.Fatal("a Pod was replaced")
		}
	}
	k.c = refusingSets{api.Client}
	k.spec.Replicas = 3
	k.settle("a set that cannot be made again is kept, and still scaled", func() bool { return len(k.pods()) == 3 })
	k.c, k.spec.Replicas = api.Client, 2
	k.settle("it has adopted both Pods", func() bool { return k.set().Status.UpdatedReplicas == 2 })
	if untouched(); k.set().Spec.PodManagementPolicy != appsv1.ParallelPodManagement {
		t.Fatal("it is still ordered")
	}

	t.Log("Pod 0 stays terminating")
	stuck := k.pods().At(0).Pod
	must.Succeed(t, k.c.Patch(ctx, stuck, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": ["example.com/lost"]}}`))))
	must.Succeed(t, k.c.Delete(ctx, stuck))
	must.Succeed(t, k.c.Delete(ctx, k.pods().At(1).Pod))
	k.spec.Replicas = 3
	k.settle("Pods are replaced and added", func() bool { return len(k.pods()) == 3 })
	k.setReady(1, corev1.ConditionTrue)
	second = k.uid(1)

	k.spec.Replicas = 1
	k.settle("it has shrunk as far as is safe", func() bool { return len(k.pods()) == 2 && *k.set().Spec.Replicas == 2 })
	k.spec.Replicas, k.spec.Class = 2, &tsv1.ProxyClass{Spec: tsv1.ProxyClassSpec{
		StatefulSet: &tsv1.StatefulSet{Pod: &tsv1.Pod{TailscaleContainer: &tsv1.Container{Image: "v2"}}},
	}}
	k.settle("it has the new image", func() bool { return k.set().Spec.Template.Spec.Containers[0].Image == "v2" })
	untouched()

	must.Succeed(t, k.c.Patch(ctx, stuck, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))))
	k.settle("Pod 0 is new", func() bool { return k.set().Status.UpdatedReplicas == 1 })
	first = k.uid(0)
	untouched()
	k.setReady(0, corev1.ConditionTrue)
	k.settle("the rollout has gone on", func() bool { return k.set().Status.UpdatedReplicas == 2 })

	t.Log("the way back")
	second = k.uid(1)
	k.until("it is ordered", func() error {
		left, err := recreate.StepToOrdered(ctx, k.c, "default")
		if set := k.set(); len(left) > 0 || set.Status.UpdatedReplicas != 2 || set.Spec.PodManagementPolicy != appsv1.OrderedReadyPodManagement {
			return errors.Join(err, errors.New("it is being re-created"))
		}
		return err
	})
	if untouched(); !metav1.IsControlledBy(k.pods().At(0).Pod, k.set()) {
		t.Error("the Pods are orphans")
	}
}
