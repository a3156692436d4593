package doctor

import (
	"strings"
	"testing"

	"github.com/tailscale/hujson"

	"github.com/towline-k8s/towline/test/must"
)

func TestPolicyHasWhatEachObjectNeeds(t *testing.T) {
	const group = `{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: ts-web}, spec: {type: ingress, tags: [tag:edge]}}`
	shared := strings.NewReplacer("device: {hostnames: [web]}", "shared: {hostname: web}", "serving: 1", "serving: 1, routed: true").
		Replace(site(adminRule))
	funnel := exposure("Ingress", `http: {funnel: true, site: {listeners: [{protocol: HTTPS, port: 443,
	rules: [{access: {capabilities: [example.com/cap/a]}}]}]}}`)
	egress := exposure("Service", "egress: {ip: 100.64.0.8, ports: [{protocol: TCP, port: 5432}, {protocol: UDP, port: 53}]}")
	const owners = `{"tagOwners":{"tag:k8s":["tag:k8s-operator"],"tag:k8s-operator":["tag:k8s-operator"]},`
	for name, c := range map[string]struct {
		objects []string
		dialect Dialect
		want    string
	}{
		"a Tailscale Service": {[]string{group, shared}, InUse,
			`{"tagOwners":{"tag:edge":["tag:k8s-operator"],"tag:k8s-operator":["tag:k8s-operator"]},` +
				`"autoApprovers":{"services":{"svc:web":["tag:edge"]}},"grants":[{"src":["alice@example.com"],"dst":["svc:web"],"ip":["tcp:80"]}]}`},
		"the same on Headscale": {[]string{group, shared}, Headscale,
			`{"tagOwners":{"tag:edge":["tag:k8s-operator"],"tag:k8s-operator":[]},"autoApprovers":{"routes":{"100.64.0.3/32":["tag:edge"]}},` +
				`"acls":[{"action":"accept","src":["alice@example.com"],"proto":"tcp","dst":["100.64.0.3/32:80"]}]}`},
		"Funnel and a capability": {[]string{funnel}, Tailscale, owners +
			`"grants":[{"src":["group:CHOOSE"],"dst":["tag:k8s"],"ip":["tcp:443"]},` +
			`{"src":["group:CHOOSE"],"dst":["tag:k8s"],"app":{"example.com/cap/a":[{}]}}],"nodeAttrs":[{"target":["tag:k8s"],"attr":["funnel"]}]}`},
		"a rule that admits nobody": {[]string{site(`{access: {}}`)}, Tailscale, strings.TrimSuffix(owners, ",") + "}"},
		"egress":                    {[]string{egress}, Tailscale, owners + `"grants":[{"src":["tag:k8s"],"dst":["100.64.0.8"],"ip":["tcp:5432","udp:53"]}]}`},
		"a router": {[]string{exposure("Connector", "router: {routes: [10.0.0.0/8], exitNode: true}")}, Tailscale, owners +
			`"autoApprovers":{"routes":{"10.0.0.0/8":["tag:k8s"]},"exitNode":["tag:k8s"]},"grants":[` +
			`{"src":["autogroup:member"],"dst":["10.0.0.0/8"],"ip":["*"]},{"src":["autogroup:member"],"dst":["autogroup:internet"],"ip":["*"]}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			policy, err := stage{objects: c.objects}.open(t, "").Policy(t.Context(), nil, c.dialect)
			must.Succeed(t, err)
			got, err := hujson.Minimize([]byte(policy.String()))
			if string(got) != c.want {
				t.Errorf("got (%v)\n%s\nwant\n%s", err, got, c.want)
			}
		})
	}
}

func TestPolicyIsNotGuessed(t *testing.T) {
	d := stage{objects: []string{site(openRule)}, forbidden: "Exposure"}.open(t, "")
	if _, err := d.Policy(t.Context(), nil, InUse); err == nil || !strings.Contains(err.Error(), "you need to list") {
		t.Errorf("got %v", err)
	}
}
