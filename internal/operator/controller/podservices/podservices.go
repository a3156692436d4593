// Package podservices keeps an exposed Service for each Pod of a StatefulSet whose headless Service asks for that.
package podservices

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=services,verbs=create;delete

const (
	// indexParent finds the Services of Pods by the key of their headless Service.
	indexParent       = "podsOf"
	reasonPodsExposed = "PodsExposed"
)

// Setup adds the controller to mgr. sets holds users' StatefulSets, and poll is the pause before a retry.
func Setup(ctx context.Context, mgr ctrl.Manager, sets cache.Cache, poll time.Duration) error {
	err := kube.Index(ctx, mgr.GetFieldIndexer(), &corev1.Service{}, indexParent, func(svc *corev1.Service) []string {
		if parent := svc.Labels[names.LabelPodsOf]; parent != "" {
			return kube.Keys(svc.Namespace, []string{parent})
		}
		return nil
	})
	if err != nil {
		return err
	}
	r := &reconciler{client: mgr.GetClient(), sets: sets, events: kube.NewEvents(kube.Recorder(mgr)), poll: poll}
	return ctrl.NewControllerManagedBy(mgr).Named("podservices").WithOptions(controller.Options{RateLimiter: kube.BackOff()}).
		For(&corev1.Service{}).Owns(&corev1.Service{}).
		Watches(&discoveryv1.EndpointSlice{}, enqueueService(func(slice client.Object) string {
			return slice.GetLabels()[discoveryv1.LabelServiceName]
		})).
		WatchesRawSource(source.Kind[client.Object](sets, &appsv1.StatefulSet{}, enqueueService(func(set client.Object) string {
			return set.(*appsv1.StatefulSet).Spec.ServiceName
		}))).
		Complete(kube.Reconciler(r.client, r.events.Forget, r.reconcile))
}

func enqueueService(name func(client.Object) string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: name(obj)}}}
	})
}

// Trim keeps of a StatefulSet what the controller reads.
func Trim(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name, ResourceVersion: set.ResourceVersion},
		Spec:       appsv1.StatefulSetSpec{ServiceName: set.Spec.ServiceName, Replicas: set.Spec.Replicas, Ordinals: set.Spec.Ordinals},
	}
}

type reconciler struct {
	client client.Client
	sets   client.Reader
	events *kube.Events
	poll   time.Duration
}

func (r *reconciler) reconcile(ctx context.Context, parent *corev1.Service) (reconcile.Result, error) {
	hostnames, err := r.sync(ctx, parent)
	switch {
	case err != nil:
		if problem := kube.Explain(err); problem != nil {
			r.events.SetProblem(parent, problem)
		}
		return kube.Result(ctx, r.poll, err)
	case len(hostnames) > 0:
		r.events.Set(parent, kube.Event{Reason: reasonPodsExposed, Normal: true,
			Message: "each Pod has an exposed Service of its own, with the hostnames " + strings.Join(hostnames, ", ")})
	default:
		r.events.Set(parent)
	}
	return reconcile.Result{}, nil
}

// sync gives each wanted Pod its Service and deletes the others. One that is refused holds up no other.
func (r *reconciler) sync(ctx context.Context, parent *corev1.Service) (hostnames []string, err error) {
	var children corev1.ServiceList
	if err := r.client.List(ctx, &children, client.MatchingFields{indexParent: kube.Key(parent)}); err != nil {
		return nil, err
	}
	children.Items = slices.DeleteFunc(children.Items, func(svc corev1.Service) bool { return !metav1.IsControlledBy(&svc, parent) })
	var pods []string
	var errs []error
	if translate.ExposesPods(parent) && parent.DeletionTimestamp == nil {
		if pods, err = r.wantedPods(ctx, parent, children.Items); err != nil {
			return nil, err
		}
		errs = append(errs, checkCount(parent, len(pods)))
		pods = pods[:min(len(pods), translate.MaxExposedPods)]
	}
	for _, child := range children.Items {
		if !slices.Contains(pods, podOf(child)) {
			errs = append(errs, kube.Delete(ctx, r.client, &child))
		}
	}
	for _, pod := range pods {
		child := translate.PodService(parent, pod)
		hostnames = append(hostnames, child.Annotations[names.AnnotationHostname])
		errs = append(errs, kube.Apply(ctx, r.client, child))
	}
	slices.Sort(hostnames)
	return hostnames, errors.Join(append(errs, firstFault(children.Items))...)
}

// firstFault passes on why a Pod's Service is refused, since its user knows only the headless one.
func firstFault(children []corev1.Service) error {
	slices.SortFunc(children, func(a, b corev1.Service) int { return strings.Compare(a.Name, b.Name) })
	for _, child := range children {
		for _, c := range child.Status.Conditions {
			if c.Reason == tsv1.ReasonProxyInvalid || c.Reason == tsv1.ReasonIngressSvcInvalid {
				return &towlinev1.Problem{Reason: towlinev1.Reason(c.Reason), Message: "Service " + child.Name + ": " + c.Message}
			}
		}
	}
	return nil
}

func checkCount(parent *corev1.Service, pods int) error {
	switch {
	case pods == 0:
		return &towlinev1.Problem{Reason: reason.NoReadyBackend, Message: fmt.Sprintf(
			"no Pod is exposed: set spec.serviceName to %q on a StatefulSet that has replicas", parent.Name)}
	case pods > translate.MaxExposedPods:
		return &towlinev1.Problem{Reason: reason.ProvisioningFailed, Message: fmt.Sprintf(
			"only %d Pods of a headless Service are exposed: scale its StatefulSets down to that", translate.MaxExposedPods)}
	}
	return nil
}

func podOf(child corev1.Service) string { return child.Spec.Selector[appsv1.StatefulSetPodNameLabel] }

// wantedPods names those of the StatefulSets' scale, so that a Pod keeps its device while it is replaced. An exposed Pod
// also stays for as long as it is an endpoint: while it shuts down, or its StatefulSet is made anew. Exposed ones come first.
func (r *reconciler) wantedPods(ctx context.Context, parent *corev1.Service, children []corev1.Service) ([]string, error) {
	var sets appsv1.StatefulSetList
	var endpoints discoveryv1.EndpointSliceList
	if err := errors.Join(r.sets.List(ctx, &sets, client.InNamespace(parent.Namespace)),
		r.client.List(ctx, &endpoints, client.InNamespace(parent.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: parent.Name}),
	); err != nil {
		return nil, err
	}
	var scale, pods []string
	for _, set := range sets.Items {
		if set.Spec.ServiceName == parent.Name {
			scale = append(scale, translate.PodsOf(&set)...)
		}
	}
	for _, child := range children {
		if pod := podOf(child); slices.Contains(scale, pod) || isEndpoint(endpoints.Items, pod) {
			pods = append(pods, pod)
		}
	}
	return append(pods, slices.DeleteFunc(scale, func(pod string) bool { return slices.Contains(pods, pod) })...), nil
}

func isEndpoint(all []discoveryv1.EndpointSlice, pod string) bool {
	return slices.ContainsFunc(all, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.TargetRef != nil && e.TargetRef.Name == pod })
	})
}
