package gateway

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
	api "github.com/towline-k8s/towline/internal/translate/gateway"
)

// These complete a sentence that begins with a Secret or ConfigMap.
var (
	errAbsent   = errors.New("does not exist: create it, or correct the name")
	errWithheld = errors.New("is not used, as this install may not read Secrets: set the Helm value readTLSSecrets")
)

// view answers one translation's look-ups from the caches. It keeps the first
// failure, after which the translation must not be used.
type view struct {
	translate.Cluster
	session *session
	ctx     context.Context
	// existing are the Gateway's Exposures.
	existing []*towlinev1.Exposure
	err      error
}

// view is source.GatewayAPI.View.
func (s *session) view(ctx context.Context, base translate.Cluster, existing []*towlinev1.Exposure) (api.Cluster, func() error) {
	v := &view{Cluster: base, session: s, ctx: ctx, existing: existing}
	return v, func() error { return v.err }
}

// get reports whether the object exists.
func (v *view) get(from client.Reader, key types.NamespacedName, obj client.Object) bool {
	err := from.Get(v.ctx, key, obj)
	v.err = cmp.Or(v.err, client.IgnoreNotFound(err))
	return err == nil
}

func (v *view) referring(to api.Ref, kinds ...api.Kind) []client.Object {
	found, err := v.session.find(v.ctx, indexRefers, to, kinds...)
	v.err = cmp.Or(v.err, err)
	return found
}

func (v *view) Serves(kind api.Kind) bool { return v.session.installed.serves(kind) }

func (v *view) GatewayClass(name string) *gatewayv1.GatewayClass {
	class := &gatewayv1.GatewayClass{}
	if !v.Serves(api.KindClass) || !v.get(v.session.client, types.NamespacedName{Name: name}, class) {
		return nil
	}
	return class
}

func (v *view) Routes(parent api.Ref) []api.Route {
	var routes []api.Route
	for _, obj := range v.referring(parent, api.RouteKinds...) {
		if route, ok := api.AsRoute(obj); ok {
			routes = append(routes, route)
		}
	}
	return routes
}

func (v *view) ListenerSets(gateway types.NamespacedName) (sets []*gatewayv1.ListenerSet) {
	for _, obj := range v.referring(api.Ref{Kind: api.KindGateway, Namespace: gateway.Namespace, Name: gateway.Name}, api.KindListenerSet) {
		sets = append(sets, obj.(*gatewayv1.ListenerSet))
	}
	return sets
}

// ReferenceGrants finds none in a namespace that is not watched, so nothing else is looked up there.
func (v *view) ReferenceGrants(namespace string) []gatewayv1.ReferenceGrant {
	var list gatewayv1.ReferenceGrantList
	if v.Serves(api.KindGrant) && v.session.Fleets.Watches(namespace) {
		v.err = cmp.Or(v.err, v.session.client.List(v.ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy))
	}
	return list.Items
}

func (v *view) Policies(service types.NamespacedName) []*gatewayv1.BackendTLSPolicy {
	var policies []*gatewayv1.BackendTLSPolicy
	for _, obj := range v.referring(api.Ref{Kind: api.KindService, Namespace: service.Namespace, Name: service.Name}, api.KindPolicy) {
		policies = append(policies, obj.(*gatewayv1.BackendTLSPolicy))
	}
	return policies
}

// Selects refuses a namespace that is not cached yet, which would pass any selector that excludes by label.
func (v *view) Selects(selector labels.Selector, name string) bool {
	namespace := metadataOf("v1", api.KindNamespace)
	return v.get(v.session.client, types.NamespacedName{Name: name}, namespace) && selector.Matches(labels.Set(namespace.Labels))
}

func (v *view) HoldsCopy(secret types.NamespacedName) bool {
	isCopy := func(c towlinev1.Certificate) bool { return c.CopyOf != nil && *c.CopyOf == towlinev1.SecretRef(secret) }
	return slices.ContainsFunc(v.existing, func(e *towlinev1.Exposure) bool {
		return e.DeletionTimestamp == nil && slices.ContainsFunc(e.Status.Certificates, isCopy)
	})
}

func (v *view) Certificate(secret types.NamespacedName) (*x509.Certificate, error) {
	c := v.read(api.Ref{Kind: api.KindSecret, Namespace: secret.Namespace, Name: secret.Name})
	return c.leaf, c.leafFault
}

func (v *view) Authorities(holder api.Ref) (string, error) {
	c := v.read(holder)
	return c.authorities, c.authoritiesFault
}

// content is the public part of a Secret or ConfigMap.
type content struct {
	leaf                        *x509.Certificate
	authorities                 string
	leafFault, authoritiesFault error
}

func unreadable(fault error) content { return content{leafFault: fault, authoritiesFault: fault} }

// revision is one state of one object.
type revision struct {
	uid     types.UID
	version string
}

// read fetches a Secret or ConfigMap once for each of its revisions. Only their metadata is cached.
func (v *view) read(ref api.Ref) content {
	var cached client.Reader = v.session.client
	var obj client.Object = &corev1.ConfigMap{}
	if ref.Kind == api.KindSecret {
		if v.session.UserSecrets == nil {
			return unreadable(errWithheld)
		}
		cached, obj = v.session.UserSecrets, &corev1.Secret{}
	}
	metadata := metadataOf("v1", ref.Kind)
	if !v.get(cached, ref.Key(), metadata) {
		return unreadable(errAbsent)
	}
	if known, ok := v.session.parsed.Get(revision{metadata.UID, metadata.ResourceVersion}); ok {
		return known.(content)
	}
	if !v.get(v.session.host.GetAPIReader(), ref.Key(), obj) {
		return unreadable(errAbsent)
	}
	var c content
	data := api.DataOf(obj)
	c.leaf, c.leafFault = api.ParseCertificate(data)
	c.authorities, c.authoritiesFault = api.ParseAuthorities(data)
	v.session.parsed.Add(revision{obj.GetUID(), obj.GetResourceVersion()}, c)
	return c
}
