package proxygroup

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/nodeport"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

const (
	indexClass = "proxyClass"
	indexType  = "type"
)

// Setup adds the ProxyGroup controller and its gauges to mgr.
func Setup(ctx context.Context, mgr ctrl.Manager, fleets *fleet.Manager, defaults translate.Defaults) error {
	r := &reconciler{client: mgr.GetClient(), fleets: fleets, defaults: defaults, events: kube.NewEvents(kube.Recorder(mgr))}
	indexer := mgr.GetFieldIndexer()
	errs := []error{
		kube.Index(ctx, indexer, &tsv1.ProxyGroup{}, indexClass, func(g *tsv1.ProxyGroup) []string { return []string{r.className(g)} }),
		kube.Index(ctx, indexer, &tsv1.ProxyGroup{}, indexType, func(g *tsv1.ProxyGroup) []string { return []string{string(g.Spec.Type)} }),
	}
	for _, groupType := range []tsv1.ProxyGroupType{tsv1.ProxyGroupTypeIngress, tsv1.ProxyGroupTypeEgress, tsv1.ProxyGroupTypeKubeAPIServer} {
		name := "k8s_proxygroup_" + strings.ReplaceAll(string(groupType), "-", "_") + "_resources"
		count := kube.Count(r.client, &tsv1.ProxyGroupList{}, client.MatchingFields{indexType: string(groupType)})
		errs = append(errs, metrics.Registry.Register(kube.NewGauge(name, "ProxyGroups of type "+string(groupType)+".", count)))
	}

	b := ctrl.NewControllerManagedBy(mgr).For(&tsv1.ProxyGroup{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8, RateLimiter: kube.BackOff()}).
		Watches(&tsv1.ProxyClass{}, kube.EnqueueIndexed(r.client, &tsv1.ProxyGroupList{}, indexClass, client.Object.GetName)).
		Watches(&corev1.Node{}, nodeport.EnqueueStatic(r.client, &tsv1.ProxyGroupList{}, indexClass), nodeport.NodeChanged)
	err := fleets.WatchParts(b, names.ParentProxyGroup).Complete(kube.Reconciler(r.client, r.events.Forget, r.reconcile))
	return errors.Join(append(errs, err)...)
}
