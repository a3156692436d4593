package operator

import (
	"os"
	"runtime/debug"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/fleet/nodeport"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/podservices"
)

// cacheOptions confines the kinds that fleets are made of to the operator's
// namespace and users' kinds to the watched ones, and drops what is large and never read.
func cacheOptions(namespace string, watched []string) cache.Options {
	byObject := map[client.Object]cache.ByObject{}
	for _, obj := range []client.Object{
		&towlinev1.Exposure{}, &appsv1.StatefulSet{}, &appsv1.Deployment{}, &corev1.Pod{}, &corev1.Secret{}, &corev1.ConfigMap{},
		&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}, &policyv1.PodDisruptionBudget{},
	} {
		byObject[obj] = cache.ByObject{Namespaces: map[string]cache.Config{namespace: {}}}
	}
	// Policies hold everywhere: ceasing to watch a namespace lifts no restriction.
	byObject[&tsv1.ProxyGroupPolicy{}] = cache.ByObject{Namespaces: map[string]cache.Config{cache.AllNamespaces: {}}}
	return cache.Options{ByObject: byObject, DefaultNamespaces: cacheNamespaces(watched), DefaultTransform: trim}
}

// gcPercent is half of Go's default. The heap is mostly the cache, which at
// thousands of exposures would otherwise take twice its size.
const gcPercent = 50

// limitGarbage sets gcPercent, unless the user has chosen one.
func limitGarbage() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

func trim(in any) (any, error) {
	// Only the managed fields tell that an object was restored, or that another program applies an egress Service.
	svc, _ := in.(*corev1.Service)
	applied := svc != nil && svc.Spec.Type == corev1.ServiceTypeExternalName && kube.Applier(svc) != ""
	if obj, ok := in.(metav1.Object); ok && !kube.Restored(obj) && !applied {
		obj.SetManagedFields(nil)
	}
	switch obj := in.(type) {
	case *corev1.Secret:
		if obj.Type == "helm.sh/release.v1" {
			obj.Data = nil
		}
	case *corev1.Node:
		return nodeport.TrimNode(obj), nil
	case *metav1.PartialObjectMetadata:
		// kubectl apply keeps a Secret's whole content in an annotation.
		// Labels stay: a Gateway's listeners select namespaces by them.
		obj.Annotations = nil
	}
	return in, nil
}

// trimUserSecret also drops labels, of which every issued certificate has several.
func trimUserSecret(in any) (any, error) {
	if obj, ok := in.(metav1.Object); ok {
		obj.SetLabels(nil)
	}
	return trim(in)
}

// trimUserSet keeps little of a StatefulSet, whose Pod template can be large.
func trimUserSet(in any) (any, error) {
	if set, ok := in.(*appsv1.StatefulSet); ok {
		return podservices.Trim(set), nil
	}
	return in, nil
}

// userCache is for the watched namespaces' objects of a kind that the manager's cache has only in the operator's.
// With trimUserSecret, a renewed certificate is noticed without holding anyone's Secrets.
func userCache(mgr ctrl.Manager, watched []string, transform toolscache.TransformFunc) (cache.Cache, error) {
	c, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: cacheNamespaces(watched), DefaultTransform: transform,
	})
	if err != nil {
		return nil, err
	}
	return c, mgr.Add(c)
}
