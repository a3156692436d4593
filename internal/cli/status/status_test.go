package status

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/terminal"
)

const (
	deployed = `apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, spec: {template: {spec: {containers: [{name: operator, env: [{name: OPERATOR_WATCH_NAMESPACES, value: shop}]}]}}}`
	service  = `apiVersion: v1, kind: Service, spec: {clusterIP: 10.0.0.9, ports: [{port: 80}]}, metadata: {namespace: shop, name: db, annotations: {tailscale.com/expose: "true"}}`
	exposure = `apiVersion: towline.dev/v1alpha1, kind: Exposure, spec: {source: {kind: Service, namespace: shop, name: db}, device: {hostnames: [shop-db]}}, `
	site     = `apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: shop, name: web, uid: u}, spec: {ingressClassName: tailscale}, status: {loadBalancer: {ingress: [{hostname: web}]}}`
	warning  = `apiVersion: v1, kind: Event, involvedObject: {uid: u}, type: Warning, reason: NoReadyBackend, lastTimestamp: "2026-01-01T00:00:01Z"`
	class    = `apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: towline.dev/gateway}`
	gateway  = `apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: g}, spec: {gatewayClassName: ours}, status: {conditions: [{type: Accepted, status: "False", reason: ListenersNotValid}]}`
)

func testScheme(t *testing.T) *runtime.Scheme {
	t.Helper()
	scheme, kinds := runtime.NewScheme(),
		runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, tsv1.AddToScheme, towlinev1.AddToScheme, gatewayv1.Install)
	if err := kinds.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	return scheme
}

func decode(t *testing.T, fields string) client.Object {
	t.Helper()
	obj, _, err := serializer.NewCodecFactory(testScheme(t)).UniversalDeserializer().Decode([]byte("---\n{"+fields+"}"), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return obj.(client.Object)
}

func snapshotOf(t *testing.T, objects ...string) *Snapshot {
	t.Helper()
	s := newSnapshot(Scope{OperatorNamespace: "tailscale"})
	for _, fields := range objects {
		obj := decode(t, fields)
		s.add(Kind(obj.GetObjectKind().GroupVersionKind().Kind), obj)
	}
	s.readSettings(t.Context(), fake.NewClientBuilder().WithObjects(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "tailscale", Name: "settings"},
		Data:       map[string]string{"OPERATOR_DEFAULT_LOAD_BALANCER": "true"},
	}).Build())
	return s
}

func TestStates(t *testing.T) {
	const serving = exposure + "status: {serving: 1, replicas: 1}"
	troubled := func(problem string) string {
		return strings.Replace(site, "uid: u", "uid: u, annotations: {towline.dev/problem: '"+problem+"'}", 1)
	}
	for name, c := range map[string]struct {
		objects []string
		hidden  Kind
		want    string
	}{
		"serving":              {[]string{deployed, service, serving}, "", "Serving"},
		"not acted on":         {[]string{deployed, service}, "", "Waiting Pending"},
		"a replica is missing": {[]string{deployed, service, exposure + "status: {serving: 1, replicas: 2}"}, "", "Degraded ReplicasMissing"},
		"broken":               {[]string{deployed, service, exposure + "status: {serving: 1, problem: {reason: Gone}}"}, "", "Failing Gone"},
		"a bad edit": {[]string{deployed, strings.Replace(service, `"true"`, `"true", tailscale.com/tags: bad`, 1), serving},
			"", "Degraded INVALIDSERVICE"},
		"a rename that waits": {[]string{deployed, strings.Replace(service, `"true"`, `"true", tailscale.com/hostname: new`, 1), serving},
			"", "Degraded Pending"},
		"a stuck deletion": {[]string{deployed, exposure +
			`metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, status: {problem: {reason: Denied}}`}, "", "Deleting Denied"},
		"an unwatched place": {[]string{deployed, strings.Replace(service, "shop", "far", 1)}, "", "Failing NamespaceNotWatched"},
		"a standing problem": {[]string{troubled(`{"reason":"NoReadyBackend"}`)}, KindExposure, "Failing NoReadyBackend"},
		"an ended problem beside a standing warning": {[]string{troubled(`{"reason":"HostIgnored","severity":"Notice"}`), warning},
			KindExposure, "Degraded HostIgnored"},
		"an ended problem":      {[]string{site, warning}, KindExposure, "Serving"},
		"a refused Gateway":     {[]string{deployed, class, gateway}, "", "Failing ListenersNotValid"},
		"another's Gateway":     {[]string{deployed, gateway}, "", ""},
		"nothing asks anything": {[]string{deployed, strings.Replace(service, `tailscale.com/expose: "true"`, "", 1)}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := snapshotOf(t, c.objects...)
			s.Hidden[c.hidden] = true
			var got []string
			for _, row := range s.Rows() {
				if got = append(got, string(row.State)); row.Problem != nil {
					got = append(got, string(row.Problem.Reason))
				}
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestOutputCannotSteerTheTerminal(t *testing.T) {
	row := Row{Kind: towlinev1.SourceService, Name: "db", Role: RoleIngress, State: Failing,
		Problem: &towlinev1.Problem{Reason: "Bad", Message: "\x1b[2J\n\u009b\u202e\U000e0001é"}}
	var table, text strings.Builder
	if new(Table).Print(terminal.New(&table), []Row{row}, time.Now()); !strings.HasSuffix(table.String(), `Bad: \x1b[2J\n\u009b\u202e\U000e0001é`+"\n") {
		t.Errorf("the table is %q", &table)
	}
	const want = `{"kind":"Service","name":"db","role":"ingress","state":"Failing","problem":{"reason":"Bad","message":"\u001b[2J\n\u009b\u202e\udb40\udc01é"}}` + "\n"
	var back Row
	if err := terminal.WriteJSONLine(&text, row); err != nil || text.String() != want ||
		json.Unmarshal([]byte(want), &back) != nil || !reflect.DeepEqual(back, row) {
		t.Errorf("the JSON is %s (%v), want %s", &text, err, want)
	}
}
