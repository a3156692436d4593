package e2e_test

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
)

func TestGroupWaitsForItsClassAndOwnsItsParts(t *testing.T) {
	s := newScene(t, "parts")
	pg := &tsv1.ProxyGroup{}
	s.apply(group("parts", "ingress", 2, "proxyClass: parts", "hostnamePrefix: spare", "tags: [tag:prod]"))
	s.awaitCondition(pg, "parts", tsv1.ConditionProxyGroupReady, false, "ProxyGroupCreating", `ProxyClass "parts" does not exist`)
	s.apply(proxyClass("parts", `statefulSet: {labels: {"not a key": x}}`))
	s.awaitEvent(&tsv1.ProxyClass{}, "parts", "ProxyClassInvalid", "not a key")
	s.awaitCondition(pg, "parts", tsv1.ConditionProxyGroupReady, false, "ProxyGroupCreating", `ProxyClass "parts" is not ready`)
	s.awaitNoTrace("parts-")

	s.apply(proxyClass("parts", "statefulSet: {labels: {team: a, tailscale.com/managed: theirs}, pod: {annotations: {note: b}}}"))
	s.awaitCondition(pg, "parts", tsv1.ConditionProxyGroupReady, true)
	set := &appsv1.StatefulSet{}
	for part, name := range map[client.Object]string{
		set: "parts", &corev1.ServiceAccount{}: "parts", &rbacv1.Role{}: "parts", &rbacv1.RoleBinding{}: "parts", &policyv1.PodDisruptionBudget{}: "parts",
		&corev1.Secret{}: "parts-0", &corev1.Secret{}: "parts-1", &corev1.Secret{}: "parts-0-config", &corev1.Secret{}: "parts-1-config",
	} {
		if s.get(part, s.ours(name)); !metav1.IsControlledBy(part, pg) {
			t.Errorf("%T %s is not owned by the group", part, name)
		}
	}
	if set.Labels["team"] != "a" || set.Labels["tailscale.com/managed"] != "true" || set.Spec.Template.Annotations["note"] != "b" {
		t.Errorf("the StatefulSet has labels %v and Pod annotations %v", set.Labels, set.Spec.Template.Annotations)
	}
	s.checkGroupDevices(pg, "spare", "tag:prod")

	first, second := &corev1.Pod{}, &corev1.Pod{}
	s.get(first, s.ours("parts-0"))
	s.get(second, s.ours("parts-1"))
	if first.Spec.NodeName == second.Spec.NodeName {
		t.Errorf("both replicas run on %s", first.Spec.NodeName)
	}

	// What leaves the class leaves the workload, and a new hostname renames the same devices.
	before, _ := s.tailnet.DeviceNamed("spare-0")
	s.apply(proxyClass("parts", "statefulSet: {pod: {annotations: {note: b}}}"), group("parts", "ingress", 2, "proxyClass: parts", "hostnamePrefix: extra", "tags: [tag:k8s]"))
	s.eventually(func(ctx context.Context) error {
		set = &appsv1.StatefulSet{}
		check(t, s.cluster.Client.Get(ctx, s.key(set, s.ours("parts")), set))
		if after, _ := s.tailnet.DeviceNamed("extra-0"); set.Labels["team"] != "" || after.ID != before.ID || !slices.Equal(after.Tags, []string{"tag:k8s"}) {
			return fmt.Errorf("the labels are %v, and the device is %+v", set.Labels, after)
		}
		return nil
	})

	s.remove(&tsv1.ProxyClass{}, "parts")
	s.remove(pg, "parts")
	s.awaitNoTrace("parts")
	s.awaitNoTrace("extra-")
}

// checkGroupDevices compares a group's status with the tailnet, and each device's key with what a replica's should be.
func (s *scene) checkGroupDevices(pg *tsv1.ProxyGroup, prefix string, tags ...string) {
	for ordinal, listed := range pg.Status.Devices {
		device, _ := s.tailnet.DeviceNamed(fmt.Sprintf("%s-%d", prefix, ordinal))
		if listed.Hostname != device.Label || !slices.Equal(listed.TailnetIPs, []string{device.IPv4.String(), device.IPv6.String()}) {
			s.t.Errorf("status.devices[%d] is %+v, but the device is %+v", ordinal, listed, device)
		}
		key, err := s.tailnet.Key(device.AuthKeyID)
		check(s.t, err)
		if key.Reusable || key.Ephemeral || !key.Preauthorized || !slices.Equal(key.Tags, tags) {
			s.t.Errorf("device %s joined with key %+v", device.Label, key.KeySpec)
		}
	}
}

func TestGroupKeepsServingThroughBadClasses(t *testing.T) {
	s := newScene(t, "badclass")
	pg := &tsv1.ProxyGroup{}
	s.apply(proxyClass("badclass", ""), group("badclass", "ingress", 2, "proxyClass: badclass"), backend("web"), ingress("badclass", toService("web"), on("badclass")))
	s.awaitCondition(pg, "badclass", tsv1.ConditionProxyGroupReady, true)
	s.awaitApp(s.url("badclass", "/"), "web")
	first := s.pods("badclass")["badclass-0"]

	for _, step := range []struct{ container, cause string }{
		{`image: "NOT AN IMAGE"`, "NOT AN IMAGE"},
		{"securityContext: {privileged: true}", `PodSecurity "restricted`},
		{"image: example.com/missing:1", `image "example.com/missing:1" cannot run`},
	} {
		s.apply(proxyClass("badclass", "statefulSet: {pod: {tailscaleContainer: {"+step.container+"}}}"))
		s.awaitCondition(pg, "badclass", tsv1.ConditionProxyGroupReady, false, step.cause)
		s.awaitApp(s.url("badclass", "/"), "web")
		if s.pods("badclass")["badclass-0"] != first {
			t.Fatalf("%s replaced the last good replica", step.container)
		}
	}
	// An ordered rollout would wait for the broken Pod for ever.
	s.apply(proxyClass("badclass", ""))
	s.awaitCondition(pg, "badclass", tsv1.ConditionProxyGroupReady, true)

	// Devices are looked after while the class is missing.
	s.remove(&tsv1.ProxyClass{}, "badclass")
	s.awaitCondition(pg, "badclass", tsv1.ConditionProxyGroupReady, false, "does not exist")
	old, _ := s.tailnet.DeviceNamed("badclass-0")
	check(t, s.tailnet.DeleteDevice(old.ID))
	s.eventually(func(context.Context) error {
		if device, _ := s.tailnet.DeviceNamed("badclass-0"); !device.Connected {
			return fmt.Errorf("the device is %+v", device)
		}
		return nil
	})
}

func TestGroupDoesNotCountAReplicaThatIsCutOff(t *testing.T) {
	s := newScene(t, "cutoff")
	pg := &tsv1.ProxyGroup{}
	s.apply(group("cutoff", "ingress", 1))
	s.awaitCondition(pg, "cutoff", tsv1.ConditionProxyGroupReady, true)

	server, err := url.Parse(s.cluster.LoginServer(s.tailnet))
	check(t, err)
	network, err := s.cluster.Agent.Network(s.cluster.Namespace, "cutoff-0")
	check(t, err)
	firewall := func(rules string) {
		check(t, network.Do(func() error { return exec.CommandContext(t.Context(), "nft", rules).Run() }))
	}
	firewall("add table inet cut; add chain inet cut in { type filter hook input priority 0; }; add rule inet cut in tcp sport " + server.Port() + " reject with tcp reset")
	s.awaitCondition(pg, "cutoff", tsv1.ConditionProxyGroupReady, false, "lost contact")
	s.awaitCondition(pg, "cutoff", tsv1.ConditionProxyGroupAvailable, false, "0/1")
	firewall("delete table inet cut")
	s.awaitCondition(pg, "cutoff", tsv1.ConditionProxyGroupReady, true)
}

func TestGroupRefusesWhatCannotRun(t *testing.T) {
	s := newScene(t, "refused")
	pg := &tsv1.ProxyGroup{}
	for name, cause := range map[string]string{
		"refused-" + strings.Repeat("x", 50): "at most 52 characters",
		"operator":                           "ServiceAccount tailscale/operator exists and belongs to something else",
	} {
		s.apply(group(name, "ingress", 1))
		s.awaitCondition(pg, name, tsv1.ConditionProxyGroupReady, false, cause)
		s.remove(pg, name)
	}
	s.get(&corev1.ServiceAccount{}, s.ours("operator"))

	s.apply(group("refused", "ingress", 1, "tags: [tag:refused]"))
	s.awaitCondition(pg, "refused", tsv1.ConditionProxyGroupReady, false, "ProxyGroupCreationFailed", "tag:refused")
	s.awaitEvent(pg, "refused", "Warning ProxyGroupCreationFailed", "tag:refused")
	check(t, s.tailnet.DefineTags("tag:refused"))
	s.awaitCondition(pg, "refused", tsv1.ConditionProxyGroupReady, true)
}

func TestGroupReplacesARejectedKey(t *testing.T) {
	s := newScene(t, "spent")
	check(t, s.tailnet.DefineTags("tag:spent"))
	s.outlastSpentKeys("spent", func() {
		s.apply(group("spent", "ingress", 1, "tags: [tag:spent]"), backend("web"), ingress("spent", toService("web"), on("spent")))
		s.awaitEvent(&tsv1.ProxyGroup{}, "spent", "Warning", "key")
	}, func() { s.awaitApp(s.url("spent", "/"), "web") })
	if run := s.pods("spent")["spent-0"]; run.restarts != 0 {
		t.Errorf("the proxy restarted %d times", run.restarts)
	}
}

// awaitOperatorMetrics waits until the operator's replicas have every line.
func (s *scene) awaitOperatorMetrics(lines ...string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		text, err := s.operatorMetrics(ctx)
		if err != nil {
			return err
		}
		if all := strings.Split(text, "\n"); !slices.ContainsFunc(lines, func(line string) bool { return !slices.Contains(all, line) }) {
			return nil
		}
		return fmt.Errorf("no operator replica has the metrics %q", lines)
	})
}
