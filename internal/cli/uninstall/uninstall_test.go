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
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/test/stored"
)

func decode[T any](t *testing.T, document string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(document), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestOnlyOurStatusIsCleared(t *testing.T) {
	var exposures []towlinev1.Exposure
	for _, kind := range []towlinev1.SourceKind{"Service", "Gateway"} {
		exposures = append(exposures, towlinev1.Exposure{
			Spec:   towlinev1.ExposureSpec{Source: towlinev1.Source{Kind: kind, Name: "web", UID: "uid"}},
			Status: towlinev1.ExposureStatus{FQDN: "web.ts.net", Addresses: []string{"100.64.0.1"}},
		})
	}
	in := &inventory{exposures: exposures}
	for _, c := range []struct{ kind, name, before, after string }{
		{"Service", "web",
			"{loadBalancer: {ingress: [{hostname: web.ts.net}, {ip: 100.64.0.1}, {ip: 192.0.2.1}]}, conditions: [{type: TailscaleProxyReady}, " +
				"{type: Other}]}",
			"{loadBalancer: {ingress: [{ip: 192.0.2.1}]}, conditions: [{type: Other}]}"},
		{"Ingress", "web", "{loadBalancer: {ingress: [{hostname: web.ts.net}]}}", "{loadBalancer: {ingress: [{hostname: web.ts.net}]}}"},
		{"Gateway", "web", "{addresses: [{value: web.ts.net}], conditions: [{type: Programmed}]}", "{addresses: [], conditions: []}"},
		{"Gateway", "other", "{conditions: [{type: Programmed}]}", "{conditions: [{type: Programmed}]}"},
		{"HTTPRoute", "web", "{parents: [{controllerName: towline.dev/gateway}, {controllerName: example.com/other}]}",
			"{parents: [{controllerName: example.com/other}]}"},
	} {
		obj := &unstructured.Unstructured{Object: decode[entry](t, fmt.Sprintf(
			"{kind: %s, metadata: {name: %s}, status: %s}", c.kind, c.name, c.before))}
		changed := in.clearStatus(obj)
		if diff := cmp.Diff(decode[entry](t, c.after), obj.Object["status"]); diff != "" || changed != (c.before != c.after) {
			t.Errorf("%s: changed is %t, -want +got:\n%s", title(obj), changed, diff)
		}
	}
}

func operatorIn(t *testing.T, namespace, container string) *appsv1.Deployment {
	return new(decode[appsv1.Deployment](t, fmt.Sprintf(
		"{metadata: {name: operator, namespace: %s}, spec: {template: {spec: {containers: [{%s}]}}}}", namespace, container)))
}

func TestAnotherOperatorKeepsTheCRDs(t *testing.T) {
	const image = "env: [{name: PROXY_IMAGE, value: x}]"
	for want, other := range map[string]*appsv1.Deployment{
		"ts/operator is another operator":    operatorIn(t, "ts", image),
		"other/operator is another operator": operatorIn(t, "other", "args: [operator], "+image),
		"<nil>":                              operatorIn(t, "unrelated", "args: [operator]"),
	} {
		c := fake.NewClientBuilder().WithObjects(other, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: "towline-id"}}).
			WithIndex(other, "metadata.name", func(o client.Object) []string { return []string{o.GetName()} }).Build()
		if err := (&inventory{client: c, namespace: "ts"}).readInstall(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCredentialAfterHelmUninstall(t *testing.T) {
	const (
		server    = `{"name":"OPERATOR_LOGIN_SERVER","value":"own"}`
		headscale = server + `,{"name":"OPERATOR_CONTROL_PLANE","value":"headscale"}`
	)
	oauth := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "operator-oauth"}, Data: map[string][]byte{"client_id": []byte("stored")}}
	key := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "operator-headscale"}, Data: map[string][]byte{"api_key": []byte("key")}}
	for _, c := range []struct {
		settings string
		secrets  []corev1.Secret
		given    Access
		want     string
	}{
		{server, []corev1.Secret{oauth, key}, Access{}, "own stored/"},
		{headscale, []corev1.Secret{oauth, key}, Access{}, "own /key"},
		{headscale, []corev1.Secret{oauth}, Access{}, "no Secret"},
		{server, []corev1.Secret{oauth}, Access{LoginServer: "forwarded", ClientID: "given"}, "forwarded given/"},
		{"", []corev1.Secret{oauth}, Access{}, "which control plane"},
		{"", []corev1.Secret{oauth}, Access{LoginServer: "forwarded"}, "forwarded stored/"},
		{"", []corev1.Secret{oauth, key}, Access{LoginServer: "forwarded"}, "which of them"},
		{headscale, nil, Access{ClientID: "given"}, "pass --api-key-file"},
		{server, nil, Access{APIKey: "given"}, "pass --client-id"},
		{headscale, nil, Access{APIKey: "given"}, "own /given"},
	} {
		cluster := fake.NewClientBuilder()
		if c.settings != "" {
			cluster.WithObjects(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: noticeName},
				Data: map[string]string{"settings": "[" + c.settings + "]"}})
		}
		in := &inventory{client: cluster.Build(), namespace: "ts", secrets: c.secrets}
		if err := in.readSettings(t.Context()); err != nil {
			t.Fatal(err)
		}
		access, err := in.access(t.Context(), "", c.given)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %s/%s", access.Tailnet.Spec.LoginURL, access.Secret.Data["client_id"], access.Secret.Data["api_key"])
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("with %s: got %q, want %q", c.settings, got, c.want)
		}
	}
}

func TestSharedACMEAccountsStay(t *testing.T) {
	for name, want := range map[string]bool{upstream.ACMEAccounts: false, "ingress-0": true} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"tailscale.com/managed": "true"}}}
		if got := (&inventory{}).made(secret); got != want {
			t.Errorf("%s counts as ours: %t", name, got)
		}
	}
}

func TestAKeptCertificateIsRemoved(t *testing.T) {
	if !(&inventory{}).made(stored.Read[corev1.Secret](t, "3/certificate-kept")) {
		t.Error("it does not count as ours")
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
