// Package gate opens the readiness gate of an egress group's Pod once cluster
// traffic for every egress Service reaches that Pod. A rollout therefore
// stops no old Pod before kube-proxy uses the new one.
package gate

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/wait"
)

// +kubebuilder:rbac:groups="",namespace=tailscale,resources=pods,verbs=get;list;watch
// +kubebuilder:rbac:groups="",namespace=tailscale,resources=pods/status,verbs=patch

const (
	retryPeriod = 5 * time.Second
	// patience is how long a Pod whose device runs may wait before its condition says why. kube-proxy does not scale.
	patience = 30 * time.Second
	// workers is how many Pods are checked at once.
	workers = 64
)

// Reconciler opens gates.
type Reconciler struct {
	Client client.Client
	Scale  wait.Scale
	// Transport makes the health checks. The default opens a connection for each.
	Transport http.RoundTripper

	progress sync.Map // types.NamespacedName to *progress
}

// progress holds the health addresses that have reached one Pod. Without it,
// hundreds of Services would all have to be lucky in the same round.
type progress struct {
	pod    types.UID
	passed map[string]bool
	// since is when a check first failed while the Pod's device ran.
	since time.Time
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	gated := predicate.NewPredicateFuncs(func(obj client.Object) bool { return state.HasEgressGate(obj.(*corev1.Pod)) })
	return ctrl.NewControllerManagedBy(mgr).
		Named("gate").
		For(&corev1.Pod{}, builder.WithPredicates(gated)).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(r)
}

// Reconcile checks one Pod.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	pod := &corev1.Pod{}
	if err := r.Client.Get(ctx, req.NamespacedName, pod); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, fmt.Errorf("reading Pod: %w", err)
	}
	group, err := r.gatingGroup(ctx, pod)
	if err != nil || group == nil {
		r.progress.Delete(req.NamespacedName)
		return ctrl.Result{}, err
	}
	report, err := r.reported(ctx, pod)
	if err != nil {
		return ctrl.Result{}, err
	}
	missed, err := r.missed(ctx, pod, group, report.Exposures)
	if err != nil {
		return ctrl.Result{}, err
	}
	if len(missed) == 0 {
		return ctrl.Result{}, kube.SetPodCondition(ctx, r.Client, pod, names.EgressGate, true, "")
	}
	// Until its device runs, the Pod's own report says what it waits for.
	if report.Device.Running || inEgressPool(pod) && state.Responsive(pod) {
		if err := r.explain(ctx, pod, missed); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: r.Scale.Of(retryPeriod)}, nil
}

// explain puts the cause into the log and the Pod's condition, and so onto the group, once the wait has lasted.
func (r *Reconciler) explain(ctx context.Context, pod *corev1.Pod, missed map[string]outcome) error {
	p := r.progressOf(pod)
	if p.since.IsZero() {
		p.since = time.Now()
	}
	message := describe(missed)
	if time.Since(p.since) < patience || message == kube.PodCondition(pod, names.EgressGate).Message {
		return nil
	}
	ctrl.LoggerFrom(ctx).Info("The egress gate stays closed", "services", len(missed), "cause", message)
	return kube.SetPodCondition(ctx, r.Client, pod, names.EgressGate, false, message)
}

// egressFleet is an egress group, or the egress pool.
type egressFleet struct {
	size int
	// exposures selects those that it serves.
	exposures client.MatchingLabels
}

// gatingGroup gives the fleet of a Pod whose gate is closed, or else nil.
func (r *Reconciler) gatingGroup(ctx context.Context, pod *corev1.Pod) (*egressFleet, error) {
	if !state.HasEgressGate(pod) || isOpen(pod) || pod.DeletionTimestamp != nil {
		return nil, nil
	}
	if inEgressPool(pod) {
		return &egressFleet{wire.EgressPoolSize, client.MatchingLabels{names.LabelPoolPod: names.EgressPool}}, nil
	}
	if pod.Labels[names.LabelParentType] != names.ParentProxyGroup {
		return nil, nil
	}
	group := &tsv1.ProxyGroup{}
	if err := r.Client.Get(ctx, client.ObjectKey{Name: pod.Labels[names.LabelParent]}, group); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the Pod's ProxyGroup: %w", err)
	}
	if group.Spec.Type != tsv1.ProxyGroupTypeEgress {
		return nil, nil
	}
	return &egressFleet{state.GroupSize(group), client.MatchingLabels{names.LabelFleet: group.Name}}, nil
}

// missed gives, by health address, the Services that should reach the Pod and have not done so.
func (r *Reconciler) missed(
	ctx context.Context, pod *corev1.Pod, group *egressFleet, entries map[string]wire.Entry,
) (map[string]outcome, error) {
	addresses, err := r.healthAddresses(ctx, pod, group, entries)
	if err != nil || len(addresses) == 0 || healthChecksOff(pod) {
		return nil, err
	}
	if len(pod.Status.PodIPs) == 0 {
		return map[string]outcome{addresses[0]: untried}, nil
	}
	ip, err := netip.ParseAddr(pod.Status.PodIPs[0].IP)
	if err != nil {
		return nil, fmt.Errorf("reading the Pod's address: %w", err)
	}
	passed, missed := r.progressOf(pod).passed, map[string]outcome{}
	pending := slices.DeleteFunc(addresses, func(address string) bool { return passed[address] })
	check := checker{transport: r.Transport, pod: ip, tries: 3 * max(1, group.size)}
	for i, found := range check.all(ctx, pending) {
		if passed[pending[i]] = found == arrived; found != arrived {
			missed[pending[i]] = found
		}
	}
	return missed, nil
}

// healthAddresses lists the group's Services, less those that the Pod reports
// as failed and no replica serves: one bad Service must not stop a rollout,
// but a Pod that fails where others work must.
func (r *Reconciler) healthAddresses(
	ctx context.Context, pod *corev1.Pod, group *egressFleet, entries map[string]wire.Entry,
) ([]string, error) {
	var exposures towlinev1.ExposureList
	if err := r.Client.List(ctx, &exposures, client.InNamespace(pod.Namespace), group.exposures, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing the group's Exposures: %w", err)
	}
	var addresses []string
	for i := range exposures.Items {
		e := &exposures.Items[i]
		problem := entries[e.Name].Problem
		failed := problem != nil && problem.Severity == towlinev1.Failure && e.Status.Serving == 0
		if address := wire.EgressHealthAddress(e); address != "" && e.DeletionTimestamp == nil && !failed {
			addresses = append(addresses, address)
		}
	}
	return slices.Compact(addresses), nil // Those of the egress pool are all the same.
}

// reported gives the Pod's own report. That is empty before its device runs: it can then reach
// nothing, which says nothing about any Service.
func (r *Reconciler) reported(ctx context.Context, pod *corev1.Pod) (wire.Report, error) {
	cm := &corev1.ConfigMap{}
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: names.Report(pod.Name)},
		cm); client.IgnoreNotFound(err) != nil {
		return wire.Report{}, fmt.Errorf("reading the Pod's report: %w", err)
	}
	report, err := wire.ReadReport(cm)
	if err != nil || report.PodUID != pod.UID || !report.Device.Running {
		return wire.Report{}, err
	}
	return report, nil
}

// progressOf gives the Pod's own, which only its one reconcile uses.
func (r *Reconciler) progressOf(pod *corev1.Pod) *progress {
	key, fresh := client.ObjectKeyFromObject(pod), &progress{pod: pod.UID, passed: map[string]bool{}}
	if known, ok := r.progress.Load(key); ok && known.(*progress).pod == pod.UID {
		return known.(*progress)
	}
	r.progress.Store(key, fresh)
	return fresh
}

func inEgressPool(pod *corev1.Pod) bool { return pod.Labels[names.LabelParentType] == names.ParentPool }

func isOpen(pod *corev1.Pod) bool {
	return kube.PodCondition(pod, names.EgressGate).Status == corev1.ConditionTrue
}

// healthChecksOff honours the variable by which a ProxyClass opts out.
func healthChecksOff(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.Contains(c.Env, corev1.EnvVar{Name: "TS_ENABLE_HEALTH_CHECK", Value: "false"})
	})
}
