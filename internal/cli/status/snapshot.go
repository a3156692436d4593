// Package status tells what a cluster exposes and how each thing is doing. It
// only reads, and makes do with whatever the user is allowed to read.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/installed"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/workload"
	gatewayapi "github.com/towline-k8s/towline/internal/translate/gateway"
	"github.com/towline-k8s/towline/internal/upstream"
)

// Kind is a kind of object that a Snapshot holds.
type Kind = towlinev1.SourceKind

// The kinds besides those that become Exposures.
const (
	KindDeployment   Kind = "Deployment"
	KindExposure     Kind = "Exposure"
	kindEvent        Kind = "Event"
	kindIngressClass Kind = "IngressClass"
	kindGatewayClass Kind = "GatewayClass"
	kindStatefulSet  Kind = "StatefulSet"
	kindPod          Kind = "Pod"
)

// Scope says where to look.
type Scope struct {
	// Namespace holds the users' objects. Empty means all namespaces.
	Namespace string
	// OperatorNamespace holds the installation.
	OperatorNamespace string
}

// feed is one listing that a Snapshot is made from.
type feed struct {
	kind      Kind
	list      client.ObjectList
	namespace string
	fields    string
}

func (s Scope) feeds() []feed {
	feeds := []feed{
		{KindDeployment, &appsv1.DeploymentList{}, s.OperatorNamespace, ""},
		{kindStatefulSet, &appsv1.StatefulSetList{}, s.OperatorNamespace, ""},
		{kindPod, &corev1.PodList{}, s.OperatorNamespace, ""},
		{KindExposure, &towlinev1.ExposureList{}, s.OperatorNamespace, ""},
		{towlinev1.SourceService, &corev1.ServiceList{}, s.Namespace, ""},
		{towlinev1.SourceIngress, &networkingv1.IngressList{}, s.Namespace, ""},
		{towlinev1.SourceGateway, &gatewayv1.GatewayList{}, s.Namespace, ""},
		{towlinev1.SourceTailnetEgress, &towlinev1.TailnetEgressList{}, s.Namespace, ""},
		{towlinev1.SourceConnector, &tsv1.ConnectorList{}, "", ""},
		{towlinev1.SourceProxyGroup, &tsv1.ProxyGroupList{}, "", ""},
		{KindOIDCClient, &towlinev1.OIDCClientList{}, s.Namespace, ""},
		{kindIngressClass, &networkingv1.IngressClassList{}, "", ""},
		{kindGatewayClass, &gatewayv1.GatewayClassList{}, "", ""},
		{kindEvent, &corev1.EventList{}, s.Namespace, "source=" + names.EventSource},
	}
	for _, kind := range gatewayapi.RouteKinds {
		feeds = append(feeds, feed{Kind(kind), gatewayapi.Definitions[kind].List.DeepCopyObject().(client.ObjectList), s.Namespace, ""})
	}
	return feeds
}

func (f feed) options(raw metav1.ListOptions) *client.ListOptions {
	raw.FieldSelector = f.fields
	return &client.ListOptions{Namespace: f.namespace, Limit: raw.Limit, Continue: raw.Continue, Raw: &raw}
}

// Snapshot is the objects that bear on what is exposed, at one moment.
type Snapshot struct {
	Scope
	// Operator is nil if its Deployment is missing or hidden.
	Operator *appsv1.Deployment
	// Installed reads that operator's Pod template, and Settings are its own or the defaults.
	Installed installed.Operator
	Settings  installed.Settings
	// Hidden has the kinds that the user may not list, and Unserved those that the cluster lacks.
	Hidden, Unserved map[Kind]bool

	// objects has no UID in its keys, and neither has exposures.
	objects   map[towlinev1.Source]client.Object
	exposures map[towlinev1.Source][]*towlinev1.Exposure
	events    map[types.UID][]*corev1.Event
	// sets has the StatefulSets that our operator has made, and pods their Pods, by fleet.
	sets map[string]*appsv1.StatefulSet
	pods map[string][]*corev1.Pod
}

func newSnapshot(scope Scope) *Snapshot {
	return &Snapshot{
		Scope: scope, Hidden: map[Kind]bool{}, Unserved: map[Kind]bool{},
		objects:   map[towlinev1.Source]client.Object{},
		exposures: map[towlinev1.Source][]*towlinev1.Exposure{},
		events:    map[types.UID][]*corev1.Event{},
		sets:      map[string]*appsv1.StatefulSet{},
		pods:      map[string][]*corev1.Pod{},
	}
}

// Read takes a Snapshot. A kind that the user may not list is noted, and is no error.
func Read(ctx context.Context, c client.Client, scope Scope) (*Snapshot, error) {
	feeds := scope.feeds()
	failures := make([]error, len(feeds))
	var listing sync.WaitGroup
	for i, f := range feeds {
		listing.Go(func() { failures[i] = c.List(ctx, f.list, f.options(metav1.ListOptions{})) })
	}
	listing.Wait()

	s := newSnapshot(scope)
	for i, f := range feeds {
		err := failures[i]
		switch {
		case apierrors.IsForbidden(err):
			s.Hidden[f.kind], err = true, nil
		case meta.IsNoMatchError(err), apierrors.IsNotFound(err):
			s.Unserved[f.kind], err = true, nil
		case err == nil:
			err = meta.EachListItem(f.list, func(obj runtime.Object) error {
				s.add(f.kind, obj.(client.Object))
				return nil
			})
		}
		if err != nil {
			return nil, fmt.Errorf("listing %s objects: %w", f.kind, err)
		}
	}
	s.readSettings(ctx, c)
	return s, nil
}

func (s *Snapshot) add(kind Kind, obj client.Object) {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		// While one operator replaces another under a new name, ours is the one to tell of.
		if (obj.Name == upstream.Operator || upstream.IsOperator(obj)) && (s.Operator == nil || installed.IsTowline(obj)) {
			s.Operator = obj
		}
	case *appsv1.StatefulSet:
		if obj.Annotations[workload.AnnotationAdmitted] != "" && obj.DeletionTimestamp == nil {
			s.sets[obj.Name] = obj
		}
	case *corev1.Pod:
		fleet := cmp.Or(upstream.FleetOf(obj), obj.Labels[names.LabelFleet])
		s.pods[fleet] = append(s.pods[fleet], obj)
	case *corev1.Event:
		s.events[obj.InvolvedObject.UID] = append(s.events[obj.InvolvedObject.UID], obj)
	case *towlinev1.Exposure:
		source := obj.Spec.Source
		source.UID = ""
		if s.Namespace == "" || source.Namespace == "" || source.Namespace == s.Namespace {
			s.exposures[source] = append(s.exposures[source], obj)
		}
	default:
		s.objects[towlinev1.Source{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}] = obj
	}
}

// Object gives one of the users' objects, or nil.
func (s *Snapshot) Object(source towlinev1.Source) client.Object { return s.objects[source] }

// Group gives a ProxyGroup, or nil.
func (s *Snapshot) Group(name string) *tsv1.ProxyGroup {
	group, _ := s.objects[towlinev1.Source{Kind: towlinev1.SourceProxyGroup, Name: name}].(*tsv1.ProxyGroup)
	return group
}

// Groups gives all ProxyGroups, by name.
func (s *Snapshot) Groups() []*tsv1.ProxyGroup {
	var groups []*tsv1.ProxyGroup
	for _, obj := range s.objects {
		if group, ok := obj.(*tsv1.ProxyGroup); ok {
			groups = append(groups, group)
		}
	}
	slices.SortFunc(groups, func(a, b *tsv1.ProxyGroup) int { return cmp.Compare(a.Name, b.Name) })
	return groups
}

// Events gives what the operator has recorded about an object, newest first.
func (s *Snapshot) Events(obj client.Object) []*corev1.Event {
	// Times are in whole seconds, and names end in the nanosecond of the first occurrence.
	return slices.SortedFunc(slices.Values(s.events[obj.GetUID()]), func(a, b *corev1.Event) int {
		return cmp.Or(b.LastTimestamp.Compare(a.LastTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
}

// readSettings follows the Deployment's variables to the Secrets and ConfigMaps that they name.
func (s *Snapshot) readSettings(ctx context.Context, c client.Client) {
	s.Installed = installed.From(c, s.OperatorNamespace, s.Operator)
	s.Settings = s.Installed.Settings(ctx)
}

// Blind reports whether the user may read nothing that says what is exposed.
func (s *Snapshot) Blind() bool {
	return s.Hidden[KindExposure] && s.Hidden[towlinev1.SourceService] && s.Hidden[towlinev1.SourceIngress] &&
		(s.Hidden[towlinev1.SourceGateway] || s.Unserved[towlinev1.SourceGateway])
}
