package takeover

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
)

// workloads is what runs in the namespace, at one moment.
type workloads struct {
	// deployments are the operator's and the nameserver's.
	deployments []*appsv1.Deployment
	sets        []*appsv1.StatefulSet
	pods        []corev1.Pod
	exposures   []*towlinev1.Exposure
}

func (c *Cluster) observe(ctx context.Context) (workloads, error) {
	var w workloads
	all, err := incluster.List(ctx, c, client.InNamespace(c.Namespace),
		&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &corev1.PodList{}, &towlinev1.ExposureList{})
	for _, obj := range all {
		switch obj := obj.(type) {
		case *appsv1.Deployment:
			if upstream.IsOperator(obj) || obj.Name == render.NameserverName && upstream.ParentOf(obj).Type != "" {
				w.deployments = append(w.deployments, obj)
			}
		case *appsv1.StatefulSet:
			if upstream.ParentOf(obj).Type != "" {
				w.sets = append(w.sets, obj)
			}
		case *corev1.Pod:
			w.pods = append(w.pods, *obj)
		case *towlinev1.Exposure:
			w.exposures = append(w.exposures, obj)
		}
	}
	return w, err
}

// operator gives the Deployment of whichever operator is installed, or nil.
func (w workloads) operator() *appsv1.Deployment {
	if i := slices.IndexFunc(w.deployments, upstream.IsOperator); i >= 0 {
		return w.deployments[i]
	}
	return nil
}

// needProxiesAccount also counts a StatefulSet that has no Pod just now, and could make none without the account.
func (w workloads) needProxiesAccount() bool {
	return slices.ContainsFunc(w.pods, func(pod corev1.Pod) bool { return pod.Spec.ServiceAccountName == upstream.Proxies }) ||
		slices.ContainsFunc(w.sets, func(set *appsv1.StatefulSet) bool {
			return set.Spec.Template.Spec.ServiceAccountName == upstream.Proxies
		})
}

// unready names the StatefulSets that lack a ready replica.
func unready[T metav1.Object](objects []T) (found []string) {
	for _, obj := range objects {
		if set, ok := any(obj).(*appsv1.StatefulSet); ok && set.Status.ReadyReplicas < *set.Spec.Replicas {
			found = append(found, set.Name)
		}
	}
	return found
}

// unsettledDeployments lists those that are not yet the wanted operator's, or not rolled out.
func (w workloads) unsettledDeployments(wantUpstream bool) (left []string) {
	for _, d := range w.deployments {
		theirs := !upstream.RunsTowline(d.Spec.Template.Spec)
		want, status := *d.Spec.Replicas, d.Status
		if theirs != wantUpstream || status.ObservedGeneration != d.Generation ||
			status.UpdatedReplicas < status.Replicas || status.AvailableReplicas < want {
			left = append(left, fmt.Sprintf("Deployment %s is not rolled out: see kubectl -n %s describe pods -l app=%[1]s", d.Name, d.Namespace))
		}
	}
	return left
}

// rollout says how far a StatefulSet has got with its template, or is "" at the end.
func rollout(set *appsv1.StatefulSet, broken []string) string {
	want, status := *set.Spec.Replicas, set.Status
	done := status.ObservedGeneration == set.Generation && status.UpdatedReplicas >= want && status.ReadyReplicas >= want
	if done || slices.Contains(broken, set.Name) {
		return ""
	}
	return fmt.Sprintf("StatefulSet %s has %d of %d Pods replaced, and %d ready", set.Name, status.UpdatedReplicas, want, status.ReadyReplicas)
}

// pendingTakeover lists what stands between these workloads and the end of a takeover.
func (w workloads) pendingTakeover(r *record) []string {
	left := w.unsettledDeployments(false)
	for _, set := range w.sets {
		switch state := rollout(set, r.Broken); {
		case upstream.ParentOf(set).Type == names.ParentRecorder:
		case upstream.MakesPods(set) && !slices.Contains(r.Left, set.Name):
			left = append(left, fmt.Sprintf("StatefulSet %s still runs Tailscale's proxy%s", set.Name, w.cause(set.Name)))
		case !upstream.MakesPods(set) && state != "":
			left = append(left, state+w.cause(set.Name))
		}
	}
	for _, e := range w.exposures {
		status := e.Status
		failed := status.Problem != nil && status.Problem.Severity == towlinev1.Failure
		switch {
		case e.DeletionTimestamp != nil:
			left = append(left, fmt.Sprintf("what was left for %s is being removed%s", e.Spec.Source, causeIn(e)))
		case slices.Contains(r.Broken, e.Spec.Fleet), slices.Contains(r.Left, e.Spec.Fleet):
		case status.ObservedGeneration != e.Generation, !failed && status.Serving < status.Replicas:
			left = append(left, fmt.Sprintf("%s is served by %d of %d replicas%s", e.Spec.Source, status.Serving, status.Replicas, causeIn(e)))
		}
	}
	return left
}

// cause gives a problem of a fleet's Exposures, to end a sentence with.
func (w workloads) cause(fleet string) string {
	for _, e := range w.exposures {
		if e.Spec.Fleet == fleet && e.Status.Problem != nil {
			return causeIn(e)
		}
	}
	return ""
}

func causeIn(e *towlinev1.Exposure) string {
	if e.Status.Problem == nil {
		return ""
	}
	return ": " + e.Status.Problem.Message
}

// pendingRollback lists what stands between these workloads and the end of a rollback.
func (w workloads) pendingRollback(broken []string) []string {
	left := w.unsettledDeployments(true)
	if !slices.ContainsFunc(w.deployments, func(d *appsv1.Deployment) bool { return isUpstream(d) && *d.Spec.Replicas > 0 }) {
		return []string{"Tailscale's operator does not run: install or sync it now"}
	}
	for _, set := range w.sets {
		if !upstream.MakesPods(set) {
			left = append(left, fmt.Sprintf(
				"StatefulSet %s still runs Towline's proxy (if this lasts, Tailscale's operator refuses its object: correct that, "+
					"or delete the StatefulSet)", set.Name))
		} else if state := rollout(set, broken); state != "" {
			left = append(left, state)
		}
	}
	if len(left) > 0 {
		return left
	}
	for _, pod := range w.pods {
		if pod.Labels[names.LabelFleet] != "" {
			left = append(left, "Pod "+pod.Name+" still runs Towline's proxy: delete it if its StatefulSet is stuck")
		}
	}
	return left
}

func (f *forward) pending(ctx context.Context) ([]string, error) {
	state, err := f.observe(ctx)
	return state.pendingTakeover(f.record), err
}

func (f *forward) conclude(state workloads) {
	var remarks []string
	serving := 0
	for _, e := range state.exposures {
		if e.Ready() {
			serving++
		}
		if e.Status.Problem != nil {
			remarks = append(remarks, e.Spec.Source.String()+causeIn(e))
		}
	}
	for _, set := range state.sets {
		if upstream.MakesPods(set) && upstream.ParentOf(set).Type != names.ParentRecorder {
			remarks = append(remarks, fmt.Sprintf("StatefulSet %s still runs Tailscale's proxy.", set.Name))
		}
	}
	if state.needProxiesAccount() {
		remarks = append(remarks, "Once none of Tailscale's proxies runs, delete the ServiceAccount, Role and RoleBinding "+upstream.Proxies)
	}
	f.say("")
	terminal.New(f.Out).Say(terminal.OK, fmt.Sprintf("Towline has taken over, and serves %d of %d objects.", serving, len(state.exposures)))
	for _, remark := range remarks {
		f.say("  %s", remark)
	}
	if old := f.record.Old; old != nil && old.Name != f.record.Release {
		f.say("Release %s no longer holds the operator or the CRDs: helm uninstall -n %s %[1]s is safe.", old.Name, f.Namespace)
	}
	f.say("To go back: towline takeover --rollback -n %s", f.Namespace)
}
