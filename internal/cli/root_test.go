package cli

import (
	"runtime/debug"
	"strings"
	"testing"
)

func TestExitCodesAndOutput(t *testing.T) {
	const balancer = "{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {type: LoadBalancer, ports: [{port: 5432}]}}"
	misspelt := strings.Replace(balancer, "name: db", "name: db, annotations: {tailscale.com/expose: 'true', tailscale.com/tag: a}", 1)
	for _, c := range []struct {
		args, stdin string
		code        int
		want        string
	}{
		{"check -", balancer, 0, "1 object read, 0 served"},
		{"check --default-load-balancer -n shop --tailnet-domain Example.ts.net.", balancer, 0, "shop-db.example.ts.net\n"},
		{"check --default-load-balancer --default-tags tag:a,tag:b", balancer, 0, "tag:a, tag:b"},
		{"check -", "a: b: c", 1, "<stdin>:1: error"},
		{"check -", "", 1, "no Kubernetes object"},
		{"check -", misspelt, 0, "1 warning"},
		{"check --strict -", misspelt, 1, "1 warning"},
		{"check -o json -", misspelt, 0, `"file": "<stdin>",
      "line": 1,
      "level": "warning",
      "reason": "UnknownAnnotation",
      "object": "Service default/db",`},
		{"check -o json -", balancer, 0, `"served": [],
  "findings": []`},
		{"check -o json -", "a: b: c", 1, `"level": "error"`},
		{"check absent.yaml", "", 2, "absent.yaml"},
		{"check --default-tags k8s", balancer, 2, `write "tag:k8s"`},
		{"check --tenants absent.yaml", balancer, 2, "--tenants"},
		{"check -n A", balancer, 2, "--namespace"},
		{"check --absent", "", 2, "towline check --help"},
		{"status -o yaml", "", 2, "use table or json"},
		{"status deploy/web", "", 2, `"deploy" is not a kind that is exposed`},
		{"status --timeout 1m", "", 2, "add --wait-for-upgrade"},
		{"status --wait-for-upgrade web", "", 2, "leave out the name"},
		{"status -n Shop", "", 2, "--namespace"},
		{"status --kubeconfig absent\x1b[2J", "", 2, `absent\x1b[2J`},
		{"doctor deploy/web", "", 2, `"deploy" is not a kind that is exposed`},
		{"doctor --from alice@example.com", "", 2, "needs a URL or an object"},
		{"doctor svc/web --from group:ops", "", 2, "name one of its members"},
		{"doctor svc/web -X POST", "", 2, "give its URL"},
		{"doctor https://web -H secret", "", 2, "--header number 1 is not valid"},
		{"doctor --policy=other", "", 2, "--policy=headscale"},
		{"doctor --https", "", 2, "add --smoke"},
		{"doctor --smoke svc/web", "", 2, "leave out the object"},
		{"doctor --bundle root.go", "", 2, "exists already"},
		{"restore", "", 2, "requires at least 1 arg"},
		{"restore absent.json", "", 1, "nothing was changed: open absent.json"},
		{"restore -", `{"kind": "List", "items": [`, 1, "nothing was changed: the input is cut short"},
		{"backup file.json", "", 2, "file.json"},
		{"nameserver --namespace=", "", 2, "pass --namespace"},
		{"absent", "", 2, "unknown command"},
		{"version extra", "", 2, "extra"},
		{"version", "", 0, "towline "},
		{"--version", "", 0, thisBuild()},
		{"--help", "", 0, "by the chart and the operator:\n  nameserver "},
	} {
		t.Run(c.args, func(t *testing.T) {
			var out strings.Builder
			root := Command()
			root.SetArgs(strings.Fields(c.args))
			root.SetIn(strings.NewReader(c.stdin))
			root.SetOut(&out)
			root.SetErr(&out)
			if code := Execute(t.Context(), root); code != c.code || !strings.Contains(out.String(), c.want) {
				t.Errorf("want exit code %d and %q, got %d and:\n%s", c.code, c.want, code, &out)
			}
		})
	}
}

func TestReleaseOverridesModuleVersion(t *testing.T) {
	info := &debug.BuildInfo{Main: debug.Module{Version: "v0.1.0"}, Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: "abc"}}}
	for release, want := range map[string]string{"": "towline v0.1.0\ncommit abc\n", "v2.0.0": "towline v2.0.0\ncommit abc\n"} {
		if got := describeBuild(release, info); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want it to begin with %q", got, want)
		}
	}
}
