package controllers_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

// TestTailnetEgress is the only test with that kind, as all its objects share one pool.
func TestTailnetEgress(t *testing.T) {
	s, name := newScene(t, "wide")
	other := s.inNamespace(name + "-other")
	theWorld.proxies.match(s.Namespace, "a.example-net.ts.net", "b.example-net.ts.net", "Not a name", "short")
	theWorld.proxies.match(other.Namespace, "b.example-net.ts.net")
	s.Apply(manifests.TailnetEgress("hosts", "podSelector: {matchLabels: {uses: it}}, to: [{tag: 'tag:prod'}], ports: [{port: 9100}]"))
	other.Apply(manifests.TailnetEgress("hosts", "tags: ['tag:egress'], to: [{tag: 'tag:prod'}], ports: [{port: 53, protocol: UDP}]"))
	s.awaitEgress("hosts", true, "2 of 2 replicas")
	other.awaitEgress("hosts", true, "2 of 2 replicas")
	mine, theirs := s.awaitListed("a", "b"), other.awaitListed("b")
	if mine["b"] != theirs["b"] || mine["a"] == mine["b"] {
		t.Errorf("the peers are at %v and %v, want one address for each", mine, theirs)
	}
	s.awaitPeerPorts("b.example-net.ts.net", 53, 9100)

	s.checkCallers()
	s.checkOneMorePeer()
	other.checkBadEgress()

	other.Remove(&towlinev1.TailnetEgress{}, "hosts")
	s.awaitPeerPorts("b.example-net.ts.net", 9100)
	s.checkNamesOutlastReplicas()

	s.Remove(&towlinev1.TailnetEgress{}, "hosts")
	s.AwaitGone(&appsv1.StatefulSet{}, ours(names.EgressPool))
	for _, trace := range []string{name, names.EgressPool, "ts-hosts-", "ts-a-", "ts-b-"} {
		s.awaitNoTrace(trace)
	}
	s.AwaitGone(&corev1.Service{}, "hosts")
	s.AwaitGone(&corev1.Service{}, "hosts-proxy")
	s.awaitListed()
}

func (s scene) awaitEgress(name string, ready bool, texts ...string) {
	s.T.Helper()
	s.AwaitCondition(&towlinev1.TailnetEgress{}, name, towlinev1.ConditionReady, ready, texts...)
}

// awaitListed waits until the headless Service "hosts" has exactly these hostnames, and gives their addresses.
func (s scene) awaitListed(hostnames ...string) (addresses map[string]string) {
	s.T.Helper()
	s.Eventually(func(ctx context.Context) error {
		var list discoveryv1.EndpointSliceList
		err := s.Client.List(ctx, &list, client.InNamespace(s.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: "hosts"})
		addresses = map[string]string{}
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				addresses[*endpoint.Hostname] = endpoint.Addresses[0]
			}
		}
		if got := slices.Sorted(maps.Keys(addresses)); err == nil && !slices.Equal(got, hostnames) {
			return fmt.Errorf("%s lists %q, want %q", s.Namespace, got, hostnames)
		}
		return err
	})
	return addresses
}

func (s scene) awaitPeerPorts(peer string, want ...int32) {
	s.T.Helper()
	s.Eventually(func(ctx context.Context) error {
		var list corev1.ServiceList
		err := s.Client.List(ctx, &list, client.InNamespace(lab.Namespace))
		var got []int32
		podPorts := map[int32]bool{}
		for _, svc := range list.Items {
			for _, port := range wire.PeerPortsOf(&svc) {
				if podPorts[port.PodPort] {
					s.T.Fatalf("Pod port %d is given out twice", port.PodPort)
				}
				if podPorts[port.PodPort] = true; port.Peer == peer {
					got = append(got, port.Port)
				}
			}
		}
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("%s has the ports %v, want %v", peer, got, want)
		}
		return err
	})
}

func (s scene) checkCallers() {
	awaitCallers := func(want string) {
		s.T.Helper()
		s.Exposure(towlinev1.SourceTailnetEgress, "hosts", func(e *towlinev1.Exposure) bool {
			return fmt.Sprint(e.Spec.WideEgress.Callers) == want
		})
	}
	setStatus := func(name string, phase corev1.PodPhase, address string) {
		pod := &corev1.Pod{}
		s.Get(pod, name)
		must.Succeed(s.T, kube.UpdateStatus(s.T.Context(), s.Client, pod, func() {
			pod.Status.Phase, pod.Status.PodIP, pod.Status.PodIPs = phase, address, []corev1.PodIP{{IP: address}}
		}))
	}
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {uses: %s}}, " +
		"spec: {hostNetwork: %t, containers: [{name: c, image: i}]}}"
	s.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}", fmt.Sprintf(pod, "job", "it", false),
		fmt.Sprintf(pod, "bystander", "nothing", false), fmt.Sprintf(pod, "on-host", "it", true))
	setStatus("bystander", corev1.PodRunning, "192.0.2.2")
	setStatus("on-host", corev1.PodRunning, "192.0.2.3")
	setStatus("job", corev1.PodRunning, "192.0.2.1")
	awaitCallers("[{job [192.0.2.1]}]")

	// A mistake elsewhere in the object must not freeze the list.
	s.Patch(&towlinev1.TailnetEgress{}, "hosts", `{"spec": {"exitNode": "no such thing"}}`)
	s.awaitEgress("hosts", false, "InvalidTailnetEgress", "spec.exitNode")
	setStatus("job", corev1.PodSucceeded, "192.0.2.1")
	awaitCallers("[]")
	s.Patch(&corev1.Pod{}, "bystander", `{"metadata": {"labels": {"uses": "it"}}}`)
	awaitCallers("[{bystander [192.0.2.2]}]")
	s.awaitListed("a", "b")
	s.Patch(&towlinev1.TailnetEgress{}, "hosts", `{"spec": {"exitNode": null}}`)
	s.awaitEgress("hosts", true)
}

// checkOneMorePeer finds that another peer's Service and endpoints stay as they are.
func (s scene) checkOneMorePeer() {
	versions := func() string {
		svc, slice, name := &corev1.Service{}, &discoveryv1.EndpointSlice{}, ours(names.Child(names.ParentPeer, "a.example-net.ts.net", "a"))
		s.Get(svc, name)
		s.Get(slice, name+".pods")
		return svc.ResourceVersion + " " + slice.ResourceVersion
	}
	before := versions()
	theWorld.proxies.match(s.Namespace, "a.example-net.ts.net", "b.example-net.ts.net", "c.example-net.ts.net")
	s.awaitListed("a", "b", "c")
	te := &towlinev1.TailnetEgress{}
	s.AwaitObject(te, "hosts", func() bool { return te.Status.Peers == 3 && te.Status.Pods == 1 && len(te.Status.Devices) == 2 })
	theWorld.proxies.match(s.Namespace, "a.example-net.ts.net", "b.example-net.ts.net")
	s.awaitListed("a", "b")
	s.awaitNoTrace("ts-c-")
	if after := versions(); after != before {
		s.T.Errorf("the versions of another peer went from %s to %s", before, after)
	}
}

func (s scene) checkBadEgress() {
	const toRange = "to: [{cidr: 192.168.77.0/24}]"
	s.Apply(manifests.AppService("taken"), manifests.TailnetEgress("taken", toRange), manifests.TailnetEgress("hosts-proxy", toRange))
	s.awaitEgress("taken", false, "NameInUse", "Service "+s.Namespace+"/taken")
	s.awaitEgress("hosts-proxy", false, "NameInUse", "choose another name")
	s.Remove(&towlinev1.TailnetEgress{}, "hosts-proxy")
	s.AwaitGone(&corev1.Service{}, "hosts-proxy-proxy")

	// No controller counts here, so the test says that the quota is used up.
	s.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {services: 1}}}")
	quota, one := &corev1.ResourceQuota{}, corev1.ResourceList{corev1.ResourceServices: resource.MustParse("1")}
	s.Get(quota, "few")
	must.Succeed(s.T, kube.UpdateStatus(s.T.Context(), s.Client, quota, func() { quota.Status.Hard, quota.Status.Used = one, one }))
	s.Eventually(func(ctx context.Context) error {
		trial := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		if trial.Namespace, trial.Name = s.Namespace, "trial"; s.Client.Create(ctx, trial, client.DryRunAll) == nil {
			return fmt.Errorf("quota %s is not enforced yet", quota.Name)
		}
		return nil
	})
	s.Remove(&corev1.Service{}, "taken")
	s.awaitEgress("taken", false, "ServiceRefused", "exceeded quota")
	s.Remove(quota, "few")
	s.awaitEgress("taken", true)
	s.Remove(&towlinev1.TailnetEgress{}, "taken")
	s.awaitEgress("hosts", true)
}

// checkNamesOutlastReplicas replaces both Pods by ones that report nothing.
func (s scene) checkNamesOutlastReplicas() {
	before, pods := s.awaitListed("a", "b"), wire.Assignment{Pod: names.EgressPool}.Pods()
	for _, name := range pods {
		theWorld.proxies.set(name, quirk{stalled: true})
		s.Remove(&corev1.Pod{}, ours(name))
	}
	s.awaitEgress("hosts", false)
	for _, name := range pods {
		theWorld.proxies.set(name, quirk{})
	}
	s.awaitEgress("hosts", true, "2 of 2 replicas")
	if after := s.awaitListed("a", "b"); !maps.Equal(after, before) {
		s.T.Errorf("the peers went from %v to %v", before, after)
	}
}
