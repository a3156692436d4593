// Package peerrelay runs a fleet of relays for each PeerRelay, tells each
// replica the addresses of its load balancer, and reports on them.
package peerrelay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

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

// +kubebuilder:rbac:groups=tailscale.com,resources=peerrelays,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=tailscale.com,resources=peerrelays/status,verbs=patch

const (
	fleetPrefix = "peerrelay-"
	indexClass  = "proxyClass"
)

type reconciler struct {
	client      client.Client
	fleets      *fleet.Manager
	defaultTags []string
	events      *kube.Events
	lookUp      lookUpFunc
}

// Setup adds the PeerRelay controller and its gauge to mgr.
func Setup(ctx context.Context, mgr ctrl.Manager, fleets *fleet.Manager, defaultTags []string) error {
	r := &reconciler{
		client: mgr.GetClient(), fleets: fleets, defaultTags: defaultTags,
		events: kube.NewEvents(kube.Recorder(mgr)), lookUp: net.DefaultResolver.LookupNetIP,
	}
	classOf := func(relay *tsv1.PeerRelay) []string { return []string{relay.Spec.ProxyClass} }
	b := ctrl.NewControllerManagedBy(mgr).For(&tsv1.PeerRelay{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, RateLimiter: kube.BackOff()}).
		Watches(&tsv1.ProxyClass{}, kube.EnqueueIndexed(r.client, &tsv1.PeerRelayList{}, indexClass, client.Object.GetName))
	return errors.Join(
		kube.Index(ctx, mgr.GetFieldIndexer(), &tsv1.PeerRelay{}, indexClass, classOf),
		metrics.Registry.Register(kube.NewGauge("k8s_peerrelay_resources", "PeerRelays.", kube.Count(r.client, &tsv1.PeerRelayList{}))),
		fleets.WatchParts(b, names.ParentPeerRelay).Complete(kube.Reconciler(r.client, r.events.Forget, r.reconcile)),
	)
}

func (r *reconciler) reconcile(ctx context.Context, relay *tsv1.PeerRelay) (reconcile.Result, error) {
	balancers, err := r.balancers(ctx, relay)
	if err != nil {
		return reconcile.Result{}, err
	}
	report := func(observed state.Replicas, worst *towlinev1.Problem) error {
		return r.report(ctx, relay, balancers, observed, worst)
	}
	return r.fleets.ReconcileParent(ctx, relay, r.spec(relay, balancers), validate(relay), report)
}

func (r *reconciler) spec(relay *tsv1.PeerRelay, balancers balancers) fleet.Spec {
	spec := fleet.Spec{
		Fleet:     render.Fleet{Name: fleetName(relay), Parent: render.Parent{Type: names.ParentPeerRelay, Name: relay.Name, UID: relay.UID}},
		Hostnames: fleet.Hostnames(hostnamePrefix(relay), size(relay)),
		Tags:      relay.Spec.Tags,
		Tailnet:   relay.Spec.Tailnet,
		ClassName: relay.Spec.ProxyClass,
		Relay:     &relay.Spec, RelayEndpoints: balancers.endpoints,
	}
	if len(spec.Tags) == 0 {
		spec.Tags = r.defaultTags
	}
	return spec
}

func fleetName(relay *tsv1.PeerRelay) string { return fleetPrefix + relay.Name }

func size(relay *tsv1.PeerRelay) int { return int(ptr.Deref(relay.Spec.Replicas, 1)) }

func hostnamePrefix(relay *tsv1.PeerRelay) string {
	return cmp.Or(relay.Spec.HostnamePrefix, relay.Name)
}

func validate(relay *tsv1.PeerRelay) error {
	problem := &towlinev1.Problem{Reason: reason.PeerRelayInvalid}
	problem.Message = fleet.HostnamesFault(hostnamePrefix(relay), size(relay))
	switch aws := relay.Spec.AWS; {
	case aws != nil && len(aws.ElasticIPs) < size(relay):
		problem.Reason = tsv1.ReasonAWSConfigInvalid
		problem.Message = fmt.Sprintf(
			"spec.aws.elasticIPs has %d entries for %d replicas: add entries or lower spec.replicas", len(aws.ElasticIPs), size(relay))
	case !names.FitsFleet(fleetName(relay)):
		problem.Message = names.FleetNameRule("PeerRelay", fleetPrefix)
	case problem.Message == "":
		return nil
	}
	return problem
}
