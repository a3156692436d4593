package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/lab"
)

// Run it with -wait-scale 1 for the times of a real install.
func TestStatusFollowsTrafficWithinAMinute_Slow(t *testing.T) {
	s := newWorld(t, worldOptions{}).scene(t, "app")
	s.sideBySide(5, parts{
		"a wrong targetPort":             wrongTargetPort,
		"a NetworkPolicy":                blockedBackend,
		"a closed egress port":           closedEgressPort,
		"a standalone proxy's uplink":    standaloneLosesUplink,
		"the uplinks of an egress group": egressGroupLosesUplinks,
	})
}

// withinAMinute fails the test unless a wait ends in the time that is promised.
func (s *scene) withinAMinute(what string, await func()) {
	s.t.Helper()
	began := time.Now()
	await()
	took := time.Since(began).Round(time.Second)
	if s.t.Logf("%s after %s", what, took); took > time.Minute {
		s.t.Error("that is more than a minute")
	}
}

func (s *scene) cutUplink(pod string) (heal func() error) {
	s.t.Helper()
	found := &corev1.Pod{}
	s.get(found, s.ours(pod))
	heal, err := s.cluster.CutUplink(netip.MustParseAddr(found.Status.PodIP))
	check(s.t, err)
	return heal
}

func wrongTargetPort(s *scene) {
	service := func(targetPort int) string {
		return tailnetService("wrong", fmt.Sprintf(ourLoadBalancer+"selector: {app: wrong}, ports: [{port: 80, targetPort: %d}]", targetPort))
	}
	s.apply(appPods("wrong", 1), service(8080))
	url := appAt(s.user().resolve("wrong")[0], 80)
	s.awaitApp(url, "wrong")
	s.awaitProxyCondition("wrong", true)
	defer s.watchRestarts(s.servingFleet(towlinev1.SourceService, "wrong"))()

	s.apply(service(8081))
	s.withinAMinute("not ready", func() {
		s.eventually(func(ctx context.Context) error {
			if _, err := s.fetch(ctx, url); err == nil {
				return fmt.Errorf("%s still answers", url)
			}
			return nil
		})
		if svc := s.awaitProxyCondition("wrong", false, "refuses connections", "targetPort"); len(svc.Status.LoadBalancer.Ingress) == 0 {
			s.t.Error("the address was withdrawn")
		}
	})
	s.awaitEvent(&corev1.Service{}, "wrong", string(reason.BackendFailing))
	s.apply(service(8080))
	s.withinAMinute("ready", func() { s.awaitProxyCondition("wrong", true) })
}

func blockedBackend(s *scene) {
	s.apply(group("in", "ingress", 2), backend("walled"), ingress("walled", toService("walled"), on("in")))
	s.awaitApp(s.url("walled", "/"), "walled")
	s.exposure(towlinev1.SourceIngress, "walled", onEveryReplica)
	defer s.watchRestarts("in")()

	s.apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: wall},
  spec: {podSelector: {matchLabels: {app: walled}}, policyTypes: [Ingress]}}`)
	s.withinAMinute("not ready", func() {
		// Only requests that are further apart than a backend's connection may idle meet the policy.
		load := s.startProbes(5*time.Second, func(ctx context.Context) error { _, err := s.fetch(ctx, s.url("walled", "/")); return err })
		defer load.end()
		s.exposure(towlinev1.SourceIngress, "walled", func(e *towlinev1.Exposure) bool {
			return e.Status.Problem.Blocks() && strings.Contains(e.Status.Problem.Message, "NetworkPolicy") && e.Status.Serving == 2
		})
	})
	s.awaitStatus(s.url("walled", "/"), http.StatusBadGateway)
	s.awaitEvent(&networkingv1.Ingress{}, "walled", string(reason.BackendFailing), "NetworkPolicy")
	s.remove(&networkingv1.NetworkPolicy{}, "wall")
	s.withinAMinute("ready", func() { s.exposure(towlinev1.SourceIngress, "walled", onEveryReplica) })
}

func closedEgressPort(s *scene) {
	peer, pod := s.egressPeer(lab.ClientOptions{Hostname: "shut"}), s.clientPod("shut-client")
	s.apply(group("shut", "egress", 2), egressTo("shut", peer.FQDN, []string{"7001"}, on("shut")))
	s.awaitEgress("shut", 2)
	s.withinAMinute("not ready", func() {
		load := s.startProbes(time.Second, func(ctx context.Context) error {
			return pod.try(ctx, 2*time.Second, "tcp", "shut."+s.ns+".svc.cluster.local.:7001", "shut")
		})
		defer load.end()
		s.awaitCondition(&corev1.Service{}, "shut", tsv1.ConditionEgressSvcReady, false, "port 7001/TCP", "the port is closed")
	})
	s.announce(peer.Netns, "shut", 7001)
	s.withinAMinute("ready", func() { s.awaitEgress("shut", 2) })
}

func standaloneLosesUplink(s *scene) {
	s.apply(appPods("lone", 1), tailnetService("lone", toApp("lone")))
	s.awaitProxyCondition("lone", true)
	fleet := s.servingFleet(towlinev1.SourceService, "lone")
	defer s.watchRestarts(fleet)()
	heal := s.cutUplink(fleet + "-0")
	s.withinAMinute("not ready", func() { s.awaitProxyCondition("lone", false, "gets no answer", "NAT gateway") })
	check(s.t, heal())
	s.withinAMinute("ready", func() { s.awaitProxyCondition("lone", true) })
}

func egressGroupLosesUplinks(s *scene) {
	peer, pod := s.egressPeer(lab.ClientOptions{Hostname: "peer"}), s.clientPod("client")
	s.apply(group("out", "egress", 2), egressTo("db", peer.FQDN, bothProtocols, on("out")))
	behind := s.behind(s.awaitEgress("db", 2))
	defer s.watchRestarts("out")()
	awaitEndpoints := func(want int) {
		slice := &discoveryv1.EndpointSlice{}
		s.awaitObject(slice, s.ours(behind.Name+"-ipv4"), func() bool { return len(slice.Endpoints) == want })
	}
	load := pod.stream("db", "peer")
	s.awaitMore(load, 20)
	load.end()

	healFirst := s.cutUplink("out-0")
	s.withinAMinute("out of traffic", func() {
		awaitEndpoints(1)
		s.awaitCondition(&tsv1.ProxyGroup{}, "out", tsv1.ConditionProxyGroupReady, false, "Pod out-0", "gets no answer")
	})
	s.awaitCondition(&corev1.Service{}, "db", tsv1.ConditionEgressSvcReady, true, "1 out of 2")

	healSecond := s.cutUplink("out-1")
	s.withinAMinute("not ready", func() {
		s.awaitCondition(&corev1.Service{}, "db", tsv1.ConditionEgressSvcReady, false, "gets no answer")
	})
	awaitEndpoints(2)
	check(s.t, healFirst())
	check(s.t, healSecond())
	s.withinAMinute("ready", func() { s.awaitEgress("db", 2) })
	pod.reaches("db."+s.ns+".svc.cluster.local.:7000", "peer")
}
