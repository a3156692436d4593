package gateway

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/internal/contract/names"
	api "github.com/towline-k8s/towline/internal/translate/gateway"
	"github.com/towline-k8s/towline/lab/apiserver"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/must"
)

// serverWith starts an API server with CRDs from a release's experimental channel.
func serverWith(t *testing.T, release programs.Program, kinds []api.Kind) *apiserver.Server {
	ctrl.SetLogger(logr.Discard())
	source, err := release.Path(t.Context())
	must.Succeed(t, err)
	options := apiserver.Options{Scheme: runtime.NewScheme()}
	must.Succeed(t, apiextensionsv1.AddToScheme(options.Scheme))
	for _, kind := range kinds {
		file := gatewayv1.GroupName + "_" + api.Definitions[kind].Plural + ".yaml"
		options.CRDs = append(options.CRDs, filepath.Join(source, "config/crd/experimental", file))
	}
	return apiserver.New(t, options)
}

func TestRoutesAreReadAndReportedInTheVersionThatIsServed(t *testing.T) {
	kinds := []api.Kind{api.KindTLSRoute, api.KindTCPRoute, api.KindUDPRoute}
	server := serverWith(t, gatewayapi.Source, kinds)
	for _, kind := range kinds {
		checkRoute(t, server, kind, "v1")
		// Releases before 1.5 or 1.6 do not have v1, which is the first in the list.
		crd := &apiextensionsv1.CustomResourceDefinition{}
		crd.Name = api.Definitions[kind].Plural + "." + gatewayv1.GroupName
		patch := `[{"op": "replace", "path": "/spec/versions/0/served", "value": false}]`
		must.Succeed(t, server.Client.Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType, []byte(patch))))
		checkRoute(t, server, kind, api.Definitions[kind].Versions[1])
	}
}

func TestThePreviousReleaseIsSupported(t *testing.T) {
	server := serverWith(t, gatewayapi.Previous, api.Kinds)
	for kind, version := range map[api.Kind]string{api.KindTLSRoute: "v1", api.KindTCPRoute: "v1alpha2", api.KindUDPRoute: "v1alpha2"} {
		checkRoute(t, server, kind, version)
	}
	found, _, err := discover(t.Context(), server.Client)
	must.Succeed(t, err)
	status := api.ClassStatus(&gatewayv1.GatewayClass{}, found.releases())
	if len(found) != len(api.Kinds) || !meta.IsStatusConditionTrue(status.Conditions, "SupportedVersion") {
		t.Errorf("with %s, the class has %+v", found, status.Conditions)
	}
}

// checkRoute creates a route, finds it in a list, and writes its status.
func checkRoute(t *testing.T, server *apiserver.Server, kind api.Kind, version string) {
	ctx := t.Context()
	found, _, err := discover(ctx, server.Client)
	must.Succeed(t, err)
	if got := found[kind].version; got != version {
		t.Fatalf("%s is read in %q, want %s", kind, got, version)
	}
	scheme, mapper := found.scheme()
	s := &session{}
	s.client, err = client.New(server.Config, client.Options{Scheme: scheme, Mapper: mapper})
	must.Succeed(t, err)
	obj := newObject(kind)
	must.Succeed(t, yaml.Unmarshal(fmt.Appendf(nil, `{metadata: {namespace: default, name: %s}, spec: {
  parentRefs: [{name: gw}], hostnames: [a.example.com], rules: [{backendRefs: [{name: web, port: 7}]}]}}`, version), obj))
	must.Succeed(t, s.client.Create(ctx, obj))

	created, _ := api.AsRoute(obj)
	gateway, _ := api.Parent(created.Parents[0], obj.GetNamespace())
	must.Succeed(t, s.writeEntries(ctx, obj, []api.Ref{gateway}, []entry{{
		ParentRef: created.Parents[0], ControllerName: names.GatewayController,
		Conditions: []metav1.Condition{{Type: "Accepted", Status: metav1.ConditionTrue, Reason: "Accepted"}},
	}}))

	list := newList(kind)
	must.Succeed(t, s.client.List(ctx, list, client.MatchingFields{"metadata.name": version}))
	items, err := meta.ExtractList(list)
	if err != nil || len(items) != 1 {
		t.Fatalf("%s in %s: the list has %d items (%v)", kind, version, len(items), err)
	}
	route, _ := api.AsRoute(items[0].(client.Object))
	if route.Kind != kind || len(route.Backends()) != 1 || len(route.Status.Parents) != 1 {
		t.Errorf("%s in %s is read as %+v", kind, version, items[0])
	}
}
