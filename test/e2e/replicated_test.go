package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/must"
)

// TestADatabaseSpansTwoClusters_Slow follows the example's comment, with a policy that allows nothing else.
func TestADatabaseSpansTwoClusters_Slow(t *testing.T) {
	t.Parallel()
	ctx, tailnet := t.Context(), must.Get(theLab.NewTailnet(control.Options{Domain: lab.Domain}))
	check(t, tailnet.DefineTags("tag:etcd"))
	check(t, tailnet.EditPolicy(func(p *control.Policy) {
		p.Grants = []control.Grant{{Src: []string{"tag:etcd"}, Dst: []string{"tag:etcd"}, Ports: []string{"2380"}}}
	}))
	clusters := map[string]*lab.Cluster{}
	for _, name := range []string{"east", "west"} {
		c := must.Get(theLab.NewCluster(ctx, lab.ClusterOptions{Tailnet: tailnet}))
		t.Cleanup(func() { _ = c.Close() })
		clusters[name] = c
		check(t, c.AddImage(ctx, "quay.io/coreos/etcd", node.Image{Program: must.Get(programs.Etcd.Path(ctx))}))
		check(t, c.Install(ctx))
		must.Get(c.Kubectl(ctx, "create", "namespace", name))
		must.Get(c.Kubectl(ctx, "--namespace="+name, "apply", "--filename="+examplesDir+"replicated-database"))
	}
	must.Get(clusters["east"].Kubectl(ctx, "--namespace=east", "scale", "statefulset", "etcd", "--replicas=2"))

	// ask calls a member's JSON API from within its Pod, until the answer has the wanted text.
	ask := func(cluster, pod, path, body, want string) {
		t.Helper()
		lab.Eventually(t, func(ctx context.Context) error {
			network, err := clusters[cluster].Agent.Network(cluster, pod)
			if err != nil {
				return err
			}
			request := must.Get(http.NewRequestWithContext(ctx, http.MethodPost, "http://127.0.0.1:2379"+path, strings.NewReader(body)))
			reply, err := (&http.Transport{DialContext: network.DialContext, DisableKeepAlives: true}).RoundTrip(request)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			if answer, _ := io.ReadAll(reply.Body); !strings.Contains(string(answer), want) {
				return fmt.Errorf("%s in %s answers %s", pod, cluster, answer)
			}
			return nil
		})
	}
	ask("west", "etcd-0", "/v3/kv/put", `{"key": "a2V5", "value": "d2VzdA=="}`, "revision")
	for _, pod := range []string{"etcd-0", "etcd-1"} {
		ask("east", pod, "/v3/kv/range", `{"key": "a2V5"}`, "d2VzdA==")
	}

	out := must.Get(clusters["west"].Run(ctx, programs.Towline, "", "uninstall", "--yes"))
	if left := must.Get(clusters["west"].Kubectl(ctx, "--namespace=west", "get", "services", "--output=name")); left != "service/etcd\n" {
		t.Errorf("an uninstall leaves %q:\n%s", left, out)
	}
	ask("east", "etcd-1", "/v3/kv/put", `{"key": "a2V5", "value": "ZWFzdA=="}`, "revision")
}
