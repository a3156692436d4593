package nodes_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/sandbox"
	"github.com/towline-k8s/towline/test/internal/manifests"
)

// TestEgressGroup_Slow loses a node that has a replica and not the operator, and then restarts the other replica.
func TestEgressGroup_Slow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, lab.ClusterOptions{})
	check(t, w.cluster.Install(t.Context()))
	w.Apply(manifests.Group("out", "egress", 2), egressToLaptop("db", manifests.On("out")))
	w.AwaitCondition(&tsv1.ProxyGroup{}, "out", tsv1.ConditionProxyGroupReady, true)
	w.awaitPods()
	lost, survivor, leader := &corev1.Pod{}, &corev1.Pod{}, w.leader()
	w.Get(lost, ours("out-0"))
	w.Get(survivor, ours("out-1"))
	if lost.Spec.NodeName == leader.Spec.NodeName {
		lost, survivor = survivor, lost
	}
	service := w.serviceBehind("db")
	w.awaitEndpoints(service, lost, survivor)

	loads := w.startLoads([]path{{"egress on a group", true, w.throughGroup(survivor.Spec.NodeName, "db")}}, briefly)
	w.hold(lost.Name)
	check(t, w.cluster.Node(lost.Spec.NodeName).Lose())
	w.note(lost.Spec.NodeName + " is gone")
	w.AwaitObject(lost, ours(lost.Name), func() bool { return state.NodeSilent(lost) })
	w.awaitEndpoints(service, survivor)
	w.note("its replica is no endpoint")
	w.AwaitCondition(&tsv1.ProxyGroup{}, "out", tsv1.ConditionProxyGroupReady, false, lost.Spec.NodeName)
	w.endLoads(loads)

	w.checkCheckpoint(survivor, service)
}

// awaitEndpoints waits until a Service in the operator's namespace leads to exactly these Pods.
func (w world) awaitEndpoints(service *corev1.Service, pods ...*corev1.Pod) {
	w.T.Helper()
	slice := &discoveryv1.EndpointSlice{}
	w.AwaitObject(slice, ours(service.Name+"-ipv4"), func() bool {
		return len(slice.Endpoints) == len(pods) && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return !slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.TargetRef.UID == pod.UID })
		})
	})
}

// checkCheckpoint kills a replica's container while the API server is away. The next serves from what is in /dev/shm.
func (w world) checkCheckpoint(pod *corev1.Pod, service *corev1.Service) {
	ctx, node := w.T.Context(), w.cluster.Node(pod.Spec.NodeName)
	address := net.JoinHostPort(pod.Status.PodIP, service.Spec.Ports[0].TargetPort.String())
	direct := []path{{name: pod.Name, request: w.get(node.DialContext, "http://"+address, laptopGreeting)}}
	w.awaitPaths(direct)

	w.cluster.StopAPIServer()
	container := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	kill, err := node.Command(ctx, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", container)
	check(w.T, err)
	_, err = sandbox.Output(kill)
	check(w.T, err)
	w.note("its container is killed")
	w.awaitPaths(direct)
	w.note("it serves again")

	check(w.T, w.cluster.StartAPIServer(ctx))
	w.Eventually(func(ctx context.Context) error {
		log, err := w.cluster.Kubectl(ctx, "logs", "--namespace="+pod.Namespace, pod.Name)
		if err == nil && !strings.Contains(log, "serving what the last container did") {
			err = fmt.Errorf("the log names no checkpoint:\n%s", log)
		}
		return err
	})
}
