// Package certaccess keeps the Roles that let each fleet read its certificate
// Secrets and no others. Being keyed by fleet, it joins a burst of new
// certificates into few writes.
package certaccess

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// A reconcile takes time in proportion to the fleet's certificates, and so does
// the pause after it. New shared addresses wait for it, so the longest is short.
const (
	pausePerSecret = 2 * time.Millisecond
	longestPause   = 250 * time.Millisecond
)

type reconciler struct {
	client    client.Client
	reader    *state.Reader
	namespace string
	// paused has the end of each fleet's pause.
	paused *cache.Expiring
}

// Setup adds the controller to mgr.
func Setup(mgr ctrl.Manager, reader *state.Reader, namespace string) error {
	ofRole := func(obj client.Object) string {
		if obj.GetLabels()[names.LabelPart] != render.PartCertificateRole {
			return ""
		}
		return reader.Of(obj)
	}
	// The name is a label of controller-runtime's metrics, which dashboards may select.
	return ctrl.NewControllerManagedBy(mgr).Named("grants").
		WithOptions(controller.Options{MaxConcurrentReconciles: 8, RateLimiter: kube.BackOff()}).
		Watches(&corev1.Secret{}, kube.EnqueueNamed(namespace, state.CertificateFleet),
			builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&rbacv1.Role{}, kube.EnqueueNamed(namespace, ofRole)).
		Watches(&rbacv1.RoleBinding{}, kube.EnqueueNamed(namespace, reader.Of)).
		Complete(&reconciler{client: mgr.GetClient(), reader: reader, namespace: namespace, paused: cache.NewExpiring()})
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if until, ok := r.paused.Get(req.Name); ok {
		return reconcile.Result{RequeueAfter: max(time.Until(until.(time.Time)), time.Millisecond)}, nil
	}
	secrets, err := r.reader.Certificates(ctx, req.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	pause := min(time.Duration(len(secrets))*pausePerSecret, longestPause)
	r.paused.Set(req.Name, time.Now().Add(pause), pause)
	return kube.Result(ctx, 0, r.syncRoles(ctx, req.Name, secrets))
}

func (r *reconciler) syncRoles(ctx context.Context, fleet string, secrets []corev1.Secret) error {
	roles, err := r.reader.CertificateRoles(ctx, fleet)
	if err != nil {
		return err
	}
	accounts, err := r.boundAccounts(ctx, fleet)
	if err != nil {
		return err
	}
	wanted, copies := sets.New[string](), sets.New[string]()
	for i := range secrets {
		secret := &secrets[i]
		wanted.Insert(secret.Name)
		if secret.Labels[names.LabelPart] == render.PartCopy {
			copies.Insert(secret.Name)
		}
	}

	for index, batch := range distribute(wanted, namedByIndex(fleet, roles)) {
		role := render.CertificateRole(r.namespace, fleet, index, sets.List(batch.Difference(copies)), sets.List(batch.Intersection(copies)))
		binding := render.Binding(role, accounts...)
		same := func(live rbacv1.Role) bool {
			return live.Name == role.Name && reflect.DeepEqual(live.Rules, role.Rules)
		}
		switch {
		case batch.Len() == 0: // The Role goes last, since its binding is found through it.
			err = kube.DeleteNamed(ctx, r.client, r.client, func(client.Object) bool { return true }, binding, role)
		case slices.ContainsFunc(roles, same): // Applying the Role would find the same, at many times the cost.
			err = kube.Apply(ctx, r.client, binding)
		default: // Only an existing Role may be bound.
			err = kube.Apply(ctx, r.client, role, binding)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// boundAccounts gives the ServiceAccounts that have a fleet's own Role. Until
// that is bound, it is the one named after the fleet. A subject that someone
// else has added is left out, so that it gets no certificates.
func (r *reconciler) boundAccounts(ctx context.Context, fleet string) ([]string, error) {
	binding := &rbacv1.RoleBinding{}
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: fleet}, binding); err != nil || r.reader.Of(binding) != fleet {
		return []string{fleet}, client.IgnoreNotFound(err)
	}
	var accounts []string
	for _, subject := range binding.Subjects {
		runsProxies := slices.Contains([]string{fleet, names.ImpersonatingAccount, names.Pool}, subject.Name)
		if runsProxies && subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace == r.namespace {
			accounts = append(accounts, subject.Name)
		}
	}
	return accounts, nil
}

// namedByIndex gives the Secrets that each existing Role names.
func namedByIndex(fleet string, roles []rbacv1.Role) map[int][]string {
	named := map[int][]string{}
	for _, role := range roles {
		if index, ok := names.Ordinal(render.CertificateRolePrefix(fleet), role.Name); ok {
			named[index] = nil
			for _, rule := range role.Rules {
				named[index] = append(named[index], rule.ResourceNames...)
			}
		}
	}
	return named
}

// distribute shares names out among Roles. A name stays where it is, so that
// one change rewrites one Role and no access lapses on the way.
func distribute(wanted sets.Set[string], named map[int][]string) map[int]sets.Set[string] {
	batches, left := map[int]sets.Set[string]{}, wanted.Clone()
	for _, index := range slices.Sorted(maps.Keys(named)) {
		batches[index] = left.Intersection(sets.New(named[index]...))
		left.Delete(named[index]...)
	}
	index := 0
	for _, name := range sets.List(left) {
		for batches[index].Len() >= render.MaxRoleSecrets {
			index++
		}
		if batches[index] == nil {
			batches[index] = sets.New[string]()
		}
		batches[index].Insert(name)
	}
	return batches
}
