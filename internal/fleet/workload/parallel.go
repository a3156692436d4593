package workload

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/recreate"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
)

// A fleet that can have several replicas has a Parallel StatefulSet, so that one
// stuck Pod keeps no other from being made. Kubernetes then no longer waits for
// the lower ordinals before it stops a Pod, so the operator does.

// MakeParallel re-creates a StatefulSet that was made as OrderedReady. Until it reports
// that the cache shows the result, the StatefulSet must not be taken for missing.
func (w Fleet) MakeParallel(ctx context.Context) (done bool, err error) {
	if !w.spec.Replicated() {
		return true, nil
	}
	key, set := w.Key(w.spec.Name), &appsv1.StatefulSet{}
	if err := w.client.Get(ctx, key, set, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	saved, err := recreate.ReadCopy(ctx, w.client, key)
	exists, parallel := set.Name != "", set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement
	switch {
	case err != nil:
		return false, err
	case parallel && saved == nil, exists && !state.Owns(w.spec, set):
		return true, nil
	}
	result, err := recreate.Policy{Client: w.client, Live: w.live, Want: appsv1.ParallelPodManagement}.Step(ctx, key)
	if errors.Is(err, recreate.ErrRefused) {
		log.FromContext(ctx).Info("a StatefulSet stays OrderedReady for now", "name", key.Name, "cause", err.Error())
		return true, nil
	}
	return result == recreate.Done && parallel || result == recreate.Missing && !exists, err
}

// DropCopy deletes what an unfinished MakeParallel has saved.
func (w Fleet) DropCopy(ctx context.Context) error {
	if !w.spec.Replicated() {
		return nil
	}
	return w.DeleteNamed(ctx, recreate.Copy(w.Key(w.spec.Name)))
}

// spare keeps Kubernetes from stopping the Pods that serve while others cannot. set is about to be
// written, and newTemplate says that its template is not the live one. The pool's Pods stand in for no other.
func (w Fleet) spare(set *appsv1.StatefulSet, c change, newTemplate bool) {
	if !w.spec.Replicated() || w.spec.Parent.Type == names.ParentPool || c.live.Name == "" {
		return
	}
	set.Spec.Replicas = new(int32(safeSize(c.observed, w.spec.Replicas, int(*c.live.Spec.Replicas))))
	revision := c.live.Status.UpdateRevision
	if newTemplate || isPaused(c.live) && c.live.Status.ObservedGeneration != c.live.Generation {
		revision = "" // No Pod has the next one.
	}
	switch {
	case mustPause(c.observed, int(*set.Spec.Replicas), revision):
		set.Spec.UpdateStrategy = paused
	case isPaused(set):
		set.Spec.UpdateStrategy = w.spec.StatefulSet().Spec.UpdateStrategy
	}
}

// paused stops no Pod. Unlike a partition, it gives a Pod that is made meanwhile the newest template.
var paused = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}

func isPaused(set *appsv1.StatefulSet) bool { return set.Spec.UpdateStrategy.Type == paused.Type }

func (w Fleet) pause(ctx context.Context, set *appsv1.StatefulSet) error {
	return kube.Update(ctx, w.client, set, func() { set.Spec.UpdateStrategy = paused })
}

func available(r state.Replica) bool {
	return r.Pod != nil && r.Pod.DeletionTimestamp == nil && !r.NodeLost && kube.PodReady(r.Pod)
}

// safeSize holds up a scale-down that would leave no available Pod, where there is one now.
func safeSize(observed state.Replicas, want, have int) int {
	if first := slices.IndexFunc(observed, available); want > 0 && first >= 0 {
		return max(want, min(observed[first].Ordinal+1, have))
	}
	return want
}

// mustPause reports whether a rolling update, which goes from the last Pod down, could stop an available
// Pod while a lower one is not. Below an up-to-date Pod only lasting trouble counts: that
// forestalls a kubectl rollout restart, and leaves the last step of a usual rollout alone.
func mustPause(observed state.Replicas, size int, revision string) bool {
	var gap, trouble bool
	for ordinal := range size {
		switch r := observed.At(ordinal); {
		case !available(r):
			gap, trouble = true, trouble || r.Pod != nil && (r.NodeLost || state.PodProblem(r.Pod) != nil)
		case trouble, gap && r.Pod.Labels[appsv1.StatefulSetRevisionLabel] != revision:
			return true
		}
	}
	return false
}
