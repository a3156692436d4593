package chart

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/test/must"
)

func TestImages(t *testing.T) {
	var chart struct{ AppVersion string }
	must.Succeed(t, yaml.Unmarshal([]byte(readFile(t, chartDir+"/Chart.yaml")), &chart))
	version, digest := ":"+chart.AppVersion, "sha256:"+strings.Repeat("ab", 32)
	standard := "towline" + version

	tests := []struct{ name, operator, proxy, wantOperator, wantProxy string }{
		{"defaults", "", "", standard, standard},
		{"proxies follow the operator", "repository: a/towline, tag: v2", "", "a/towline:v2", "a/towline:v2"},
		{"numeric tag", "tag: 20250101", "", "towline:20250101", "towline:20250101"},
		{"digest beats tag", "tag: v2, digest: '" + digest + "'", "", "towline@" + digest, "towline@" + digest},
		{"repo beats repository", "repo: a/towline, repository: b/towline", "repo: c/towline", "a/towline" + version, "c/towline" + version},
		{"proxies pinned by tag", "repository: a/towline, tag: v2", "tag: v1", "a/towline:v2", "a/towline:v1"},
		{"upstream's, with their tags", "repository: tailscale/k8s-operator, tag: v1.102.5",
			"repository: tailscale/tailscale, tag: stable", standard, standard},
		{"upstream's, mirrored", "repo: 'example.com:5000/k8s-operator', tag: v1.102.5", "repo: k8s-proxy", standard, standard},
		{"ours beside an old repo", "repo: tailscale/k8s-operator, repository: a/towline, tag: v2",
			"repo: a/k8s-nameserver", "a/towline:v2", "a/towline:v2"},
		{"only the last part counts", "repository: tailscale/towline", "repository: a/my-tailscale",
			"tailscale/towline" + version, "a/my-tailscale" + version},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			pod := operatorPod(t, "operatorConfig: {image: {"+test.operator+"}}\nproxyConfig: {image: {"+test.proxy+"}}")
			if operator, proxy := pod.Containers[0].Image, variable(pod, "PROXY_IMAGE"); operator != test.wantOperator || proxy != test.wantProxy {
				t.Errorf("images = %s and %s, want %s and %s", operator, proxy, test.wantOperator, test.wantProxy)
			}
		})
	}
}

func TestValuesInEveryForm(t *testing.T) {
	tests := []struct{ values, variable, want string }{
		{"logUpload:", "OPERATOR_LOG_UPLOAD", ""},
		{"logUpload: false", "OPERATOR_LOG_UPLOAD", "false"},
		{"operatorConfig: {sharedACMEAccountKey: true}", "OPERATOR_SHARED_ACME_ACCOUNT_KEY", "true"},
		{"logUpload: true", "OPERATOR_LOG_UPLOAD", "true"},
		{`logUpload: "true"`, "OPERATOR_LOG_UPLOAD", "true"},
		{`logUpload: "false"`, "OPERATOR_LOG_UPLOAD", "false"},
		{`readTLSSecrets: "false"`, "OPERATOR_READ_TLS_SECRETS", "false"},
		{"apiServerProxyConfig: {mode: true}", "APISERVER_PROXY", "true"},
		{"apiServerProxyConfig: {mode: noauth}", "APISERVER_PROXY", "noauth"},
		{"apiServerProxyConfig:", "APISERVER_PROXY", ""},
		{"oauth:", "CLIENT_ID_FILE", "/oauth/client_id"},
		{"operatorID: 12345678", "OPERATOR_ID", "12345678"},
		{`operatorID: "a: b\n{{ c }}"`, "OPERATOR_ID", "a: b\n{{ c }}"},
		{"operatorConfig: {defaultTags: 'tag:a,tag:b'}", "OPERATOR_INITIAL_TAGS", "tag:a,tag:b"},
		{"proxyConfig: {defaultTags: ['tag:a', 'tag:b']}", "PROXY_TAGS", "tag:a,tag:b"},
		{"proxyConfig: {defaultTags: null}", "PROXY_TAGS", ""},
		{"operatorConfig: {extraEnv: [{name: PROXY_TAGS, value: 'tag:c'}]}", "PROXY_TAGS", "tag:c"},
	}
	for _, test := range tests {
		t.Run(test.values, func(t *testing.T) {
			if got := variable(operatorPod(t, test.values), test.variable); got != test.want {
				t.Errorf("%s = %q, want %q", test.variable, got, test.want)
			}
		})
	}
}

func TestDefaultsGiveWayToAChoiceOfPrivilege(t *testing.T) {
	pod := operatorPod(t, "operatorConfig: {securityContext: {runAsUser: 0, privileged: true}}")
	if pod.SecurityContext.RunAsNonRoot != nil || pod.Containers[0].SecurityContext.AllowPrivilegeEscalation != nil {
		t.Errorf("contradictory settings: %v and %v", pod.SecurityContext, pod.Containers[0].SecurityContext)
	}
}

func TestOAuthSecret(t *testing.T) {
	const client = "oauth: {clientId: id, clientSecret: \"a\\\"b\"}\n"
	secret := get[corev1.Secret](t, render(t, client), "Secret/operator-oauth")
	if id, key := string(secret.Data["client_id"]), string(secret.Data["client_secret"]); id != "id" || key != `a"b` {
		t.Errorf("the Secret holds %q and %q", id, key)
	}
	for _, values := range []string{"oauth: {clientId: id}", client + "oauthSecretVolume: {secret: {secretName: mine}}"} {
		if render(t, values)["Secret/operator-oauth"] != "" {
			t.Errorf("%s: the chart would overwrite the user's Secret", values)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"oauth: {audience: a}":                     "set oauth.clientId",
		"installCRDs: maybe":                       "installCRDs",
		"loginServer: control.example.com":         "loginServer",
		"watchNamespaces: shop":                    "watchNamespaces",
		"tenants: {shop: {allowedTag: [tag:a]}}":   "allowedTag",
		"tenants: {shop: {allowedTags: [shop]}}":   "allowedTags",
		"ownerTag: k8s":                            "ownerTag",
		"apiServerProxyConfig: {mode: auth}":       "mode",
		"operatorConfig: {replicas: two}":          "replicas",
		"operatorConfig: {replicas: -1}":           "replicas",
		"operatorConfig: {image: {digest: abc}}":   "digest",
		"operatorConfig: {extraEnv: [{value: a}]}": "extraEnv",

		"nameserverConfig: {resources: {limits: {memory: 64MB}}}": "memory",
	} {
		t.Run(values, func(t *testing.T) {
			if _, err := helm(t, values, "template", "release", copyChart(t)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("error = %v, want one naming %s", err, want)
			}
		})
	}
}

func TestNotes(t *testing.T) {
	const client = "oauth: {clientId: id, clientSecret: hush}\n"
	if got := notes(t, client); strings.Contains(got, "WARNING") || strings.Contains(got, "secret") || strings.Contains(got, "hush") {
		t.Errorf("good values give the notes:\n%s", got)
	}
	for values, want := range map[string]string{
		"oauth: {clientId: id}": "create secret generic operator-oauth",
		"operatorConfig: {image: {repository: tailscale/k8s-operator}}": "WARNING: operatorConfig.image.repository is ignored",
		"proxyConfig: {image: {repo: tailscale/tailscale}}":             "WARNING: proxyConfig.image.repo is ignored",
	} {
		if got := notes(t, values); !strings.Contains(got, want) {
			t.Errorf("%s: the notes lack %q:\n%s", values, want, got)
		}
	}
}
