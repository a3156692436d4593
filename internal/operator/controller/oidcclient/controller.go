// Package oidcclient keeps the keys of single sign-on, and gives each OIDCClient its Secret and
// status. The issuer itself is an Exposure of its ProxyGroup, which package source keeps.
package oidcclient

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// +kubebuilder:rbac:groups=towline.dev,resources=oidcclients,verbs=get;list;watch
// +kubebuilder:rbac:groups=towline.dev,resources=oidcclients/status,verbs=patch

// reconciler has one key, since whether a client has a place depends on all the others.
type reconciler struct {
	client    client.Client
	config    *install.Config
	defaults  translate.Defaults
	authority *ca.Keeper
	// recent remembers the writes of Secrets.
	recent *cache.Expiring
}

// Setup adds the controller to mgr. It runs with single sign-on off too, to say so and to withdraw the issuer's rights.
func Setup(mgr ctrl.Manager, config *install.Config, defaults translate.Defaults, authority *ca.Keeper) error {
	r := &reconciler{client: mgr.GetClient(), config: config, defaults: defaults, authority: authority, recent: cache.NewExpiring()}
	key := config.Key(sso.Name)
	named := func(name string) handler.EventHandler {
		return kube.EnqueueIf(key, func(obj client.Object) bool { return obj.GetName() == name })
	}
	return ctrl.NewControllerManagedBy(mgr).Named("oidcclient").WithOptions(controller.Options{RateLimiter: kube.BackOff()}).
		WatchesRawSource(kube.AtStart(key)).
		Watches(&towlinev1.OIDCClient{}, kube.EnqueueIf(key, func(client.Object) bool { return true })).
		Watches(&towlinev1.Exposure{}, kube.EnqueueIf(key, func(e client.Object) bool { return e.(*towlinev1.Exposure).Spec.Issuer() != nil })).
		Watches(&tsv1.ProxyGroup{}, named(defaults.SingleSignOn.ProxyGroup)).
		Watches(&corev1.Secret{}, named(sso.Name)).
		// Its data changes with each login.
		Watches(&corev1.ConfigMap{}, named(sso.Name), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&rbacv1.Role{}, named(sso.Name)).
		Watches(&rbacv1.RoleBinding{}, named(sso.Name)).
		Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var clients towlinev1.OIDCClientList
	if err := r.client.List(ctx, &clients); err != nil {
		return reconcile.Result{}, err
	}
	provider, err := r.provide(ctx)
	if kube.Outdated(err) {
		return kube.Result(ctx, 0, err)
	}
	provider.problem = cmp.Or(kube.Explain(err), provider.problem)
	errs, taken := []error{err}, sets.New[client.ObjectKey]()
	for _, registered := range translate.Register(clients.Items, r.defaults) {
		// A name is the oldest client's, also while its Secret is missing.
		c := registered.Object
		secret, problem := client.ObjectKey{Namespace: c.Namespace, Name: c.SecretName()}, secretInUse(c)
		if !taken.Has(secret) {
			taken.Insert(secret)
			problem = r.serve(ctx, registered, provider)
		}
		errs = append(errs, r.report(ctx, c, provider, problem))
	}
	if r.defaults.SingleSignOn.ProxyGroup == "" {
		return kube.Result(ctx, 0, errors.Join(errs...))
	}
	return kube.Result(ctx, r.config.Poll(), errors.Join(errs...))
}

// serve writes a client's Secret, and says what stands between the client and its logins.
func (r *reconciler) serve(ctx context.Context, registered translate.Registration, provider issuer) *towlinev1.Problem {
	var invalid, ofSecret, pending *towlinev1.Problem
	if len(registered.Findings) > 0 {
		invalid = &towlinev1.Problem{Reason: reason.Reason(registered.Findings[0].Reason), Message: registered.Findings[0].Message}
	}
	if registered.Client != nil && provider.url != "" {
		ofSecret = r.writeSecret(ctx, registered.Object, provider)
	}
	if !provider.confirms(registered) {
		pending = &towlinev1.Problem{Reason: reason.Pending, Severity: towlinev1.Waiting, Message: "waiting for the issuer to take the client"}
	}
	return cmp.Or(invalid, ofSecret, provider.problem, pending)
}

// confirms reports whether a proxy serves a client as it is. One that was confirmed stays so while another's edit is on its way.
func (i issuer) confirms(registered translate.Registration) bool {
	c := registered.Object
	if i.url == "" || !equality.Semantic.DeepEqual(i.exposure.Spec.Issuer().Client(c.ClientID()), registered.Client) {
		return false
	}
	before := meta.FindStatusCondition(c.Status.Conditions, towlinev1.ConditionReady)
	return i.exposure.Ready() ||
		before != nil && before.Status == metav1.ConditionTrue && before.ObservedGeneration == c.Generation && c.Status.Issuer == i.url
}

func (r *reconciler) report(ctx context.Context, c *towlinev1.OIDCClient, provider issuer, problem *towlinev1.Problem) error {
	ready := kube.Condition(towlinev1.ConditionReady, true, kube.ReasonServing, "the app's settings are in Secret "+c.SecretName())
	if problem != nil {
		ready = kube.Condition(towlinev1.ConditionReady, false, string(problem.Reason), problem.Message)
	}
	return kube.UpdateStatus(ctx, r.client, c, func() {
		c.Status.ClientID, c.Status.Issuer = c.ClientID(), provider.url
		kube.SetCondition(c.Conditions(), c.Generation, ready)
	})
}
