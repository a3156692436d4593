package uninstall

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

func decode[T any](t *testing.T, document string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(document), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestOnlyOurStatusIsCleared(t *testing.T) {
	in := &inventory{}
	for _, kind := range []towlinev1.SourceKind{"Service", "Gateway"} {
		in.exposures = append(in.exposures, towlinev1.Exposure{
			Spec:   towlinev1.ExposureSpec{Source: towlinev1.Source{Kind: kind, Name: "web"}},
			Status: towlinev1.ExposureStatus{FQDN: "web.ts.net", Addresses: []string{"100.64.0.1"}},
		})
	}
	for _, c := range []struct{ kind, name, before, after string }{
		{"Service", "web", "{loadBalancer: {ingress: [{hostname: web.ts.net}, {ip: 100.64.0.1}, {ip: 192.0.2.1}]}, conditions: [{type: TailscaleProxyReady}, {type: Other}]}",
			"{loadBalancer: {ingress: [{ip: 192.0.2.1}]}, conditions: [{type: Other}]}"},
		{"Ingress", "web", "{loadBalancer: {ingress: [{hostname: web.ts.net}]}}", "{loadBalancer: {ingress: [{hostname: web.ts.net}]}}"},
		{"Gateway", "web", "{addresses: [{value: web.ts.net}], conditions: [{type: Programmed}]}", "{addresses: [], conditions: []}"},
		{"Gateway", "other", "{conditions: [{type: Programmed}]}", "{conditions: [{type: Programmed}]}"},
		{"HTTPRoute", "web", "{parents: [{controllerName: towline.dev/gateway}, {controllerName: example.com/other}]}", "{parents: [{controllerName: example.com/other}]}"},
	} {
		obj := &unstructured.Unstructured{Object: decode[entry](t, fmt.Sprintf("{kind: %s, metadata: {name: %s}, status: %s}", c.kind, c.name, c.before))}
		changed := in.clearStatus(obj)
		if diff := cmp.Diff(decode[entry](t, c.after), obj.Object["status"]); diff != "" || changed != (c.before != c.after) {
			t.Errorf("%s: changed is %t, -want +got:\n%s", title(obj), changed, diff)
		}
	}
}

func operatorIn(t *testing.T, namespace, container, volumes string) *appsv1.Deployment {
	return new(decode[appsv1.Deployment](t, fmt.Sprintf(
		"{metadata: {name: operator, namespace: %s}, spec: {template: {spec: {containers: [{%s}], volumes: [%s]}}}}", namespace, container, volumes)))
}

func TestAnotherOperatorKeepsTheCRDs(t *testing.T) {
	const image = "env: [{name: PROXY_IMAGE, value: x}]"
	for want, other := range map[string]*appsv1.Deployment{
		"ts/operator is another operator":    operatorIn(t, "ts", image, ""),
		"other/operator is another operator": operatorIn(t, "other", "args: [operator], "+image, ""),
		"<nil>":                              operatorIn(t, "unrelated", "args: [operator]", ""),
	} {
		c := fake.NewClientBuilder().WithObjects(other, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: "towline-id"}}).
			WithIndex(other, "metadata.name", func(o client.Object) []string { return []string{o.GetName()} }).Build()
		if err := (&inventory{client: c, namespace: "ts"}).readInstall(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhichCredentialGoesWhere(t *testing.T) {
	const (
		server   = "{name: OPERATOR_LOGIN_SERVER, value: own}"
		mounted  = "{name: oauth, secret: {secretName: mine}}"
		identity = "{name: identity-token, projected: {sources: [{serviceAccountToken: {audience: tailnet}}]}}"
	)
	for _, c := range []struct {
		env, volume string
		given       Access
		want        string
	}{
		{server, mounted, Access{}, "own stored/"},
		{server, mounted, Access{LoginServer: "forwarded", ClientID: "given"}, "forwarded given/"},
		{server + ", {name: CLIENT_ID, value: federated}", identity, Access{}, "own federated/tailnet"},
		{server, "{name: oauth, csi: {driver: vault}}", Access{}, "no Secret"},
		{"{name: OPERATOR_LOGIN_SERVER, valueFrom: {}}", mounted, Access{}, "which control plane"},
	} {
		in := &inventory{operator: operatorIn(t, "ts", "env: ["+c.env+"]", c.volume), secrets: []corev1.Secret{
			{ObjectMeta: metav1.ObjectMeta{Name: "mine"}, Data: map[string][]byte{"client_id": []byte("stored")}},
		}}
		if err := in.readSettings(t.Context()); err != nil {
			t.Fatal(err)
		}
		resource, secret, err := in.ownTailnet(c.given)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %s/%s", resource.Spec.LoginURL, secret.Data["client_id"], secret.Data["audience"])
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("with %s and %s: got %q, want %q", c.env, c.volume, got, c.want)
		}
	}
}

func TestOnlyReleasesOfOurChartAreForgotten(t *testing.T) {
	record := func(release, chart string) corev1.Secret {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fmt.Fprintf(w, `{"chart":{"metadata":{"name":%q}}}`, chart)
		w.Close()
		return corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"name": release}}, Type: "helm.sh/release.v1",
			Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, packed.Bytes())},
		}
	}
	got := releasesOfChart([]corev1.Secret{record("net", "towline"), record("towline", "platform"), {Type: "helm.sh/release.v1"}})
	if !got.Equal(sets.New("net")) {
		t.Errorf("got %v", got)
	}
}
