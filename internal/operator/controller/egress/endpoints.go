package egress

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
)

// editGrace is how long endpoints outlast an edit that no replica has answered.
// Proxies keep a removed port open for longer than this.
const editGrace = 20 * time.Second

// Route is how Pods reach an egress target.
type Route struct {
	// ClusterName is empty until all that it leads through exists.
	ClusterName string
	// Unreachable counts the replicas that serve this generation, but lack an
	// address in one of the Service's families.
	Unreachable int32
}

// Route brings the cluster's path to an Exposure on a group up to date.
func (m *Manager) Route(ctx context.Context, e *towlinev1.Exposure, replicas state.Replicas) (Route, error) {
	confirmed := slices.DeleteFunc(replicas.Running(), func(r state.Replica) bool {
		entry, _ := r.Entry(e)
		return !entry.Serving
	})
	unchanged := Route{ClusterName: e.Status.ClusterName}
	svc, err := m.ensureService(ctx, e)
	if err != nil {
		return unchanged, err
	}
	keep := m.justEdited(e, replicas)
	for _, family := range svc.Spec.IPFamilies {
		if err := m.ensureSlice(ctx, e, svc, family, confirmed, keep); err != nil {
			return unchanged, err
		}
	}
	route := Route{ClusterName: m.ClusterName(svc.Name)}
	for _, r := range confirmed {
		if slices.ContainsFunc(svc.Spec.IPFamilies, func(f corev1.IPFamily) bool { return podAddress(r.Pod, f) == "" }) {
			route.Unreachable++
		}
	}
	return route, nil
}

// edit is a generation of an Exposure and when it was first seen.
type edit struct {
	revision string
	seen     time.Time
}

// justEdited reports whether the replicas have yet to answer a fresh
// generation. Emptying the slices for that moment would refuse connections on
// every edit, and on every move to another group.
func (m *Manager) justEdited(e *towlinev1.Exposure, replicas state.Replicas) bool {
	if slices.ContainsFunc(replicas.Running(), func(r state.Replica) bool { _, answered := r.Entry(e); return answered }) {
		m.edits.Store(e.Name, edit{revision: wire.Revision(e)})
		return false
	}
	known, ok := m.edits.Load(e.Name)
	if !ok || known.(edit).revision != wire.Revision(e) {
		known = edit{wire.Revision(e), time.Now()}
		m.edits.Store(e.Name, known)
	}
	return time.Since(known.(edit).seen) < m.Scale.Of(editGrace)
}

func sliceName(service string, family corev1.IPFamily) string {
	return service + "-" + strings.ToLower(string(family))
}

// ensureSlice makes the replicas the endpoints of one family. With keep, it
// only drops those endpoints of an existing slice whose Pod is leaving.
func (m *Manager) ensureSlice(ctx context.Context, e *towlinev1.Exposure, svc *corev1.Service,
	family corev1.IPFamily, replicas state.Replicas, keep bool) error {
	slice := &discoveryv1.EndpointSlice{}
	key := m.key(sliceName(svc.Name, family))
	if err := m.client.Get(ctx, key, slice); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading EndpointSlice %s: %w", key.Name, err)
	}
	labels := objectLabels(e)
	labels[discoveryv1.LabelServiceName], labels[discoveryv1.LabelManagedBy] = svc.Name, "tailscale.com"
	return m.Write(ctx, slice, labels, func() {
		if keep && len(slice.Endpoints) > 0 {
			slice.Endpoints = slices.DeleteFunc(slice.Endpoints, func(ep discoveryv1.Endpoint) bool { return m.leaving(ctx, ep) })
			return
		}
		slice.Namespace, slice.Name, slice.AddressType = key.Namespace, key.Name, discoveryv1.AddressType(family)
		slice.Ports, slice.Endpoints = EndpointPorts(svc), Endpoints(replicas, family)
	})
}

// leaving is false for an endpoint of Tailscale's operator, which names no Pod.
func (m *Manager) leaving(ctx context.Context, ep discoveryv1.Endpoint) bool {
	if ep.TargetRef == nil {
		return false
	}
	pod := &corev1.Pod{}
	err := m.client.Get(ctx, m.key(ep.TargetRef.Name), pod, client.UnsafeDisableDeepCopy)
	return err != nil || pod.UID != ep.TargetRef.UID || pod.DeletionTimestamp != nil
}

// EndpointPorts are the ports of a Service's slices.
func EndpointPorts(svc *corev1.Service) []discoveryv1.EndpointPort {
	var ports []discoveryv1.EndpointPort
	for _, p := range svc.Spec.Ports {
		ports = append(ports, discoveryv1.EndpointPort{Name: &p.Name, Protocol: &p.Protocol, Port: &p.TargetPort.IntVal})
	}
	return ports
}

// Endpoints are ready whatever their Pods are: a Pod's gate waits for this traffic.
func Endpoints(replicas state.Replicas, family corev1.IPFamily) []discoveryv1.Endpoint {
	var all []discoveryv1.Endpoint
	for _, r := range replicas {
		if address := podAddress(r.Pod, family); address != "" {
			all = append(all, discoveryv1.Endpoint{
				Addresses:  []string{address},
				Hostname:   new(string(r.Pod.UID)),
				TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: r.Pod.Namespace, Name: r.Pod.Name, UID: r.Pod.UID},
				Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			})
		}
	}
	return all
}

func podAddress(pod *corev1.Pod, family corev1.IPFamily) string {
	for _, ip := range pod.Status.PodIPs {
		if addr, err := netip.ParseAddr(ip.IP); err == nil && addr.Is4() == (family == corev1.IPv4Protocol) {
			return addr.String()
		}
	}
	return ""
}
