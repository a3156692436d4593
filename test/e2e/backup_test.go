package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/internal/manifests"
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
	path := os.Getenv("PATH")
	for _, program := range []programs.Program{programs.Kubectl, programs.Towline} {
		file, err := program.Path(ctx)
		if err != nil {
			return err
		}
		path = filepath.Dir(file) + ":" + path
	}
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(w.cluster.Environ(), "PATH="+path)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s\n%s: %w", script, out, err)
	}
	return nil
}

// kubectlBackup and kubectlRestore are the procedure that came before the commands. Its files must stay good.
const (
	kubectlBackup = `mkdir -p towline-backup
portable='{"metadata": {"ownerReferences": null, "resourceVersion": null, "uid": null}}'
kubectl -n tailscale get secret towline-id -o json |
  kubectl patch --local -f - --type merge -p "$portable" -o json > towline-backup/id.json
kubectl -n tailscale get secrets,configmaps -o json -l 'towline.dev/fleet, towline.dev/part notin (report, certificate-copy)' |
  kubectl patch --local -f - --type merge -p "$portable" -o json > towline-backup/state.json`
	kubectlRestore = "kubectl create namespace tailscale && kubectl create -f towline-backup"
)

// openShop exposes the app on a group and on a device of its own, and makes the group last.
func (s *scene) openShop() {
	s.t.Helper()
	s.apply(backend("web"), ingress("shared", toService("web"), on("front")), ingress("own", toService("web")), group("front", "ingress", 1))
	for _, name := range []string{"shared", "own"} {
		s.awaitIngressStatus(name, name, 443)
		s.awaitApp(s.url(name, "/"), "web")
	}
	s.deviceNamed("front-0", "")
}

// openAnnex adds each other kind of identity. The device "boxed" goes to the Service named keeper.
func (s *scene) openAnnex(far *scene, credential control.Credential, keeper string) {
	s.t.Helper()
	s.provideRecorderImage()
	s.apply(group("kube", "kube-apiserver", 1, "kubeAPIServer: {mode: noauth}"), recorderWith("tape", "enableUI: true"),
		exposedAs(keeper, "boxed", keepDevice), connectorWith("abroad", "hostname: abroad, exitNode: true, tailnet: "+far.ns))
	far.storeTailnetSecret(manifests.OAuthFields(credential))
	s.apply(far.tailnetResource())
	s.awaitAPIServerGroup("kube", "kube", 1)
	s.awaitRecorder("tape", 1)
	s.awaitCondition(&corev1.Service{}, keeper, tsv1.ConditionProxyReady, true)
	s.eventually(func(context.Context) error {
		if device, _ := far.tailnet.DeviceNamed("abroad"); !device.Connected {
			return fmt.Errorf("the further tailnet has %+v", device)
		}
		return nil
	})
}

// identities gives every name in the tailnets that is the operator's, with its address.
func identities(tailnets ...*control.Server) map[string]string {
	addresses := map[string]string{}
	for _, tailnet := range tailnets {
		for _, device := range tailnet.Devices() {
			if slices.Contains(device.Tags, ownerTag) {
				addresses[device.Label] = fmt.Sprint(device.ID, device.IPv4)
			}
		}
		for _, service := range tailnet.Services() {
			addresses[service.Name] = fmt.Sprint(service.Addrs, strings.Count(service.Annotations[ownerAnnotation], "operatorID"), " owner")
		}
	}
	return addresses
}

func (s *scene) awaitLeftovers(texts ...string) {
	s.t.Helper()
	report := &corev1.ConfigMap{}
	s.awaitObject(report, s.ours("towline-leftovers"), func() bool {
		return containsAll(report.Data["report"], texts) && strings.Count(report.Data["report"], "\n") == len(texts)
	})
}

func TestLostClusterComesBack(t *testing.T) {
	t.Parallel()
	const pool = "proxyConfig: {pool: {replicas: 1}}"
	commands, dir := documentedCommands(t, "operate/backup.md"), t.TempDir()
	first := newWorld(t, worldOptions{Values: []string{ownerValues, pool}, Prepare: defineOwnerTag}).scene(t, "shop")
	far := first.furtherTailnet()
	defer func() { _ = far.tailnet.Close() }()
	check(t, defineOwnerTag(far.world))
	credential := far.tailnet.AddCredential(control.Credential{})
	first.openShop()
	first.openAnnex(far, credential, "boxed")
	first.exposure(towlinev1.SourceIngress, "own", func(e *towlinev1.Exposure) bool { return wire.AssignmentOf(e).Pod == poolPod0 })
	first.remove(&corev1.Service{}, "boxed")
	original := identities(first.tailnet, far.tailnet)
	want := []string{"abroad", "boxed", "front-0", "kube-0", "own", "svc:kube", "svc:shared", "tape-0"}
	if got := slices.Sorted(maps.Keys(original)); !slices.Equal(got, want) {
		t.Fatalf("the operator's names are %q", got)
	}
	check(t, first.runScript(t.Context(), dir, commands[0]+kubectlBackup))
	first.loseCluster(t)

	sameTailnet := lab.ClusterOptions{Tailnet: first.tailnet}
	// With no operatorID among the values, the ID too must come from the backup.
	restore := func(t *testing.T, script string) *scene {
		s := newWorld(t, worldOptions{Cluster: sameTailnet,
			Values: []string{"ownerTag: '" + ownerTag + "'", pool, sweepValues}, Prepare: func(w *world) error {
				return w.runScript(t.Context(), dir, script)
			}}).scene(t, "shop")
		s.openShop()
		return s
	}
	checkAsItWas := func(s *scene) {
		if now := identities(s.tailnet, far.tailnet); !maps.Equal(now, original) {
			s.t.Errorf("the tailnets have %v, and had %v", now, original)
		}
		for _, name := range []string{"shared", "own", "kube"} {
			if orders := theLab.Authority.Orders(s.fqdn(name)); len(orders) != 1 {
				s.t.Errorf("%s has had %d certificate orders, want 1", name, len(orders))
			}
		}
	}
	kube := []string{"certificate kube.", "fleet kube of proxygroup kube: restored", "shared address kube: restored"}

	t.Run("from a backup, in two stages", func(t *testing.T) {
		s := restore(t, commands[1])
		s.awaitSweeps()
		s.awaitLeftovers(kube...)
		s.openAnnex(&scene{&world{cluster: s.cluster, tailnet: far.tailnet}, t, far.ns}, credential, "heir")
		checkAsItWas(s)
		s.awaitLeftovers()
		s.awaitPrinted("restore "+filepath.Join(dir, "towline-backup.json"), 0, "devices: 6, shared certificates: 2", "Objects created: 0")
	})
	t.Run("from the files of kubectl, in part", func(t *testing.T) {
		s := restore(t, kubectlRestore)
		s.awaitPrinted("restore -n tailscale "+filepath.Join(dir, "towline-backup"), 0, "devices: 6", "may lack the CA", "Objects created: 0")
		s.awaitSweeps()
		s.awaitLeftovers(kube...)
		checkAsItWas(s)
		check(t, s.runScript(t.Context(), dir, documentedCommands(t, "operate/names.md")[2]))
		s.awaitNoTrace("kube")
	})
	t.Run("from its manifests, under the same names", func(t *testing.T) {
		before := identities(first.tailnet)
		s := newWorld(t, worldOptions{Cluster: sameTailnet, Values: []string{ownerValues}}).scene(t, "shop")
		s.openShop()
		late := "restore " + filepath.Join(dir, "towline-backup.json")
		s.awaitPrinted(late, 1, "nothing was changed", "Secret front-0: the device is", "--keep-live")
		s.awaitPrinted(late+" --keep-live --dry-run", 0, "Kept as the cluster has it", "Secret front-0", "Nothing was changed")
		if now := identities(first.tailnet); len(now) != len(before) ||
			now["svc:shared"] != original["svc:shared"] || now["own"] == original["own"] {
			t.Errorf("the tailnet has %v, and had %v", now, before)
		}
	})
}

// collidingNames are hostnames whose search for an address in headscaleRange starts at the same one.
var collidingNames = [3]string{"news", "pay", "site299"}

// The scene moves to a new cluster, and its laptop goes on trusting only the CA of the old one.
func TestHeadscaleRestore_Slow(t *testing.T) {
	t.Parallel()
	h := newHeadscaleScene(t)
	early, late, newcomer := collidingNames[0], collidingNames[1], collidingNames[2]
	site := func(name string) netip.Prefix {
		h.apply(ingress(name, toService("web"), on(headscaleGroup)))
		h.awaitApp(inZone(name), "web")
		return h.route(towlinev1.SourceIngress, name)
	}
	routes := map[string]netip.Prefix{}
	for _, name := range []string{"first", early, late} {
		routes[name] = site(name)
	}
	if routes[early].Addr().Next() != routes[late].Addr() {
		t.Fatalf("the names do not collide: %v", routes)
	}
	const pin = "100.100.0.250"
	privileged := []string{
		appPods("web", 1), tailnetService("admin", toApp("web"), "tailscale.com/tags: tag:k8s-operator"),
		tailnetService("pinned", toApp("web"), on(headscaleGroup), "towline.dev/address: "+pin),
	}
	h.world.scene(t, "trusted").apply(privileged...)
	h.awaitApp("http://"+pin, "web")
	admin := h.node("admin", isOnline)
	h.awaitApp("http://"+admin.IPAddresses[0].String(), "web")
	h.world.scene(t, "trusted").awaitProxyCondition("admin", true)
	before := h.node(headscaleGroup+"-0", isOnline)
	commands, dir := documentedCommands(t, "operate/backup.md"), t.TempDir()
	check(t, h.runScript(t.Context(), dir, commands[0]))
	h.loseCluster(t)

	check(t, h.startCluster(t.Context(), lab.ClusterOptions{}))
	h.lost = false
	check(t, h.runScript(t.Context(), dir, commands[1]))
	check(t, h.install(t.Context(), slices.DeleteFunc(h.values, func(v string) bool { return v == trustedNamespace })...))
	h.scene = h.world.scene(t, h.ns)
	h.apply(backend("web"), ingress("first", toService("web"), on(headscaleGroup)), group(headscaleGroup, "ingress", 1),
		ingress("thief", toService("web"), on(headscaleGroup), "towline.dev/address: "+routes[early].Addr().String()))
	h.awaitEvent(&networkingv1.Ingress{}, "thief", "Warning", "ConfigMap shared."+early+".address")
	if got := site(newcomer); got == routes[early] || got == routes[late] {
		t.Errorf("%s has taken one of %v", newcomer, routes)
	}
	for _, name := range []string{late, "first", early} {
		if got := site(name); got != routes[name] {
			t.Errorf("%s is at %s, and was at %s", name, got, routes[name])
		}
	}
	if after := h.node(headscaleGroup+"-0", isOnline); after.ID != before.ID {
		t.Errorf("the replica is node %s, and was %s", after.ID, before.ID)
	}

	t.Log("what had a tag or a pin keeps it, though its namespace is no longer trusted")
	trusted := h.world.scene(t, "trusted")
	trusted.apply(privileged...)
	trusted.awaitEvent(&corev1.Service{}, "admin", "Warning TagNotOwned", "keeps running")
	trusted.awaitEvent(&corev1.Service{}, "pinned", "Warning AddressNotAllowed", "keeps running")
	h.awaitApp("http://"+admin.IPAddresses[0].String(), "web")
	h.awaitApp("http://"+pin, "web")
}
