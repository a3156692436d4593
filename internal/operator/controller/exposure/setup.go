package exposure

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/nodeport"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/fleet/workload"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/egress"
	"github.com/towline-k8s/towline/internal/operator/controller/wide"
	"github.com/towline-k8s/towline/internal/render"
)

const (
	// indexExposure finds an Exposure's certificate Secrets.
	indexExposure = "exposure"
	// These find the Exposures that use a ProxyClass or a user's TLS Secret.
	indexClass     = "proxyClass"
	indexTLSSecret = "tlsSecret"
)

// Setup adds the Exposure controller to mgr. userSecrets caches the metadata
// of Secrets in all namespaces; it is nil if the install may not read them.
func Setup(ctx context.Context, mgr ctrl.Manager, fleets *fleet.Manager, pool Pool, authority *ca.Keeper,
	egresses *egress.Manager, paths *wide.Controller, userSecrets cache.Cache, unwritten *kube.Unwritten) error {
	r := &reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), fleets: fleets, pool: pool, egress: egresses, authority: authority}
	r.wide, r.unwritten = paths, unwritten
	r.statuses = newStatusWriter(r.client, fleets.Scale, fleets.MayReadCertificate)
	r.podDefaults = workload.DefaultsHash(fleets.Install)
	if err := errors.Join(addIndexes(ctx, mgr.GetFieldIndexer()), setupExpiry(mgr, fleets.Namespace)); err != nil {
		return err
	}
	exposures := &towlinev1.ExposureList{}
	b := ctrl.NewControllerManagedBy(mgr).For(&towlinev1.Exposure{}).
		WithOptions(kube.Workers(16, r.isBulk)).
		Watches(&tsv1.ProxyClass{}, kube.EnqueueIndexed(r.client, exposures, indexClass, client.Object.GetName)).
		Watches(&corev1.Node{}, nodeport.EnqueueStatic(r.client, exposures, indexClass), nodeport.NodeChanged).
		Watches(&tsv1.ProxyGroup{}, kube.EnqueueIndexed(r.client, exposures, state.IndexFleet, client.Object.GetName)).
		Watches(&corev1.Secret{}, kube.EnqueueNamed(fleets.Namespace, certificateExposure)).
		Watches(&corev1.Service{}, kube.EnqueueNamed(fleets.Namespace, r.egressExposure)).
		Watches(&discoveryv1.EndpointSlice{}, kube.EnqueueNamed(fleets.Namespace, r.egressExposure)).
		Watches(&corev1.Pod{}, kube.EnqueueIndexed(r.client, exposures, state.IndexFleet, fleets.Of)).
		Watches(&corev1.ConfigMap{}, fleets.EnqueueReported()).
		Watches(&rbacv1.Role{}, handler.EnqueueRequestsFromMapFunc(r.awaitingRBAC)).
		Watches(&rbacv1.RoleBinding{}, handler.EnqueueRequestsFromMapFunc(r.awaitingRBAC)).
		WatchesRawSource(&listingSource{cache: r.client, fleets: fleets})
	// A private fleet has its Exposure's name.
	for _, part := range state.Parts() {
		b = b.Watches(part, kube.EnqueueNamed(fleets.Namespace, func(obj client.Object) string {
			if obj.GetLabels()[names.LabelParentType] == names.ParentProxyGroup {
				return ""
			}
			return fleets.Of(obj)
		}))
	}
	if userSecrets != nil {
		r.userSecrets = userSecrets
		b = b.WatchesRawSource(source.Kind[client.Object](userSecrets, secretMetadata(),
			kube.EnqueueIndexed(r.client, exposures, indexTLSSecret, kube.Key)))
	}
	return pool.WatchDevices(fleets.WatchUsersBudgets(paths.WatchPaths(b), names.ParentConnector)).Complete(r)
}

// isBulk picks the requests that make or remove an Exposure's parts. They come
// by the thousand, and can each wait for the control plane.
func (r *reconciler) isBulk(req reconcile.Request) bool {
	if r.statuses.hasUnwritten(req.Name) {
		return false
	}
	e := &towlinev1.Exposure{}
	err := r.client.Get(context.Background(), req.NamespacedName, e, client.UnsafeDisableDeepCopy)
	return err == nil && e.Spec.Device == nil && (e.Status.ObservedGeneration == 0 || e.DeletionTimestamp != nil)
}

// awaitingRBAC names the Exposures whose status may have waited for a Role or RoleBinding.
func (r *reconciler) awaitingRBAC(_ context.Context, part client.Object) (requests []reconcile.Request) {
	if part.GetLabels()[names.LabelPart] != render.PartCertificateRole {
		return nil
	}
	for _, name := range r.statuses.unwrittenOn(r.fleets.Of(part)) {
		key := client.ObjectKey{Namespace: r.fleets.Namespace, Name: name}
		requests = append(requests, reconcile.Request{NamespacedName: key})
	}
	return requests
}

func certificateExposure(secret client.Object) string {
	if secret.GetLabels()[names.LabelSecretType] != names.SecretTypeCerts {
		return ""
	}
	return secret.GetAnnotations()[render.AnnotationExposure]
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		kube.Index(ctx, indexer, &towlinev1.Exposure{}, indexRoute, routedAddresses),
		kube.Index(ctx, indexer, &towlinev1.Exposure{}, indexListed, listedKeys),
		kube.Index(ctx, indexer, &towlinev1.Exposure{}, indexSignedFor, signedForKeys),
		kube.Index(ctx, indexer, &corev1.ConfigMap{}, indexRoute, recordedRoutes),
		kube.Index(ctx, indexer, &corev1.Secret{}, indexOrdered, orderedDomain),
		kube.Index(ctx, indexer, &corev1.Secret{}, indexExposure, func(s *corev1.Secret) []string { return []string{certificateExposure(s)} }),
		kube.Index(ctx, indexer, &towlinev1.Exposure{}, indexClass, func(e *towlinev1.Exposure) []string {
			if e.Spec.Device == nil {
				return nil
			}
			return []string{e.Spec.Device.ProxyClass}
		}),
		kube.Index(ctx, indexer, &towlinev1.Exposure{}, indexTLSSecret, func(e *towlinev1.Exposure) []string {
			if e.Spec.HTTP == nil {
				return nil
			}
			var keys []string
			for _, ref := range e.Spec.HTTP.Secrets(e.Spec.Source.Namespace) {
				keys = append(keys, ref.String())
			}
			return keys
		}),
	)
}
