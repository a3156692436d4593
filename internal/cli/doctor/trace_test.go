package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/test/must"
)

const (
	operator = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator, namespace: tailscale}, spec: {template: {spec: {containers: [
	{name: operator, args: [operator], env: [{name: PROXY_IMAGE, value: towline}]}]}}}}`
	proxyPod = `{apiVersion: v1, kind: Pod, metadata: {name: ts-web-0, namespace: tailscale, uid: pod},
	status: {containerStatuses: [{name: proxy, state: {running: {}}}]}}`
	appService = `{apiVersion: v1, kind: Service, metadata: {name: app, namespace: shop},
	spec: {clusterIP: 10.96.0.5, selector: {app: app}, ports: [{port: 80, targetPort: 8081}]}}`
	appPod = `{apiVersion: v1, kind: Pod, metadata: {name: app-1, namespace: shop, labels: {app: app}},
	spec: {containers: [{name: app, ports: [{containerPort: 8080}]}]},
	status: {phase: Running, podIPs: [{ip: 10.244.0.7}], conditions: [{type: Ready, status: "True"}]}}`
	denyAll = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: shop}, spec: {policyTypes: [Ingress]}}`

	toApp    = `targets: [{weight: 1, backend: {service: app, port: 80, addresses: ["10.96.0.5:80"], endpoints: ["10.244.0.7:8081"]}}]`
	openRule = `{name: HTTPRoute shop/web, match: {path: /}, ` + toApp + `}`
	// adminRule comes first where there are two.
	adminRule = `{name: HTTPRoute shop/admin, match: {path: /admin}, access: {users: [alice@example.com]}, ` + toApp + `}`
)

// exposure is that of an object called web, which a proxy of its own serves.
func exposure(kind, job string) string {
	return fmt.Sprintf(`{apiVersion: towline.dev/v1alpha1, kind: Exposure, metadata: {name: web, namespace: tailscale, uid: exposure},
	spec: {source: {kind: %s, namespace: shop, name: web}, fleet: ts-web, device: {hostnames: [web]}, %s},
	status: {fqdn: web.example.ts.net, addresses: [100.64.0.3], replicas: 1, serving: 1}}`, kind, job)
}

func site(rules ...string) string {
	return exposure("Gateway", "http: {site: {listeners: [{protocol: HTTP, port: 80, rules: ["+strings.Join(rules, ", ")+"]}]}}")
}

// stage is a cluster whose one proxy answers as it is told to.
type stage struct {
	objects []string
	// outcomes are by address. Any other connects.
	outcomes map[string]wire.Outcome
	callers  []wire.Decision
	// forbidden is what the user may not list, or pods/proxy.
	forbidden string
	// app, if set, puts this machine on the tailnet, and answers it.
	app        http.HandlerFunc
	uplinkLost bool
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (s stage) open(t *testing.T, namespace string) *Doctor {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, tsv1.AddToScheme, towlinev1.AddToScheme, gatewayv1.Install)
	must.Succeed(t, kinds.AddToScheme(scheme))
	report := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "ts-web-0-report", Namespace: "tailscale"}}
	device := wire.Device{Running: true, FQDN: "web.example.ts.net", UplinkLost: s.uplinkLost}
	must.Succeed(t, wire.Report{PodUID: "pod", Device: device}.WriteTo(report))
	objects := []runtime.Object{report}
	for _, text := range append([]string{operator, proxyPod, appService, appPod}, s.objects...) {
		plain, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
		must.Succeed(t, err)
		obj, _, err := serializer.NewCodecFactory(scheme).UniversalDeserializer().Decode(plain, nil, nil)
		must.Succeed(t, err)
		objects = append(objects, obj)
	}
	c := fake.NewClientBuilder().WithScheme(scheme).WithRuntimeObjects(objects...).WithInterceptorFuncs(interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if s.forbidden != "" && strings.HasSuffix(fmt.Sprintf("%T", list), s.forbidden+"List") {
				return apierrors.NewForbidden(schema.GroupResource{}, "", nil)
			}
			return c.List(ctx, list, opts...)
		},
	}).Build()
	pods, err := corev1client.NewForConfigAndClient(&rest.Config{QPS: -1}, &http.Client{Transport: roundTripper(s.proxy)})
	must.Succeed(t, err)
	d, err := New(t.Context(), Cluster{Client: c, Pods: pods}, status.Scope{Namespace: namespace, OperatorNamespace: "tailscale"})
	must.Succeed(t, err)
	if d.machine = (machine{}); s.app != nil {
		server := httptest.NewServer(s.app)
		t.Cleanup(server.Close)
		d.machine = machine{
			addresses: []netip.Addr{netip.MustParseAddr("100.64.0.9")},
			lookUp:    func(context.Context, string) ([]string, error) { return []string{"100.64.0.3"}, nil },
			dial: func(context.Context, string, string) (net.Conn, error) {
				return net.Dial("tcp", server.Listener.Addr().String())
			},
		}
	}
	return d
}

func (s stage) proxy(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	var err error
	switch {
	case s.forbidden == "pods/proxy":
		w.WriteHeader(http.StatusForbidden)
	case strings.HasSuffix(r.URL.Path, "/pod/ts-web-0/web/exposure/dial"):
		var all []wire.Attempt
		for _, address := range []string{"10.96.0.5:80", "10.244.0.7:8081"} {
			all = append(all, wire.Attempt{Address: netip.MustParseAddrPort(address), Outcome: cmp.Or(s.outcomes[address], wire.Connected)})
		}
		err = json.NewEncoder(w).Encode(all)
	case strings.HasSuffix(r.URL.Path, "/decide"):
		revision := wire.Revision(&towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{UID: "exposure"}})
		err = json.NewEncoder(w).Encode(wire.Decisions{Revision: revision, Callers: s.callers})
	default:
		err = json.NewEncoder(w).Encode(wire.Peers{Known: 1, Direct: 1})
	}
	return w.Result(), err
}

// examine runs doctor for an object or a URL, and perhaps a caller after it.
func (s stage) examine(t *testing.T, line string, report *Report) {
	typed, from, _ := strings.Cut(line, " --from ")
	d := s.open(t, "shop")
	if typed == "" {
		d.Everything(t.Context(), report)
	} else {
		target, err := ParseTarget([]string{typed})
		must.Succeed(t, err)
		source, err := d.Find(target)
		must.Succeed(t, err)
		d.Object(t.Context(), source, Question{URL: target.URL, From: from}, report)
	}
	report.Conclude()
}

func both(outcome wire.Outcome) map[string]wire.Outcome {
	return map[string]wire.Outcome{"10.96.0.5:80": outcome, "10.244.0.7:8081": outcome}
}

func caller(device string, arrives, denied bool, grounds ...string) wire.Decision {
	return wire.Decision{Device: device + ".example.ts.net", Login: "alice@example.com", Arrives: arrives,
		Ruling: wire.Ruling{Rule: &wire.RulePosition{}, Denied: denied, Grounds: grounds}}
}

func TestTheFailingHopIsMarked(t *testing.T) {
	open, guarded := []string{site(openRule)}, []string{site(adminRule, openRule)}
	badGateway := func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Service app refused", http.StatusBadGateway)
	}
	const url, ask = "http://web.example.ts.net/admin", "http://web.example.ts.net/admin --from alice@example.com"
	diagnoses{
		"sound": {stage{objects: open}, "gateway/web", false,
			`unchecked +caller +not tried: it needs a machine.*\n +ok +name .*\n +ok +proxy +Pod ts-web-0\n +ok +route +HTTPRoute shop/web: HTTP 80 /\n` +
				` +ok +service +Service shop/app, port 80\n +ok +pods +Pod app-1 \(10.244.0.7:8081\) accepts a connection from ts-web-0\n\nNo fault found`},
		"a wrong targetPort": {stage{objects: open, outcomes: both(wire.Refused)}, "gateway/web", true,
			`BROKEN +pods +Pod app-1 .* refuses.*\n +fix: the targetPort of Service app is 8081, but its Pods declare 8080`},
		"the same among everything": {stage{objects: open, outcomes: both(wire.Refused)}, "", true,
			`^Gateway shop/web\n +ok +route .*\n +ok +service .*\n +BROKEN +pods`},
		"a NetworkPolicy": {stage{objects: append(open, denyAll), outcomes: both(wire.TimedOut)}, "gateway/web", true,
			`does not answer ts-web-0\n +fix: NetworkPolicy shop/deny selects the app: admit Pods of namespace tailscale to its port 8081`},
		"a dead cluster IP": {stage{objects: open, outcomes: map[string]wire.Outcome{"10.96.0.5:80": wire.TimedOut}}, "gateway/web", false,
			`warning +service .*cluster IP does not answer.*\n.*kube-proxy.*\n +ok +pods`},
		"a closed port of an egress target": {
			stage{objects: []string{exposure("Service", "egress: {ip: 100.64.0.8, ports: [{protocol: TCP, port: 5432}]}")},
				outcomes: both(wire.Refused)},
			"svc/web", true, `BROKEN +target +100.64.0.8, port 5432, refuses`},
		"a rule that admits nobody": {stage{objects: []string{site(`{access: {}, ` + toApp + `}`)}}, "gateway/web", true,
			`BROKEN +access +the access rule admits nobody`},
		"a lost uplink": {stage{objects: open, uplinkLost: true}, "gateway/web", true, `BROKEN +device .*UplinkLost`},
		"no right to ask proxies": {stage{objects: open, outcomes: both(wire.Refused), forbidden: "pods/proxy"}, "gateway/web", false,
			`unchecked +pods +not tried: it needs the right to get pods/proxy in namespace tailscale\n\nNo fault found\. Not checked: .*pods`},
		"the same in one line": {stage{objects: open, forbidden: "pods/proxy"}, "", false, `^Gateway shop/web: pods: not tried: it needs`},
		"no right to see Pods": {stage{objects: open, forbidden: "Pod"}, "gateway/web", false,
			`unchecked +pods +not tried: it needs the right to list exposures, pods`},

		"a caller who may": {stage{objects: guarded, callers: []wire.Decision{caller("laptop", true, false, "the access rule lists alice")}},
			ask, false,
			`ok +policy(.*\n)+ +ok +route +HTTPRoute shop/admin.*\n +ok +access(.*\n)+Yes: alice@example.com may reach GET ` + url + `: .*lists alice\.\nNot known: `},
		"one whom a rule refuses": {stage{objects: guarded, callers: []wire.Decision{caller("laptop", true, true, "it admits only bob")}},
			ask, true,
			`DENIED +access(.*\n)+No: .*laptop is refused: it admits only bob`},
		"one whom the policy refuses": {stage{objects: guarded, callers: []wire.Decision{caller("laptop", false, false)}}, ask, true,
			`DENIED +policy(.*\n)+No: .*does not let laptop reach TCP port 80`},
		"one of two devices": {stage{objects: guarded, callers: []wire.Decision{caller("phone", false, false), caller("laptop", true, false)}},
			ask, false, `warning +policy .*phone(.*\n)+Partly: .*only from laptop`},
		"a port that is closed": {stage{callers: []wire.Decision{{Device: "laptop", Arrives: true}},
			objects: []string{exposure("Service", `forward: {ports: [{protocol: TCP, port: 80, addresses: ["10.96.0.5:80"]}]}`)}},
			"tcp://web:81 --from laptop", true, `^No: .*TCP port 81 is closed`},
		"an unknown caller": {stage{objects: guarded}, ask, true, `DENIED +caller(.*\n)+No: .*knows no device`},
		"a question without the right": {stage{objects: guarded, forbidden: "pods/proxy"}, ask, true,
			`^Whether alice@example.com may reach .* is not known: it needs the right`},
		"a URL without a route": {stage{objects: guarded, callers: []wire.Decision{{Ruling: wire.Ruling{Refusal: "404, no route"}}}}, url, true,
			`BROKEN +route +the proxy answers with 404.*\n.*there are: HTTP 80 /admin, HTTP 80 /`},

		"from this machine": {stage{objects: open, callers: []wire.Decision{caller("laptop", true, false)}, app: func(http.ResponseWriter, *http.Request) {}},
			url, false, `ok +caller +this machine connects to 100.64.0.3:80; GET gets 200 OK`},
		"a cause further on": {stage{objects: open, callers: []wire.Decision{caller("laptop", true, false)}, app: badGateway, outcomes: both(wire.Refused)},
			url, true, `warning +caller .*502(.*\n)+Not working: Gateway shop/web \(pods\)`},
		"a failure that a user with few rights sees": {stage{objects: open, app: badGateway, forbidden: "pods/proxy"}, url, true,
			`BROKEN +caller .*502 Bad Gateway \("Service app refused"\)`},
		"from another tailnet": {stage{objects: open, app: func(http.ResponseWriter, *http.Request) { t.Error("a stranger was called") }},
			"gateway/web", false, `unchecked +caller +not tried: the proxy does not know this machine`},
	}.check(t)
}

// diagnoses are what doctor must say, by the name of the case.
type diagnoses map[string]struct {
	stage
	line  string
	fails bool
	want  string
}

func (all diagnoses) check(t *testing.T) {
	for name, c := range all {
		t.Run(name, func(t *testing.T) {
			report := &Report{}
			c.examine(t, c.line, report)
			got := report.Transcript()
			if report.Failed() != c.fails || !regexp.MustCompile("(?m)"+c.want).MatchString(got) || strings.Contains(got, "All is well") {
				t.Errorf("want failure=%t and %q, got %t:\n%s", c.fails, c.want, report.Failed(), got)
			}
		})
	}
}
