// Package acmesigner lets standalone proxies use one ACME account without
// having its key. Authorities allow an address few new accounts, and whoever has
// an account's key can revoke its certificates and reuse its proofs of control.
// So a proxy puts each request into its state Secret, and is answered there.
package acmesigner

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/device"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
)

type reconciler struct {
	client  client.Client
	fleets  *fleet.Manager
	account *Account
}

// Setup adds the controller to mgr, unless account is nil.
func Setup(mgr ctrl.Manager, fleets *fleet.Manager, account *Account) error {
	if account == nil {
		return nil
	}
	asking := func(secret client.Object) string {
		if secret.GetAnnotations()[wire.AnnotationACMERequest] == "" {
			return ""
		}
		return secret.GetName()
	}
	// A new device may ask before its ledger has it.
	recorded := func(ledger client.Object) string {
		if !state.IsLedger(ledger) {
			return ""
		}
		return names.Replica(fleets.Of(ledger), 0)
	}
	return ctrl.NewControllerManagedBy(mgr).Named("acmesigner").
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		Watches(&corev1.Secret{}, kube.EnqueueNamed(fleets.Namespace, asking)).
		Watches(&corev1.ConfigMap{}, kube.EnqueueNamed(fleets.Namespace, recorded)).
		Complete(&reconciler{client: mgr.GetClient(), fleets: fleets, account: account})
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	secret := &corev1.Secret{}
	if err := r.client.Get(ctx, req.NamespacedName, secret); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	request, found := wire.ReadACMERequest(secret)
	if !found || request.Answered() {
		return reconcile.Result{}, nil
	}
	signed, err := r.account.sign(request, func(fqdn string) error { return r.fleets.Devices.ConfirmName(ctx, secret, fqdn) })
	if errors.Is(err, device.ErrUnrecorded) {
		return reconcile.Result{}, nil
	}
	if request.Signed = signed; err != nil {
		request.Refusal = err.Error()
	}
	err = kube.Update(ctx, r.client, secret, func() { secret.Annotations[wire.AnnotationACMERequest] = request.Encode() })
	return kube.Result(ctx, 0, client.IgnoreNotFound(err))
}
