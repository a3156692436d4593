package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/node"
)

var previousRelease = flag.String("previous-release", "",
	"the `program` that TestUpgrade_Slow starts from and rolls back to; by default this checkout's")

const (
	oldImage, newImage, badImage = "towline:old", "towline:new", "mistyped:new"
	upgradeBatch                 = 2
)

// upgradeScene has three groups and a standalone proxy.
type upgradeScene struct{ *scene }

func imageValues(operator, proxies string) string {
	block := func(image string) string {
		repository, tag, _ := strings.Cut(image, ":")
		return fmt.Sprintf("image: {repository: %s, tag: %s}", repository, tag)
	}
	return fmt.Sprintf("{operatorConfig: {%s}, proxyConfig: {%s, upgradeBatch: %d}}", block(operator), block(proxies), upgradeBatch)
}

func TestUpgrade_Slow(t *testing.T) {
	t.Parallel()
	opts := worldOptions{Values: []string{imageValues(oldImage, oldImage)}}
	if *previousRelease != "" {
		opts.Cluster = lab.ClusterOptions{Images: map[string]node.Image{oldImage: {Program: *previousRelease, User: 65532}}}
	}
	s := upgradeScene{newWorld(t, opts).scene(t, "shop")}
	s.apply(backend("web", `tailscale.com/expose: "true"`), group("front", "ingress", 2), ingress("shop", toService("web"), on("front")),
		group("left", "ingress", 1), group("right", "ingress", 1))
	s.awaitImages(oldImage)
	s.exposure(towlinev1.SourceIngress, "shop", onEveryReplica)
	s.awaitApp(s.url("shop", "/"), "web")
	s.awaitApp("http://"+s.fqdn("shop-web"), "web")
	const clients = 2
	load, devices := s.startTraffic(s.url("shop", "/"), clients), s.deviceIDs()

	s.checkBadImage()

	t.Log("a good image")
	watch := s.startFollowing("status -A --watch")
	watch.until(`^shop +ingress/shop `)
	check(t, s.cluster.Install(t.Context(), imageValues(newImage, newImage)))
	s.awaitUpgrade(0, `^The upgrade to `+newImage+` has finished: 4 of 4 fleets`)
	watch.until(`^The upgrade to ` + newImage + ` has finished`)
	t.Log(watch.interrupt(0))
	s.awaitImages(newImage)
	s.awaitOperatorMetrics("towline_upgrade_waiting_fleets 0", "towline_upgrade_rolling_fleets 0", "towline_upgrade_failed_fleets 0")
	s.awaitApp("http://"+s.fqdn("shop-web"), "web")

	t.Log("and back")
	s.helm("rollback", "towline")
	s.awaitImages(oldImage)
	s.awaitApp("http://"+s.fqdn("shop-web"), "web")
	s.awaitMore(load, 20)

	result := load.end()
	t.Logf("%d requests served, %d in flight failed, %d connections refused or timed out, longest gap %s",
		result.served, len(result.broken), len(result.unconnected), result.longestGap.Round(10*time.Millisecond))
	// A replica is replaced at most five times, and a client has one request in flight when the address moves.
	if len(result.unconnected) > 0 || len(result.broken) > 5*clients {
		t.Errorf("new connections failed with %v, and requests with %v", result.unconnected, result.broken)
	}
	after := s.deviceIDs()
	for name, id := range devices {
		if after[name] != id {
			t.Errorf("device %s went from %s to %q", name, id, after[name])
		}
	}
}

// checkBadImage runs the new operator over old proxies, which a bad image keeps from being replaced.
func (s upgradeScene) checkBadImage() {
	s.t.Log("a bad image")
	before := s.proxyPods()
	check(s.t, s.cluster.Install(s.t.Context(), imageValues(newImage, badImage)))
	s.awaitOperatorMetrics("towline_upgrade_failed_fleets 1", "towline_upgrade_waiting_fleets 3")
	failed, waiting := s.onlyFleetWith(badImage), "left"
	if failed != "front" {
		s.t.Fatalf("the image was tried at %s, and not at the group that keeps serving", failed)
	}
	s.awaitCondition(&tsv1.ProxyGroup{}, failed, tsv1.ConditionProxyGroupReady, false, badImage, "failed here", "helm rollback")
	s.awaitUpgrade(1, `has stopped after 0 of 4 fleets: Pod front-\d cannot start.*helm rollback`)
	s.awaitEvent(&tsv1.ProxyGroup{}, waiting, "Warning UpgradeStopped", "failed at "+failed)
	s.awaitCondition(&tsv1.ProxyGroup{}, waiting, tsv1.ConditionProxyGroupReady, true, "old Pods keep serving")
	s.checkAtRest(func() {})

	s.t.Log("a waiting group takes configuration, under another leader too")
	first := s.leader("")
	s.remove(&corev1.Pod{}, s.ours(first))
	s.leader(first)
	s.apply(ingress("later", toService("web"), on(waiting)))
	s.awaitApp(s.url("later", "/"), "web")
	s.remove(&networkingv1.Ingress{}, "later")
	s.checkUntouched(before, failed)

	s.t.Log("and it heals, scales and takes an edit of its Pods, all with its old image")
	s.kubectl("-n", s.cluster.Namespace, "delete", "pod", waiting+"-0")
	s.scaleGroup(waiting, 2)
	s.apply(proxyClass("edited", "statefulSet: {pod: {labels: {edited: now}}}"))
	s.patch(&tsv1.ProxyGroup{}, waiting, `{"spec":{"proxyClass":"edited","replicas":1}}`)
	pod := &corev1.Pod{}
	s.awaitObject(pod, s.ours(waiting+"-0"), func() bool { return pod.Labels["edited"] != "" })
	if still := s.onlyFleetWith(badImage); still != failed {
		s.t.Errorf("the bad image went from %s to %s", failed, still)
	}

	s.t.Log("a rollback repairs the failed fleet, and touches no other")
	s.helm("rollback", "towline")
	s.awaitImages(oldImage)
	s.checkUntouched(before, failed, waiting)
}

// awaitUpgrade runs the command once, as a script would.
func (s upgradeScene) awaitUpgrade(code int, pattern string) {
	s.t.Helper()
	out, err := prints(s.typed(s.t.Context(), "status", "--wait-for-upgrade", fmt.Sprint("--timeout=", 3**patience)), code, pattern)
	check(s.t, err)
	s.t.Log(out)
}

func (s *scene) helm(args ...string) string {
	s.t.Helper()
	out, err := s.cluster.Helm(s.t.Context(), append(args, "--namespace="+s.cluster.Namespace)...)
	check(s.t, err)
	return out
}

func (s *scene) fleets() []appsv1.StatefulSet {
	s.t.Helper()
	var list appsv1.StatefulSetList
	check(s.t, s.cluster.Client.List(s.t.Context(), &list, client.InNamespace(s.cluster.Namespace)))
	return list.Items
}

// proxyPods gives the Pods of every fleet.
func (s *scene) proxyPods() map[string]map[string]incarnation {
	all := map[string]map[string]incarnation{}
	for _, set := range s.fleets() {
		all[set.Name] = s.pods(set.Name)
	}
	return all
}

func (s *scene) checkUntouched(before map[string]map[string]incarnation, except ...string) {
	s.t.Helper()
	for fleet, pods := range before {
		if now := s.pods(fleet); !slices.Contains(except, fleet) && !maps.Equal(now, pods) {
			s.t.Errorf("the Pods of %s went from %v to %v", fleet, pods, now)
		}
	}
}

// deviceIDs gives the tailnet's devices by name.
func (s *scene) deviceIDs() map[string]string {
	ids := map[string]string{}
	for _, device := range s.tailnet.Devices() {
		ids[device.Label] = device.ID
	}
	return ids
}

func (s upgradeScene) onlyFleetWith(image string) string {
	s.t.Helper()
	var found []string
	for _, set := range s.fleets() {
		if set.Spec.Template.Spec.Containers[0].Image == image {
			found = append(found, set.Name)
		}
	}
	if len(found) != 1 {
		s.t.Fatalf("%s went to %q, want one fleet", image, found)
	}
	return found[0]
}

// awaitImages waits until every fleet runs an image. On the way to the new
// one, it fails the test if more fleets are being replaced than are allowed.
func (s upgradeScene) awaitImages(image string) {
	s.t.Helper()
	s.eventually(func(context.Context) error {
		var done, rolling []string
		for _, set := range s.fleets() {
			switch status := set.Status; {
			case set.Spec.Template.Spec.Containers[0].Image != image:
			case status.ObservedGeneration == set.Generation && status.UpdatedReplicas == *set.Spec.Replicas &&
				status.ReadyReplicas == *set.Spec.Replicas:
				done = append(done, set.Name)
			default:
				rolling = append(rolling, set.Name)
			}
		}
		if image == newImage && (len(rolling) > upgradeBatch || (len(done) == 0 && len(rolling) > 1)) {
			s.t.Fatalf("%q are replaced at once, after %q", rolling, done)
		}
		if len(done) < 4 {
			return fmt.Errorf("%q run %s, and %q are getting it", done, image, rolling)
		}
		return nil
	})
}
