// Package dnsconfig runs the nameserver that a DNSConfig asks for, and keeps
// its records in step with Ingresses and egress Services.
package dnsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// +kubebuilder:rbac:groups=tailscale.com,resources=dnsconfigs,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=tailscale.com,resources=dnsconfigs/status,verbs=patch
// +kubebuilder:rbac:groups=tailscale.com,resources=dnsconfigs/finalizers,verbs=update
// +kubebuilder:rbac:namespace=tailscale,groups=apps,resources=deployments,verbs=get;list;watch;create;patch

// Some clusters let only those who may delete an object change its owner, as when another DNSConfig inherits the nameserver.
// +kubebuilder:rbac:namespace=tailscale,groups=apps,resources=deployments,resourceNames=nameserver,verbs=delete

// Setup registers the package's controllers.
func Setup(mgr ctrl.Manager, fleets *fleet.Manager) error {
	r := &reconciler{client: mgr.GetClient(), fleets: fleets, events: kube.NewEvents(kube.Recorder(mgr))}
	everyConfig := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []ctrl.Request {
		return kube.Requests(ctx, r.client, &tsv1.DNSConfigList{})
	})
	err := ctrl.NewControllerManagedBy(mgr).
		For(&tsv1.DNSConfig{}).WithOptions(controller.Options{RateLimiter: kube.BackOff()}).
		Watches(&tsv1.DNSConfig{}, everyConfig).
		Watches(&policyv1.PodDisruptionBudget{}, everyConfig, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		Owns(&corev1.ServiceAccount{}).
		Owns(&rbacv1.Role{}).
		Owns(&rbacv1.RoleBinding{}).
		Complete(kube.Reconciler(r.client, r.events.Forget, r.reconcile))
	gauge := kube.NewGauge("k8s_nameserver_resources", "DNSConfigs that the operator manages.", func(ctx context.Context) (int, error) {
		configs, err := liveConfigs(ctx, r.client)
		return len(configs), err
	})
	stub := kube.NewGauge("towline_cluster_dns_ready", "1 if the cluster's DNS gives the answers of the DNSConfig's nameserver.", r.stubReady)
	return errors.Join(err, setupRecords(mgr, fleets, &r.unstored), metrics.Registry.Register(gauge), metrics.Registry.Register(stub))
}

type reconciler struct {
	client client.Client
	fleets *fleet.Manager
	events *kube.Events
	// unstored says why the records are out of date, or is nil.
	unstored atomic.Pointer[towlinev1.Problem]
	// failingSince is when look-ups through cluster DNS began to fail, or zero. There is one worker.
	failingSince time.Time
}

func (r *reconciler) reconcile(ctx context.Context, config *tsv1.DNSConfig) (ctrl.Result, error) {
	if config.DeletionTimestamp != nil {
		// Owner references remove the nameserver.
		return kube.Result(ctx, 0, kube.RemoveFinalizers(ctx, r.client, config, names.Finalizer))
	}
	return kube.Result(ctx, r.fleets.Poll(), r.sync(ctx, config))
}

func (r *reconciler) sync(ctx context.Context, config *tsv1.DNSConfig) error {
	if err := kube.AddFinalizer(ctx, r.client, config, names.Finalizer); err != nil {
		return err
	}
	configs, err := liveConfigs(ctx, r.client)
	if err != nil || len(configs) == 0 {
		return err
	}
	nameserver := render.Nameserver{Install: r.fleets.Install, Config: config}
	r.events.Set(config, warnings(nameserver, len(configs))...)
	if first := configs[0].Name; first != config.Name {
		return r.report(ctx, config, "", tsv1.ReasonMultipleDNSConfigsPresent,
			fmt.Sprintf("DNSConfig %s already runs the cluster's nameserver: delete one of the two", first))
	}

	ip, err := r.apply(ctx, nameserver)
	switch problem := kube.Worst(kube.Explain(err), r.unstored.Load()); {
	case problem != nil:
		return errors.Join(err, r.report(ctx, config, ip, tsv1.ReasonNameserverCreationFailed, problem.Message))
	case err != nil || ip == "":
		return err // The new Service's event brings us back.
	}
	switch cause, err := r.whyUnavailable(ctx, nameserver); {
	case err != nil:
		return err
	case cause != "":
		return r.report(ctx, config, ip, tsv1.ReasonNameserverUnavailable, cause)
	}
	return r.report(ctx, config, ip, tsv1.ReasonNameserverCreated, "")
}

// apply gives the Service's address, if the cache has it yet.
func (r *reconciler) apply(ctx context.Context, n render.Nameserver) (ip string, err error) {
	live := &corev1.Service{}
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: n.Namespace, Name: render.NameserverName},
		live); client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("reading the nameserver's Service: %w", err)
	}
	if live.Labels[names.LabelParentType] == names.ParentNameserver {
		ip = live.Spec.ClusterIP
	}
	role, deployment := n.Role(), n.Deployment()
	err = kube.Apply(ctx, r.client, n.ServiceAccount(), role, render.Binding(role, render.NameserverName), deployment, n.Service(ip))
	if err != nil {
		return ip, err
	}
	return ip, r.fleets.Workloads.KeepBudget(ctx, n.DisruptionBudget(), deployment.Spec.Template.Labels)
}

func (r *reconciler) report(ctx context.Context, config *tsv1.DNSConfig, ip, reason, message string) error {
	ready := kube.Condition(tsv1.ConditionNameserverReady, reason == tsv1.ReasonNameserverCreated, reason, message)
	conditions := []metav1.Condition{ready}
	if ip != "" {
		stub, err := r.checkStub(ctx, ip)
		if err != nil {
			return err
		}
		if stub != nil {
			if stub.Status == metav1.ConditionFalse && ready.Status == metav1.ConditionFalse {
				stub.Reason, stub.Message = reason, message
			}
			conditions = append(conditions, *stub)
		}
	}
	return kube.UpdateStatus(ctx, r.client, config, func() {
		config.Status.Nameserver = nil
		if ip != "" {
			config.Status.Nameserver = &tsv1.NameserverStatus{IP: ip}
		}
		kube.MergeConditions(config.Conditions(), config.Generation, conditions)
	})
}

func warnings(n render.Nameserver, configs int) []kube.Event {
	var events []kube.Event
	if configs > 1 {
		events = append(events, kube.Event{
			Reason:  tsv1.ReasonMultipleDNSConfigsPresent,
			Message: "the cluster has more than one DNSConfig, so DNS records are not kept up: delete all but one",
		})
	}
	c := meta.FindStatusCondition(n.Config.Status.Conditions, tsv1.ConditionClusterDNSReady)
	if c != nil && c.Status == metav1.ConditionFalse {
		events = append(events, kube.Event{Reason: c.Reason, Message: c.Message})
	}
	if image, ignored := n.ChosenImage(); ignored {
		events = append(events, kube.Event{
			Reason: "ImageIgnored",
			Message: fmt.Sprintf(
				"spec.nameserver.image is for Tailscale's nameserver, so %s runs instead: remove the field, or name a Towline repository", image),
		})
	}
	return events
}

// liveConfigs lists the DNSConfigs that are not being deleted, oldest first.
func liveConfigs(ctx context.Context, c client.Reader) ([]tsv1.DNSConfig, error) {
	var list tsv1.DNSConfigList
	if err := c.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing DNSConfigs: %w", err)
	}
	live := slices.DeleteFunc(list.Items, func(d tsv1.DNSConfig) bool { return d.DeletionTimestamp != nil })
	// Timestamps are whole seconds, so in a tie the one that already runs wins.
	slices.SortFunc(live, func(a, b tsv1.DNSConfig) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			trueFirst(a.Status.Nameserver != nil, b.Status.Nameserver != nil), cmp.Compare(a.Name, b.Name))
	})
	return live, nil
}
