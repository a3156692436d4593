package source

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/controller/fleet"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/upstream"
)

// retireAdopted removes a standalone proxy that Tailscale's operator left for
// an object which no longer wants one. Like any old form, it serves until the
// new one does, unless it holds the name that the new one needs.
func (r *reconciler[T]) retireAdopted(ctx context.Context, obj T, o *outcome) error {
	standalone := []towlinev1.SourceKind{towlinev1.SourceService, towlinev1.SourceIngress, towlinev1.SourceConnector}
	if !slices.Contains(standalone, r.sourceKind) || o.Form != translate.FormNone && (o.Spec == nil || o.Spec.Device != nil) {
		return nil
	}
	left, err := r.fleets.Unclaimed(ctx, towlinev1.Source{Kind: r.sourceKind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID()})
	if err != nil || left.Fleet == "" {
		return err
	}
	if o.Spec != nil && !o.ready() && !shareName(left, *o.Spec) {
		return nil
	}
	left.Device.Hostnames = slices.DeleteFunc(left.Device.Hostnames, func(name string) bool { return name == "" })
	e, err := fleet.Discard(ctx, r.client, client.ObjectKey{Namespace: r.fleets.Namespace, Name: left.Fleet}, left)
	if e != nil {
		o.retired = append(o.retired, e)
	}
	return err
}

// premature reports whether the object's address would be wiped only because
// its Exposure has no status yet. DNS records would flap for that moment.
func (o outcome) premature(obj client.Object) bool {
	return o.Spec != nil && o.blocked == nil && len(o.retired) == 0 &&
		o.current != nil && o.current.Status.ObservedGeneration == 0 && upstream.HasAddress(obj)
}
