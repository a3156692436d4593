package exposure

import (
	"bytes"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// setAside keeps the ordered certificate in a Secret that is about to be deleted. Authorities
// allow a name few certificates a week, so the next object with the hostname starts with it.
func (r *reconciler) setAside(ctx context.Context, e *towlinev1.Exposure, holder *corev1.Secret) error {
	want := render.KeptCertificate(e)
	held, found := orderedIn(holder)
	if want == nil || !found || time.Now().After(held.leaf.NotAfter) {
		return nil
	}
	render.FillKept(want, held.fqdn, held.leaf.NotAfter, held.data)
	cached, err := r.kept(ctx, e)
	switch {
	case err != nil:
	case cached == nil:
		err = r.client.Create(ctx, want)
	default:
		err = kube.Update(ctx, r.client, cached, func() { render.FillKept(cached, held.fqdn, held.leaf.NotAfter, held.data) })
	}
	if err != nil {
		return err
	}
	// The next object may be waiting, and reads the cache.
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		cached, err := r.kept(ctx, e)
		return cached != nil && bytes.Equal(cached.Data[corev1.TLSCertKey], held.data[corev1.TLSCertKey]), err
	})
}

// keepFromDevice is setAside for a standalone site. A device that is kept holds on to its certificate.
func (r *reconciler) keepFromDevice(ctx context.Context, e *towlinev1.Exposure) error {
	if e.Spec.HTTP == nil || e.Spec.Device.Keep {
		return nil
	}
	fleet, secret := privateFleet(e).Fleet, &corev1.Secret{}
	if err := r.live.Get(ctx, r.fleets.Key(names.Replica(fleet.Name, 0)), secret); err != nil || !state.Owns(fleet, secret) {
		return client.IgnoreNotFound(err)
	}
	return r.setAside(ctx, e, secret)
}

// kept gives the certificate that was kept for an Exposure's hostname and namespace, or nil.
func (r *reconciler) kept(ctx context.Context, e *towlinev1.Exposure) (*corev1.Secret, error) {
	secret := render.KeptCertificate(e)
	if secret == nil {
		return nil, nil
	}
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return secret, nil
}

// inState gives a kept certificate, which may be nil, as a state Secret holds it.
// A device that gets another name orders its own, and drops this one.
func inState(kept *corev1.Secret) map[string][]byte {
	if kept == nil {
		return nil
	}
	chainKey, keyKey := wire.DeviceCertificateKeys(kept.Annotations[render.AnnotationKeptName])
	return map[string][]byte{chainKey: kept.Data[corev1.TLSCertKey], keyKey: kept.Data[corev1.TLSPrivateKeyKey]}
}

// dropKept deletes a kept certificate once its successor serves, so that no second copy of the key stays.
func (r *reconciler) dropKept(ctx context.Context, in input) error {
	if in.kept == nil || in.previous.CertificateExpiry == nil {
		return nil
	}
	return kube.Delete(ctx, r.client, in.kept)
}

// setupExpiry adds the controller that deletes each kept certificate when it expires.
func setupExpiry(mgr ctrl.Manager, namespace string) error {
	ifKept := func(secret client.Object) string {
		if !render.IsKeptCertificate(secret) {
			return ""
		}
		return secret.GetName()
	}
	return ctrl.NewControllerManagedBy(mgr).Named("keptcertificates").
		Watches(&corev1.Secret{}, kube.EnqueueNamed(namespace, ifKept)).
		Complete(expiry{mgr.GetClient()})
}

type expiry struct{ client client.Client }

func (x expiry) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	secret := &corev1.Secret{}
	if err := x.client.Get(ctx, req.NamespacedName, secret); err != nil || !render.IsKeptCertificate(secret) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if pair, err := keyPair(secret); err == nil && time.Now().Before(pair.Leaf.NotAfter) {
		return reconcile.Result{RequeueAfter: max(time.Until(pair.Leaf.NotAfter), time.Second)}, nil
	}
	return kube.Result(ctx, 0, kube.Delete(ctx, x.client, secret))
}
