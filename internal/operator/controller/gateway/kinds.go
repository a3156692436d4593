package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/consts"

	api "github.com/towline-k8s/towline/internal/translate/gateway"
)

// installation has the kinds that the cluster serves in a version that Towline can read.
type installation map[api.Kind]installed

type installed struct {
	version string
	release api.Release
	uid     types.UID
}

// discover reads the CRDs themselves, which are ahead of the API server's
// discovery. One in deletion counts, as its objects' finalizers must be released.
func discover(ctx context.Context, live client.Reader) (found installation, hasGatewayCRD bool, err error) {
	found = installation{}
	for _, kind := range api.Kinds {
		crd, definition := &apiextensionsv1.CustomResourceDefinition{}, api.Definitions[kind]
		if err := live.Get(ctx, client.ObjectKey{Name: definition.Plural + "." + gatewayv1.GroupName}, crd); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, false, fmt.Errorf("reading the CRD of %s: %w", kind, err)
		}
		hasGatewayCRD = hasGatewayCRD || kind == api.KindGateway
		best := slices.IndexFunc(definition.Versions, func(name string) bool { return apihelpers.HasServedCRDVersion(crd, name) })
		if best < 0 {
			log.FromContext(ctx).Error(nil,
				"a kind is ignored: install a CRD that serves one of these versions", "kind", kind, "versions", definition.Versions)
		} else if apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
			release := api.Release{
				Version: crd.Annotations[consts.BundleVersionAnnotation], Experimental: crd.Annotations[consts.ChannelAnnotation] == "experimental",
			}
			found[kind] = installed{version: definition.Versions[best], release: release, uid: crd.UID}
		}
	}
	return found, hasGatewayCRD, nil
}

func (i installation) serves(kind api.Kind) bool {
	_, ok := i[kind]
	return ok
}

// among keeps those of the kinds that are installed.
func (i installation) among(kinds ...api.Kind) []api.Kind {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind api.Kind) bool { return !i.serves(kind) })
}

func (i installation) releases() map[api.Kind]api.Release {
	releases := map[api.Kind]api.Release{}
	for kind, crd := range i {
		releases[kind] = crd.release
	}
	return releases
}

// String lists the kinds with their versions.
func (i installation) String() string {
	var kinds []string
	for _, kind := range i.among(api.Kinds...) {
		kinds = append(kinds, string(kind)+"."+i[kind].version)
	}
	return strings.Join(kinds, " ")
}

// scheme registers each kind's Go type under the version that the cluster serves, which may be older than v1.
func (i installation) scheme() (*runtime.Scheme, meta.RESTMapper) {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind(string(api.KindNamespace)), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind(string(api.KindConfigMap)), meta.RESTScopeNamespace)
	for kind, crd := range i {
		definition, version := api.Definitions[kind], schema.GroupVersion{Group: gatewayv1.GroupName, Version: crd.version}
		scheme.AddKnownTypes(version, newObject(kind), newList(kind))
		metav1.AddToGroupVersion(scheme, version)
		scope := meta.RESTScopeNamespace
		if kind == api.KindClass {
			scope = meta.RESTScopeRoot
		}
		// A cache that is confined to some namespaces looks up the scope of the list too.
		for _, name := range []api.Kind{kind + "List", kind} {
			mapper.AddSpecific(version.WithKind(string(name)), version.WithResource(definition.Plural),
				version.WithResource(strings.ToLower(string(kind))), scope)
		}
	}
	return scheme, mapper
}

func newObject(kind api.Kind) client.Object {
	return api.Definitions[kind].Object.DeepCopyObject().(client.Object)
}

func newList(kind api.Kind) client.ObjectList {
	return api.Definitions[kind].List.DeepCopyObject().(client.ObjectList)
}
