package nodes_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/realnode"
)

func TestDrainsAndALostNode_Slow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, lab.ClusterOptions{})
	w.installEveryKind()
	_ = t.Run("every node is drained under load", func(t *testing.T) { w.in(t).checkDrains() }) &&
		t.Run("a node is lost and returns", func(t *testing.T) { w.in(t).checkOutage((*realnode.Node).Lose) })
}

// TestNodeThatIsCutOff_Slow differs from a lost node in its return: the old proxies still run, and believe themselves in charge.
func TestNodeThatIsCutOff_Slow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, lab.ClusterOptions{})
	w.installEveryKind()
	w.checkOutage((*realnode.Node).CutOff)
}

// checkOutage takes a node away with the operator's leader, the pool, standalone proxies, and the replica
// of each group that clients use. No administrator steps in.
func (w world) checkOutage(takeAway func(*realnode.Node) error) {
	held := []string{"in-0", w.podOf(towlinev1.SourceConnector, "router")}
	doomed := append([]string{"out-0", names.Pool + "-0", w.podOf(towlinev1.SourceService, "alone")}, held...)
	node := w.gatherWithLeader(doomed)
	before := w.identities()
	paths := append(w.commonPaths(w.otherNodes(node.Name)[0]), w.pooledPath())
	loads := w.startLoads(paths, briefly)

	w.hold(held...) // or the statuses could pass unseen
	check(w.T, takeAway(node))
	w.note(node.Name + " is gone")
	w.AwaitCondition(&tsv1.ProxyGroup{}, "in", tsv1.ConditionProxyGroupReady, false, node.Name)
	w.AwaitCondition(&tsv1.Connector{}, "router", tsv1.ConditionConnectorReady, false, node.Name)
	w.note("status names the node")
	// The groups serve while a Pod 0 is stuck.
	w.awaitPaths(slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return !p.replicated }))
	w.release(held...)
	successors := w.awaitElsewhere(doomed, node.Name)
	w.awaitGroups()
	w.endLoads(loads)
	w.checkIdentities(before)

	loads = w.startLoads(paths, briefly)
	check(w.T, node.Return(w.T.Context()))
	check(w.T, w.cluster.AwaitNode(w.T.Context(), node.Name))
	w.awaitEveryKind()
	w.awaitNoStrayContainers(node)
	w.note(node.Name + " is back")
	w.endLoads(loads)
	w.checkIdentities(before)
	if now := w.awaitElsewhere(doomed, node.Name); !maps.Equal(now, successors) {
		w.T.Errorf("with the node's return, the Pods went from %v to %v", successors, now)
	}
	if twice := w.lab.Tailnet.RanTwice(); len(twice) > 0 {
		w.T.Errorf("these devices ran in two places at once: %v", twice)
	}
}

// gatherWithLeader moves Pods to the leader's node. Their peers, the standby and the app leave it.
func (w world) gatherWithLeader(pods []string) *realnode.Node {
	leader := w.leader()
	node := leader.Spec.NodeName
	w.replace(func(pod *corev1.Pod) bool { return slices.Contains(pods, pod.Name) && pod.Spec.NodeName != node }, w.otherNodes(node)...)
	w.replace(func(pod *corev1.Pod) bool {
		spare := pod.Name == "in-1" || pod.Name == "out-1" || slices.Contains([]string{"web", "operator"}, pod.Labels["app"]) ||
			pod.Labels["k8s-app"] == "kube-dns"
		return spare && pod.Name != leader.Name && pod.Spec.NodeName == node
	}, node)
	w.awaitPods()
	w.awaitGroups()
	// The addresses stay with a replica for as long as it runs.
	if w.checkPrimary("in-0") != nil {
		w.hold("in-1")
		check(w.T, w.Client.Delete(w.T.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "in-1"}},
			client.GracePeriodSeconds(1)))
		w.Eventually(func(context.Context) error { return w.checkPrimary("in-0") })
		w.kubectl("cordon", node)
		w.release("in-1")
		w.awaitElsewhere([]string{"in-1"}, node)
		w.kubectl("uncordon", node)
		w.awaitGroups()
	}
	return w.cluster.Node(node)
}

// checkPrimary fails unless clients send every shared address to one device.
func (w world) checkPrimary(hostname string) error {
	device, _ := w.lab.Tailnet.DeviceNamed(hostname)
	for _, service := range w.lab.Tailnet.Services() {
		if service.Primary != device.ID {
			return fmt.Errorf("%s goes to the device %q, not to %s", service.Name, service.Primary, hostname)
		}
	}
	return nil
}

// awaitElsewhere waits until Pods are ready on other nodes, and returns their UIDs.
func (w world) awaitElsewhere(pods []string, node string) map[string]types.UID {
	w.T.Helper()
	found := map[string]types.UID{}
	for _, name := range pods {
		pod := &corev1.Pod{}
		w.AwaitObject(pod, ours(name), func() bool { return pod.Spec.NodeName != node && isReady(pod) })
		found[name] = pod.UID
	}
	return found
}

// awaitNoStrayContainers waits until a node runs only the Pods that the API server has for it. None is then left to take a device back.
func (w world) awaitNoStrayContainers(node *realnode.Node) {
	w.T.Helper()
	w.Eventually(func(ctx context.Context) error {
		running, err := node.RunningPods()
		if err != nil {
			return err
		}
		pods, err := w.pods(ctx, client.MatchingFields{"spec.nodeName": node.Name})
		for _, pod := range pods {
			delete(running, pod.UID)
		}
		if err == nil && len(running) > 0 {
			return fmt.Errorf("%s still runs %v", node.Name, running)
		}
		return err
	})
}
