// Package egress is the cluster's side of egress: it gives out Pod ports,
// keeps the Service and EndpointSlices that lead to a group's Pods, and points
// the user's Service at them. The exposure and source controllers call it.
package egress

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// +kubebuilder:rbac:namespace=tailscale,groups=discovery.k8s.io,resources=endpointslices,verbs=create;patch;delete

// OpenShift asks for this right of whoever writes Pods' addresses into an EndpointSlice.
// +kubebuilder:rbac:namespace=tailscale,groups=discovery.k8s.io,resources=endpointslices/restricted,verbs=create

// indexSource finds the ClusterIP Services that were made for a user's Service.
const indexSource = "egress.source"

// Manager looks after every egress Service. One must not be worked on twice at once.
type Manager struct {
	render.Install
	client client.Client
	// ClusterDomain is such as cluster.local.
	ClusterDomain string
	// Events is for users' Services.
	Events *kube.Events
	ports  *Ports
	// edits holds an edit for the last generation that was seen of each Exposure.
	edits sync.Map
}

// NewManager returns a Manager. The cache behind c needs Register.
func NewManager(c client.Client, install render.Install, clusterDomain string) *Manager {
	return &Manager{Install: install, client: c, ClusterDomain: clusterDomain, ports: newPorts(c, install.Scale)}
}

// Register adds the Manager's indexes, and has it told of ports that fall free.
func (m *Manager) Register(ctx context.Context, informers cache.Informers) error {
	exposures, err := informers.GetInformer(ctx, &towlinev1.Exposure{})
	if err != nil {
		return fmt.Errorf("watching Exposures: %w", err)
	}
	services, err := informers.GetInformer(ctx, &corev1.Service{})
	if err != nil {
		return fmt.Errorf("watching Services: %w", err)
	}
	rest := func(obj any) {
		if gone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
			obj = gone.Obj
		}
		if old, ok := obj.(client.Object); ok && old.GetNamespace() == m.Namespace {
			m.ports.rest(old)
		}
	}
	resting := toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, _ any) { rest(old) }, DeleteFunc: rest}
	_, err = exposures.AddEventHandler(resting)
	_, servicesErr := services.AddEventHandler(resting)
	return errors.Join(err, servicesErr,
		kube.Index(ctx, informers, &corev1.Service{}, indexPodPort, func(svc *corev1.Service) []string {
			if svc.Namespace != m.Namespace {
				return nil
			}
			return podPortKeys(svc)
		}),
		informers.IndexField(ctx, &towlinev1.Exposure{}, indexPodPort, podPortKeys),
		kube.Index(ctx, informers, &corev1.Service{}, indexSource, m.sourceKeys))
}

func (m *Manager) sourceKeys(svc *corev1.Service) []string {
	if source, ok := m.SourceOf(svc); ok && svc.Labels[names.LabelServiceType] == serviceTypeEgress {
		return []string{source.String()}
	}
	return nil
}

// SourceOf names the user's Service that a Service or EndpointSlice of this package was made for.
func (m *Manager) SourceOf(obj client.Object) (client.ObjectKey, bool) {
	labels := obj.GetLabels()
	ours := labels[names.LabelServiceType] == serviceTypeEgress || labels[names.LabelParentType] == parentAlias
	return client.ObjectKey{Namespace: labels[names.LabelParentNamespace], Name: labels[names.LabelParent]},
		ours && obj.GetNamespace() == m.Namespace && labels[names.LabelManaged] == "true"
}

// AssignPorts fills in the Pod ports of a spec for egress through a group or the egress pool, and
// ignores any other. current is the Exposure that spec will replace, or nil.
func (m *Manager) AssignPorts(ctx context.Context, spec *towlinev1.ExposureSpec, current *towlinev1.Exposure) (err error) {
	if wide := spec.WideEgress; wide != nil {
		if current != nil && current.Spec.WideEgress != nil {
			wide.ProxyPort = current.Spec.WideEgress.ProxyPort
		} else {
			wide.ProxyPort, err = m.ports.inEgressPool(ctx, sourceKey(spec))
		}
		return err
	}
	if !onGroup(spec) {
		return nil
	}
	if current != nil && onGroup(&current.Spec) {
		return m.ports.assign(ctx, spec, current.Spec.Egress.Ports)
	}
	// Pods of Tailscale's operator may still serve the ports that it chose.
	services, err := m.services(ctx, sourceKey(spec), "")
	if err != nil {
		return err
	}
	var inherited []towlinev1.EgressPort
	if len(services) > 0 {
		for _, port := range services[0].Spec.Ports {
			if port.Name != healthPortName {
				inherited = append(inherited, towlinev1.EgressPort{Protocol: port.Protocol, Port: port.Port, PodPort: port.TargetPort.IntVal})
			}
		}
	}
	return m.ports.assign(ctx, spec, inherited)
}

// PeerPort gives out a Pod port of the egress pool, for a peer's Service.
func (m *Manager) PeerPort(ctx context.Context, service client.ObjectKey) (int32, error) {
	return m.ports.inEgressPool(ctx, service)
}

// ClusterName is the DNS name of a Service in the operator's namespace.
func (m *Manager) ClusterName(service string) string {
	return service + "." + m.Namespace + ".svc." + m.ClusterDomain
}

func (m *Manager) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: m.Namespace, Name: name}
}
