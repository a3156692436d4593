package exposure

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/render"
)

// grantPatience is how long after a certificate Secret's creation its Exposure waits for the grant.
const grantPatience = 10 * time.Second

// grant is a fleet's right to read a Secret.
type grant struct{ fleet, secret string }

// awaitsGrants reports whether a new shared address is about to list a Secret
// that its group may not read yet. Proxies ask for a Secret as soon as it is
// listed, and each refusal is a call and a line in the cluster's audit log.
// Only an address that the control plane holds can wait: a route has no record but the status.
func (p *pass) awaitsGrants(ctx context.Context) bool {
	e := p.exposure
	if p.held == nil || len(e.Status.Addresses) > 0 {
		return false
	}
	for _, c := range p.status.Certificates {
		// Noted before looking, so that a grant in between still wakes it.
		p.ungranted.Store(e.Name, grant{e.Spec.Fleet, c.Secret})
		if p.isNew(ctx, c.Secret) && !p.fleets.Granted(ctx, e.Spec.Fleet, c.Secret) {
			return true
		}
	}
	p.ungranted.Delete(e.Name)
	return false
}

// isNew reports whether a Secret that this pass has seen or made is within grantPatience of its creation.
func (p *pass) isNew(ctx context.Context, name string) bool {
	secret := &corev1.Secret{}
	err := p.client.Get(ctx, client.ObjectKey{Namespace: p.exposure.Namespace, Name: name}, secret, client.UnsafeDisableDeepCopy)
	return err != nil || time.Since(secret.CreationTimestamp.Time).Abs() < grantPatience
}

// newlyGranted names the Exposures whose wait a Role or RoleBinding has ended.
func (r *reconciler) newlyGranted(ctx context.Context, part client.Object) (requests []reconcile.Request) {
	if part.GetLabels()[names.LabelPart] != render.PartGrant {
		return nil
	}
	for name, stored := range r.ungranted.Range {
		if awaited := stored.(grant); r.fleets.Granted(ctx, awaited.fleet, awaited.secret) {
			requests = append(requests, r.request(name.(string)))
		}
	}
	return requests
}
