package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
)

const (
	ownerTag    = "tag:cluster-east"
	ownerValues = "{ownerTag: '" + ownerTag + "', operatorID: cluster-east}"
)

func defineOwnerTag(w *world) error { return w.tailnet.DefineTags(ownerTag) }

// documentedCommands gives the shell blocks of a page under docs.
func documentedCommands(t *testing.T, page string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../docs", page))
	check(t, err)
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(match[1]))
	}
	return blocks
}

// runScript runs a user's commands against the cluster.
func (w *world) runScript(ctx context.Context, dir, script string) error {
	kubectl, err := programs.Kubectl.Path(ctx)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(w.cluster.Environ(), "PATH="+filepath.Dir(kubectl)+":"+os.Getenv("PATH"))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s\n%s: %w", script, out, err)
	}
	return nil
}

// openShop exposes the app in each way that has an identity to lose. It
// returns every name in the tailnet that is the operator's, with its address.
func (s *scene) openShop() map[string]string {
	s.t.Helper()
	s.apply(backend("web"), ingress("shared", toService("web"), on("front")), ingress("own", toService("web")), group("front", "ingress", 1))
	for _, name := range []string{"shared", "own"} {
		s.awaitIngressStatus(name, name, 443)
		s.awaitApp(s.url(name, "/"), "web")
	}
	s.deviceNamed("front-0", "")
	addresses := map[string]string{}
	for _, device := range s.tailnet.Devices() {
		if slices.Contains(device.Tags, ownerTag) {
			addresses[device.Label] = device.IPv4.String()
		}
	}
	for _, service := range s.tailnet.Services() {
		addresses[service.Name] = fmt.Sprint(service.Addrs, service.Annotations)
	}
	return addresses
}

func TestLostClusterComesBack(t *testing.T) {
	t.Parallel()
	commands, dir := documentedCommands(t, "backup.md"), t.TempDir()
	first := newWorld(t, worldOptions{Values: []string{ownerValues}, Prepare: defineOwnerTag}).scene(t, "shop")
	original := first.openShop()
	if got := slices.Sorted(maps.Keys(original)); !slices.Equal(got, []string{"front-0", "own", "svc:shared"}) {
		t.Fatalf("the operator's names are %q", got)
	}
	check(t, first.runScript(t.Context(), dir, commands[0]))
	first.loseCluster(t)
	sameTailnet := lab.ClusterOptions{Tailnet: first.tailnet}

	t.Run("from a backup, as it was", func(t *testing.T) {
		// With no operatorID among the values, the ID too must come from the backup.
		s := newWorld(t, worldOptions{Cluster: sameTailnet, Values: []string{"ownerTag: '" + ownerTag + "'"}, Prepare: func(w *world) error {
			return w.runScript(t.Context(), dir, commands[1])
		}}).scene(t, "shop")
		if restored := s.openShop(); !maps.Equal(restored, original) {
			t.Errorf("the tailnet has %v, and had %v", restored, original)
		}
		for _, name := range []string{"shared", "own"} {
			if orders := theLab.Authority.Orders(s.fqdn(name)); len(orders) != 1 {
				t.Errorf("%s has had %d certificate orders, want 1", name, len(orders))
			}
		}
	})
	t.Run("from its manifests, under the same names", func(t *testing.T) {
		rebuilt := newWorld(t, worldOptions{Cluster: sameTailnet, Values: []string{ownerValues}}).scene(t, "shop").openShop()
		if len(rebuilt) != len(original) || rebuilt["svc:shared"] != original["svc:shared"] || rebuilt["own"] == original["own"] {
			t.Errorf("the tailnet has %v, and had %v", rebuilt, original)
		}
	})
}
