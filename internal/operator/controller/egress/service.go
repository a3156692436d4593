package egress

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/upstream"
)

const (
	serviceTypeEgress = "egress"
	healthPortName    = "tailscale-health-check"
	unnamedPortName   = "tailscale-unnamed"
)

// serviceName differs from the name of the same Service's private fleet, so
// that both can exist while traffic moves from one to the other.
func serviceName(source client.ObjectKey) string {
	return names.Child(serviceTypeEgress, source.Namespace, source.Name)
}

// objectLabels leave out names.LabelFleet: the Service outlives a change of group.
func objectLabels(e *towlinev1.Exposure) map[string]string {
	parent := render.Parent{Type: names.ParentService, Namespace: e.Spec.Source.Namespace, Name: e.Spec.Source.Name}
	return labels.Merge(parent.Labels(), labels.Set{names.LabelProxyGroup: e.Spec.Fleet, names.LabelServiceType: serviceTypeEgress})
}

// servicePorts are the user's ports, and one through which the gate and the
// drain see where the Service's traffic goes.
func servicePorts(egress *towlinev1.Egress) []corev1.ServicePort {
	var ports []corev1.ServicePort
	for _, p := range egress.Ports {
		name := cmp.Or(p.Name, unnamedPortName)
		if name == healthPortName {
			name += "-declared"
		}
		ports = append(ports, corev1.ServicePort{Name: name, Protocol: p.Protocol, Port: p.Port, TargetPort: intstr.FromInt32(p.PodPort)})
	}
	return append(ports, corev1.ServicePort{
		Name: healthPortName, Protocol: corev1.ProtocolTCP, Port: wire.EgressHealthPort(egress.Ports),
		TargetPort: intstr.FromInt32(wire.HealthPort),
	})
}

// ensureService keeps the ClusterIP Service, whose address clients may have
// cached. It replaces the list of ports whole: an apply would leave those that
// Tailscale's operator wrote.
func (m *Manager) ensureService(ctx context.Context, e *towlinev1.Exposure) (*corev1.Service, error) {
	source := sourceKey(&e.Spec)
	services, err := m.services(ctx, source, e.Status.ClusterName)
	if err != nil {
		return nil, err
	}
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: serviceName(source)}}
	for i := range services {
		// Records need no finalizer here, and nothing else would release this one.
		if err := kube.RemoveFinalizers(ctx, m.client, &services[i], upstream.FinalizerRecords); err != nil {
			return nil, err
		}
	}
	if len(services) > 0 {
		svc = &services[0]
		for _, stale := range services[1:] {
			if err := m.removeService(ctx, stale.Name); err != nil {
				return nil, err
			}
		}
	}
	return svc, m.Write(ctx, svc, objectLabels(e), func() {
		svc.Spec.Ports = servicePorts(e.Spec.Egress)
		svc.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	})
}

// services lists the ClusterIP Services of a user's Service, the live one
// first. Tailscale's operator leaves one behind on each change of group.
func (m *Manager) services(ctx context.Context, source client.ObjectKey, inUse string) ([]corev1.Service, error) {
	var list corev1.ServiceList
	if err := m.client.List(ctx, &list, client.MatchingFields{indexSource: source.String()}); err != nil {
		return nil, fmt.Errorf("finding the Service behind %s: %w", source, err)
	}
	// Labels can be edited away, so the names that it can have count too.
	nameInUse, _, _ := strings.Cut(inUse, ".")
	for _, name := range []string{serviceName(source), nameInUse} {
		if name == "" || slices.ContainsFunc(list.Items, func(s corev1.Service) bool { return s.Name == name }) {
			continue
		}
		var svc corev1.Service
		if err := m.client.Get(ctx, m.key(name), &svc); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading Service %s: %w", name, err)
		} else if err == nil && couldLeadTo(&svc, source) {
			list.Items = append(list.Items, svc)
		}
	}
	if len(list.Items) > 1 && inUse == "" {
		user := &corev1.Service{}
		if err := m.client.Get(ctx, source, user); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading Service %s: %w", source, err)
		}
		inUse = user.Spec.ExternalName
	}
	slices.SortFunc(list.Items, func(a, b corev1.Service) int { return cmp.Compare(a.Name, b.Name) })
	if i := slices.IndexFunc(list.Items, func(s corev1.Service) bool { return strings.HasPrefix(inUse, s.Name+".") }); i > 0 {
		list.Items[0], list.Items[i] = list.Items[i], list.Items[0]
	}
	return list.Items, nil
}

// couldLeadTo reports whether nothing about a Service says that it is for something else than source.
func couldLeadTo(svc *corev1.Service, source client.ObjectKey) bool {
	for key, want := range (render.Parent{Type: names.ParentService, Namespace: source.Namespace, Name: source.Name}).Labels() {
		if have, set := svc.Labels[key]; set && have != want && key != names.LabelManaged {
			return false
		}
	}
	return len(svc.Spec.Selector) == 0 && svc.Spec.ExternalName == ""
}

// Remove deletes what Route and Point made for an Exposure.
func (m *Manager) Remove(ctx context.Context, e *towlinev1.Exposure) error {
	if e.Spec.Egress == nil {
		return nil
	}
	m.edits.Delete(e.Name)
	if err := m.removeAlias(ctx, sourceKey(&e.Spec), e); err != nil || !onGroup(&e.Spec) {
		return err
	}
	services, err := m.services(ctx, sourceKey(&e.Spec), e.Status.ClusterName)
	if err != nil {
		return err
	}
	// A Service made a moment ago is not in the cache.
	doomed := []string{serviceName(sourceKey(&e.Spec))}
	for _, svc := range services {
		doomed = append(doomed, svc.Name)
	}
	for _, name := range slices.Compact(doomed) {
		if err := m.removeService(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// removeService deletes the slices first, since the Service is how they are found.
func (m *Manager) removeService(ctx context.Context, name string) error {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: m.Namespace, Name: name} }
	for _, obj := range []client.Object{
		&discoveryv1.EndpointSlice{ObjectMeta: named(sliceName(name, corev1.IPv4Protocol))},
		&discoveryv1.EndpointSlice{ObjectMeta: named(sliceName(name, corev1.IPv6Protocol))},
		&corev1.Service{ObjectMeta: named(name)},
	} {
		if err := m.client.Delete(ctx, obj); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting %s: %w", obj.GetName(), err)
		}
	}
	return nil
}

// Write edits obj and adds labels, and then creates it or stores any change.
func (m *Manager) Write(ctx context.Context, obj client.Object, added labels.Set, edit func()) error {
	change := func() {
		obj.SetLabels(labels.Merge(obj.GetLabels(), added))
		edit()
	}
	if obj.GetResourceVersion() != "" {
		return kube.Update(ctx, m.client, obj, change)
	}
	change()
	if err := m.client.Create(ctx, obj); err != nil {
		return fmt.Errorf("creating %s: %w", obj.GetName(), err)
	}
	return nil
}
