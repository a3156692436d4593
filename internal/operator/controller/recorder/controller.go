// Package recorder runs a fleet of Tailscale's session recorder for each
// Recorder, and reports on it.
package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// +kubebuilder:rbac:groups=tailscale.com,resources=recorders,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=tailscale.com,resources=recorders/status,verbs=patch
// +kubebuilder:rbac:groups=tailscale.com,resources=recorders/finalizers,verbs=update
// +kubebuilder:rbac:namespace=tailscale,groups="",resources=events,verbs=get

const (
	defaultTag = "tag:k8s"
	// maxReplicas is low because every Pod mounts a volume for each replica.
	maxReplicas = 100
)

type reconciler struct {
	client client.Client
	fleets *fleet.Manager
	events *kube.Events
}

// Setup adds the Recorder controller and its gauge to mgr.
func Setup(mgr ctrl.Manager, fleets *fleet.Manager) error {
	r := &reconciler{client: mgr.GetClient(), fleets: fleets, events: kube.NewEvents(kube.Recorder(mgr))}
	b := ctrl.NewControllerManagedBy(mgr).For(&tsv1.Recorder{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, RateLimiter: kube.BackOff()})
	return errors.Join(
		metrics.Registry.Register(kube.NewGauge("k8s_recorder_resources", "Recorders.", kube.Count(r.client, &tsv1.RecorderList{}))),
		fleets.WatchParts(b, names.ParentRecorder).Complete(kube.Reconciler(r.client, r.events.Forget, r.reconcile)),
	)
}

func (r *reconciler) reconcile(ctx context.Context, recorder *tsv1.Recorder) (reconcile.Result, error) {
	spec := r.spec(recorder)
	net, err := r.fleets.Tailnets(ctx, spec.Tailnet)
	if fault := fault(recorder); fault != "" {
		err = &towlinev1.Problem{Reason: reason.RecorderInvalid, Message: fault}
	} else if err == nil {
		spec.Recorder.LoginServer = net.LoginServer
	}
	report := func(_ state.Replicas, worst *towlinev1.Problem) error { return r.report(ctx, recorder, worst) }
	return r.fleets.ReconcileParent(ctx, recorder, spec, err, report)
}

func (r *reconciler) spec(recorder *tsv1.Recorder) fleet.Spec {
	spec := fleet.Spec{
		Fleet: render.Fleet{
			Name:     recorder.Name,
			Parent:   render.Parent{Type: names.ParentRecorder, Name: recorder.Name, UID: recorder.UID},
			Recorder: &render.Recorder{RecorderSpec: recorder.Spec, LogUpload: r.fleets.LogUpload},
		},
		Hostnames: fleet.Hostnames(recorder.Name, min(size(recorder), maxReplicas)),
		Tags:      recorder.Spec.Tags,
		Tailnet:   recorder.Spec.Tailnet,
	}
	if len(spec.Tags) == 0 {
		spec.Tags = []string{defaultTag}
	}
	return spec
}

func size(recorder *tsv1.Recorder) int { return int(ptr.Deref(recorder.Spec.Replicas, 1)) }

// fault says what the schema lets through but cannot run, or is empty.
func fault(recorder *tsv1.Recorder) string {
	spec := recorder.Spec
	switch {
	case spec.Storage.S3 == nil && !spec.EnableUI:
		return "nobody could read the recordings: set spec.enableUI or spec.storage.s3"
	case spec.Storage.S3 == nil && size(recorder) > 1:
		return "replicas must share their recordings: set spec.storage.s3 or run one replica"
	case size(recorder) > maxReplicas:
		return fmt.Sprintf("spec.replicas is %d: the limit is %d", size(recorder), maxReplicas)
	case !names.FitsFleet(recorder.Name):
		return names.FleetNameRule("Recorder", "")
	case cmp.Or(spec.StatefulSet.Pod.ServiceAccount.Name, recorder.Name) == names.ImpersonatingAccount:
		return fmt.Sprintf(
			"ServiceAccount %s is kept for API server proxies: set another spec.statefulSet.pod.serviceAccount.name", names.ImpersonatingAccount)
	}
	return ""
}
