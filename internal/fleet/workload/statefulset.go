package workload

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
)

// EnsureStatefulSet is Ensure for the StatefulSet alone.
func (w Fleet) EnsureStatefulSet(
	ctx context.Context, observed state.Replicas, opts Options,
) (*towlinev1.Problem, error) {
	live := &appsv1.StatefulSet{}
	switch err := w.client.Get(ctx, w.Key(w.spec.Name), live); {
	case client.IgnoreNotFound(err) != nil:
		return nil, err
	case w.spec.Recorder != nil:
		return w.ensureRecorderSet(ctx, live, observed, opts)
	case opts.Hold:
		return nil, nil
	}
	return w.replace(ctx, change{want: w.spec.StatefulSet(), live: live, observed: observed, Options: opts})
}

// change is the way from the StatefulSet that exists to the one that is wanted.
type change struct {
	Options
	// live is empty if there is none.
	want, live *appsv1.StatefulSet
	observed   state.Replicas
}

func (w Fleet) replace(ctx context.Context, c change) (*towlinev1.Problem, error) {
	exists := c.live.Name != ""
	// A selector is immutable, and a private fleet's holds its parent's UID.
	if exists && !maps.Equal(c.live.Spec.Selector.MatchLabels, c.want.Spec.Selector.MatchLabels) {
		return nil, w.Stop(ctx)
	}
	if !exists && slices.ContainsFunc(c.observed, func(r state.Replica) bool { return r.Pod.DeletionTimestamp != nil }) {
		return nil, nil // The old Pod's name is not free yet.
	}
	problem, err := w.rollOut(ctx, c)
	if err != nil || !exists {
		return problem, err
	}
	return problem, w.unstick(ctx, c.live, c.observed)
}

// apply applies the wanted StatefulSet, unless its Pods would be refused: such
// a template must not replace Pods that serve.
func (w Fleet) apply(ctx context.Context, c change, from Origin) error {
	hash := templateHash(c.want)
	annotate(c.want, AnnotationAdmitted, hash)
	c.record(c.want, from)
	// The policy is immutable, and MakeParallel may have been refused.
	c.want.Spec.PodManagementPolicy = cmp.Or(c.live.Spec.PodManagementPolicy, c.want.Spec.PodManagementPolicy)
	w.spare(c.want, c, c.live.Annotations[AnnotationAdmitted] != hash)
	// Pods that do not come may have been refused since. A new StatefulSet has had no time to make them.
	overdue := len(c.observed) == 0 && w.spec.Replicas > 0 && time.Since(c.live.CreationTimestamp.Time) > kube.LongestLag
	if c.live.Annotations[AnnotationAdmitted] != hash || overdue {
		if err := w.admit(ctx, c.want); err != nil {
			return err
		}
	}
	// An apply cannot drop the settings of a rolling update that the API server or another operator has filled in.
	if isPaused(c.want) && !isPaused(c.live) {
		if err := w.pause(ctx, c.live.DeepCopy()); err != nil {
			return err
		}
	}
	return kube.Apply(ctx, w.client, c.want)
}

// hold leaves the Pod template as it is, and changes only what replaces no Pod.
func (w Fleet) hold(ctx context.Context, c change, kept Origin) error {
	set := c.live.DeepCopy()
	return kube.Update(ctx, w.client, set, func() {
		set.Spec.Replicas = new(int32(w.spec.Replicas))
		c.record(set, kept)
		w.spare(set, c, false)
	})
}

// record notes on a StatefulSet what later reconciles need to know of its template.
func (c change) record(set *appsv1.StatefulSet, from Origin) {
	annotate(set, AnnotationOrigin, from.String())
	if c.RefusedRedirect != "" {
		annotate(set, annotationRedirectRefused, c.RefusedRedirect)
	}
}

func annotate(set *appsv1.StatefulSet, key, value string) {
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, key, value)
}

func templateHash(set *appsv1.StatefulSet) string {
	template, _ := set.Spec.Template.Marshal()
	return names.Hash(12, string(template))
}

// unstick deletes Pods of an old revision that are not ready. A rollout may wait for them for ever,
// even after the cause has been corrected: if it is ordered or paused, and on Kubernetes 1.35.0 to 1.35.3.
func (w Fleet) unstick(ctx context.Context, set *appsv1.StatefulSet, observed state.Replicas) error {
	if set.Status.ObservedGeneration != set.Generation || set.Status.UpdateRevision == "" {
		return nil
	}
	for _, r := range stuck(observed, set.Status.UpdateRevision) {
		// The cached StatefulSet may be older than the Pod that it made.
		fresh := &appsv1.StatefulSet{}
		if err := w.live.Get(ctx, w.Key(set.Name), fresh); err != nil || fresh.ResourceVersion != set.ResourceVersion {
			return client.IgnoreNotFound(err)
		}
		if err := kube.Delete(ctx, w.client, r.Pod.DeepCopy()); err != nil {
			return err
		}
	}
	return nil
}

// stuck picks the Pods for unstick. It picks none while a Pod of the new
// revision is unready too: that revision may be the broken one, and an old
// Pod that is unready for a moment may be the last that can serve.
func stuck(observed state.Replicas, revision string) state.Replicas {
	var outdated state.Replicas
	for _, r := range observed {
		switch {
		case r.Pod.DeletionTimestamp != nil, kube.PodReady(r.Pod):
		case r.Pod.Labels[appsv1.StatefulSetRevisionLabel] == revision:
			return nil
		default:
			outdated = append(outdated, r)
		}
	}
	return outdated
}
