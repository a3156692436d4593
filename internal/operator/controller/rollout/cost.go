package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/recreate"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/fleet/workload"
	"github.com/towline-k8s/towline/internal/kube"
)

// cost is what a fleet loses if its first new Pod fails.
type cost struct {
	// down counts the objects that no Pod would serve, and weakened those that would have one Pod less.
	down, weakened int
}

// foremost is less than any fleet's cost.
var foremost = cost{down: -1}

func (a cost) compare(b cost) int {
	return cmp.Or(cmp.Compare(a.down, b.down), cmp.Compare(a.weakened, b.weakened))
}

func (c *Controller) costOf(ctx context.Context, set *appsv1.StatefulSet) (cost, error) {
	size, pooled := int(*set.Spec.Replicas), set.Labels[names.LabelParentType] == names.ParentPool
	var served client.ListOption = client.MatchingFields{state.IndexFleet: set.Name}
	if set.Name == names.EgressPool && pooled {
		served, pooled = client.MatchingLabels{names.LabelPoolPod: set.Name}, false // The other Pod serves them too.
	} else if pooled {
		served = client.MatchingLabels{names.LabelPoolPod: names.Replica(set.Name, size-1)}
	}
	objects, err := kube.Count(c.client, &towlinev1.ExposureList{}, served)(ctx)
	if size > 1 && !pooled {
		return cost{weakened: objects}, err
	}
	return cost{down: max(objects, 1)}, err // A fleet that serves no object is itself one.
}

// yields reports whether a fleet must leave the first try of an image to one whose failure costs less.
// That one may never ask, as when its ProxyClass is unusable, so the wait has an end. The caller holds c.mu.
func (c *Controller) yields(ctx context.Context, set *appsv1.StatefulSet, observed state.Replicas) (bool, error) {
	if c.proven || !workload.ProvesImage(set, observed) || !slices.ContainsFunc(observed, isReady) {
		return false, nil
	}
	own, err := c.costOf(ctx, set)
	if err == nil && c.latest.cheapest == nil {
		c.latest.cheapest, err = c.cheapest(ctx)
	}
	if err != nil || c.latest.cheapest == nil || own.compare(*c.latest.cheapest) <= 0 {
		return false, err
	}
	if c.yielding.IsZero() {
		c.yielding = time.Now()
	}
	return time.Since(c.yielding) < c.config.Scale.Of(workload.UpgradeDeadline), nil
}

// cheapest is the least cost among the waiting fleets that work and would prove the image, or nil if there is none.
func (c *Controller) cheapest(ctx context.Context) (least *cost, _ error) {
	if c.latest.unfinished {
		return &foremost, nil
	}
	// A StatefulSet that is being re-created is missing from the list, and may be the one.
	if missing, err := kube.Count(c.client, &corev1.ConfigMapList{}, recreate.Copies)(ctx); missing > 0 || err != nil {
		return &foremost, err
	}
	var waiting appsv1.StatefulSetList
	if err := c.client.List(ctx, &waiting, client.MatchingFields{indexStage: stageBehind}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range waiting.Items {
		set := &waiting.Items[i]
		pods, err := state.Pods(ctx, c.client, set.Name)
		if err != nil {
			return nil, err
		}
		if c.refused.Has(set.Name) || !workload.ProvesImage(set, pods) || slices.ContainsFunc(pods, isUnready) {
			continue
		}
		own, err := c.costOf(ctx, set)
		if err != nil {
			return nil, err
		}
		if least == nil || own.compare(*least) < 0 {
			least = &own
		}
	}
	return least, nil
}

func isReady(r state.Replica) bool   { return kube.PodReady(r.Pod) }
func isUnready(r state.Replica) bool { return !isReady(r) }
