package exposure

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/render"
)

// grantPatience is the longest that a new shared address waits for its grant.
const grantPatience = 10 * time.Second

// grantWait is a wait for a fleet's right to read a Secret.
type grantWait struct {
	fleet, secret string
	until         time.Time
}

// beginGrantWait reports whether a new shared address is about to list a Secret
// that its group may not read yet. Proxies ask for a Secret as soon as it is
// listed, and each refusal is a call and a line in the cluster's audit log.
// Only an address that the control plane holds can wait: a route has no record but the status.
func (p *pass) beginGrantWait(ctx context.Context) bool {
	e := p.exposure
	if p.held == nil || len(e.Status.Addresses) > 0 || p.replicas.Inherited() {
		return false
	}
	for _, c := range p.status.Certificates {
		// Noted before looking, so that a grant in between still wakes it.
		p.ungranted.Store(e.Name, grantWait{e.Spec.Fleet, c.Secret, time.Now().Add(grantPatience)})
		if !p.fleets.Granted(ctx, e.Spec.Fleet, c.Secret) {
			return true
		}
	}
	p.ungranted.Delete(e.Name)
	return false
}

// endGrantWait ends the Exposure's wait if it is over, or else gives the time that is left.
func (r *reconciler) endGrantWait(ctx context.Context, e *towlinev1.Exposure) (ended bool, left time.Duration) {
	stored, waits := r.ungranted.Load(e.Name)
	if !waits {
		return false, 0
	}
	wait := stored.(grantWait)
	left = time.Until(wait.until)
	if left > 0 && e.DeletionTimestamp == nil && len(e.Status.Addresses) == 0 && !r.fleets.Granted(ctx, wait.fleet, wait.secret) {
		return false, left
	}
	r.ungranted.Delete(e.Name)
	return true, 0
}

// newlyGranted names the Exposures whose wait a Role or RoleBinding has ended.
func (r *reconciler) newlyGranted(ctx context.Context, part client.Object) (requests []reconcile.Request) {
	if part.GetLabels()[names.LabelPart] != render.PartGrant {
		return nil
	}
	for name, stored := range r.ungranted.Range {
		if wait := stored.(grantWait); r.fleets.Granted(ctx, wait.fleet, wait.secret) {
			requests = append(requests, r.request(name.(string)))
		}
	}
	return requests
}
