package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/wire"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/lab/control"
)

// This file holds what the tests of Services, standalone Ingresses and Connectors share.

// routedWorld has a dual-stack cluster and a laptop that accepts routes. Its
// tailnet is its own, so manifests can keep their everyday names and ranges.
var routedWorld = sync.OnceValues(func() (*world, error) {
	return startWorld(context.Background(), worldOptions{
		Cluster: lab.ClusterOptions{Family: lab.DualStack},
		Prepare: func(w *world) error {
			_, err := w.laptop.Tailscale(context.Background(), "set", "--accept-routes")
			return err
		},
	})
})

// newRoutedScene is newScene in routedWorld.
func newRoutedScene(t *testing.T, ns string) *scene {
	t.Helper()
	t.Parallel()
	w, err := routedWorld()
	check(t, err)
	s := w.scene(t, ns)
	t.Cleanup(s.clear)
	return s
}

// applyFromDisk applies manifests, with the scene's domain in place of the lab's first.
func (s *scene) applyFromDisk(paths ...string) {
	s.t.Helper()
	var manifests []string
	for _, path := range paths {
		content, err := os.ReadFile(path)
		check(s.t, err)
		manifests = append(manifests, strings.ReplaceAll(string(content), lab.Domain, s.tailnet.Domain()))
	}
	s.apply(manifests...)
}

const (
	examplesDir = "../../examples/"
	helloApp    = examplesDir + "quickstart/app.yaml"
)

// setAnnotation sets one annotation, or with "" removes it.
func (s *scene) setAnnotation(obj client.Object, name, key, value string) {
	s.t.Helper()
	encoded := "null"
	if value != "" {
		encoded = strconv.Quote(value)
	}
	s.patch(obj, name, fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, key, encoded))
}

// deviceCalled waits for a device, and until it has exactly these tags.
func (s *scene) deviceCalled(hostname string, tags ...string) (device control.Device) {
	s.t.Helper()
	s.eventually(func(context.Context) error {
		var found bool
		if device, found = s.tailnet.DeviceNamed(hostname); !found || !slices.Equal(slices.Sorted(slices.Values(device.Tags)), tags) {
			return fmt.Errorf("device %s: found %t with tags %v, want %v", hostname, found, device.Tags, tags)
		}
		return nil
	})
	return device
}

// servingFleet waits until every replica serves an object, and names their fleet.
func (s *scene) servingFleet(kind towlinev1.SourceKind, name string) string {
	s.t.Helper()
	return s.exposure(kind, name, onEveryReplica).Spec.Fleet
}

// watchRestarts returns a function that fails the test if a Pod that the fleet has now was restarted or replaced.
func (s *scene) watchRestarts(fleet string) (notRestarted func()) {
	before := s.pods(fleet)
	return func() {
		s.t.Helper()
		now := s.pods(fleet)
		maps.DeleteFunc(now, func(name string, _ incarnation) bool { _, known := before[name]; return !known })
		if len(before) == 0 || !maps.Equal(before, now) {
			s.t.Errorf("the Pods of %s were %v, and are %v", fleet, before, now)
		}
	}
}

// addressesOfPod waits for the addresses of the first Pod with a label.
func (s *scene) addressesOfPod(namespace, key, value string) (addrs []netip.Addr) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		var pods corev1.PodList
		if err := s.cluster.Client.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{key: value}); err != nil {
			return err
		}
		if len(pods.Items) == 0 || len(pods.Items[0].Status.PodIPs) == 0 {
			return fmt.Errorf("no Pod with %s=%s has an address", key, value)
		}
		for _, ip := range pods.Items[0].Status.PodIPs {
			addrs = append(addrs, netip.MustParseAddr(ip.IP))
		}
		return nil
	})
	return addrs
}

// serveEchoes runs the app's TCP and UDP echo on an address, in the network namespace of the calling thread.
func serveEchoes(t *testing.T, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = listener.Close() })
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = socket.Close() })
	go func() { _ = app.ServeTCPEcho(listener) }()
	go func() { _ = app.ServeUDPEcho(socket) }()
	return nil
}

// checkPodPortsHidden opens a port in each of a fleet's Pods, as a sidecar
// would. Neither that nor the proxy's own may answer at any of the addresses.
func (s *scene) checkPodPortsHidden(fleet string, addrs ...netip.Addr) {
	s.t.Helper()
	const sidecarPort = 7999
	for pod := range s.pods(fleet) {
		network, err := s.cluster.Agent.Network(s.cluster.Namespace, pod)
		check(s.t, err)
		check(s.t, network.Do(func() error { return serveEchoes(s.t, fmt.Sprint(":", sidecarPort)) }))
	}
	s.user().awaitClosed([]uint16{sidecarPort, wire.HealthPort}, addrs...)
}

// allowOnly narrows the tailnet's policy for a tag or Service: of all that it
// stands for, the laptop may reach one TCP port of the destination.
func (s *scene) allowOnly(restricted, destination string, port int) {
	s.t.Helper()
	check(s.t, s.tailnet.AddGrants(control.Grant{Src: []string{control.DefaultUser}, Dst: []string{destination}, Ports: []string{fmt.Sprint("tcp:", port)}}))
	check(s.t, s.tailnet.Restrict(restricted))
}

// awaitLoadBalancerEntries waits for a Service's status. Each entry is written "hostname ip".
func (s *scene) awaitLoadBalancerEntries(name string, want ...string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		svc := &corev1.Service{}
		if err := s.cluster.Client.Get(ctx, s.key(svc, name), svc); err != nil {
			return err
		}
		var got []string
		for _, entry := range svc.Status.LoadBalancer.Ingress {
			got = append(got, strings.TrimSpace(entry.Hostname+" "+entry.IP))
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the load balancer status of %s is %q, want %q", name, got, want)
		}
		return nil
	})
}

// warningsAbout lists the reasons of the warnings about an object that has been read.
func (s *scene) warningsAbout(obj client.Object) (reasons []string) {
	s.t.Helper()
	events, err := s.eventsAbout(s.t.Context(), obj)
	check(s.t, err)
	for _, event := range events {
		if event.Type == corev1.EventTypeWarning {
			reasons = append(reasons, event.Reason)
		}
	}
	return reasons
}

// appAt is the URL of the app's HTTP server at an address.
func appAt(addr netip.Addr, port uint16) string {
	return "http://" + netip.AddrPortFrom(addr, port).String()
}

// tailnetService is a Service with further fields in its spec, exposed under its own name.
func tailnetService(name, spec string, annotations ...string) string {
	annotations = append(annotations, `tailscale.com/expose: "true"`, "tailscale.com/hostname: "+name)
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, spec: {%s}}", name, strings.Join(annotations, ", "), spec)
}

// toApp is the spec of a Service for appPods: HTTP on 80, TCP and UDP echo on 7, and the PROXY header's reader on 8.
func toApp(name string) string {
	return fmt.Sprintf(`selector: {app: %s}, ports: [{name: http, port: 80, targetPort: 8080}, {name: proxy, port: 8, targetPort: 7001},
  {name: tcp, port: 7, targetPort: 7000}, {name: udp, port: 7, targetPort: 7000, protocol: UDP}]`, name)
}

const ourLoadBalancer = "type: LoadBalancer, loadBalancerClass: tailscale, "
