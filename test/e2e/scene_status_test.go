package e2e_test

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// This file waits for what the operator says: conditions, events and Exposures.

// awaitCondition waits until a condition has the status, and its reason and
// message together contain each text. It leaves the object in obj.
func (s *scene) awaitCondition(obj client.Object, name, conditionType string, status bool, texts ...string) metav1.Condition {
	s.t.Helper()
	var found metav1.Condition
	s.eventually(func(ctx context.Context) error {
		reflect.ValueOf(obj).Elem().SetZero()
		if err := s.cluster.Client.Get(ctx, s.key(obj, name), obj); err != nil {
			return err
		}
		c := meta.FindStatusCondition(conditionsOf(obj), conditionType)
		if c == nil || (c.Status == metav1.ConditionTrue) != status || !containsAll(c.Reason+" "+c.Message, texts) ||
			(c.ObservedGeneration != 0 && c.ObservedGeneration != obj.GetGeneration()) {
			return fmt.Errorf("%s of %s is %+v, want %t with %q", conditionType, name, c, status, texts)
		}
		found = *c
		return nil
	})
	return found
}

func conditionsOf(obj runtime.Object) []metav1.Condition {
	if svc, ok := obj.(*corev1.Service); ok {
		return svc.Status.Conditions
	}
	return *obj.(interface{ Conditions() *[]metav1.Condition }).Conditions()
}

// awaitEvent waits for an event about the object whose type, reason and
// message together contain each text.
func (s *scene) awaitEvent(obj client.Object, name string, texts ...string) {
	s.t.Helper()
	s.get(obj, name)
	s.eventually(func(ctx context.Context) error {
		events, err := s.eventsAbout(ctx, obj)
		if err != nil {
			return err
		}
		var seen []string
		for _, e := range events {
			if seen = append(seen, e.Type+" "+e.Reason+" "+e.Message); containsAll(seen[len(seen)-1], texts) {
				return nil
			}
		}
		return fmt.Errorf("no event about %s has %q; there are %q", name, texts, seen)
	})
}

// eventsAbout lists the events about an object that has been read. It names
// their namespace, as the API server has no index and decodes every event there.
func (s *scene) eventsAbout(ctx context.Context, obj client.Object) ([]corev1.Event, error) {
	var events corev1.EventList
	err := s.cluster.Client.List(ctx, &events, client.InNamespace(cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault)),
		client.MatchingFields{"involvedObject.uid": string(obj.GetUID())})
	return events.Items, err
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

// exposure waits for the one Exposure of an object in the scene, and until accept takes it.
func (s *scene) exposure(kind towlinev1.SourceKind, name string, accept func(*towlinev1.Exposure) bool) *towlinev1.Exposure {
	s.t.Helper()
	var found []towlinev1.Exposure
	s.eventually(func(ctx context.Context) error {
		var list towlinev1.ExposureList
		if err := s.cluster.Client.List(ctx, &list); err != nil {
			return err
		}
		found = slices.DeleteFunc(list.Items, func(e towlinev1.Exposure) bool {
			source := e.Spec.Source
			return source.Kind != kind || source.Name != name || (source.Namespace != "" && source.Namespace != s.ns)
		})
		if len(found) != 1 {
			return fmt.Errorf("%s %s has %d Exposures", kind, name, len(found))
		}
		if status := found[0].Status; !accept(&found[0]) {
			return fmt.Errorf("the Exposure of %s %s has status %+v", kind, name, describe(status))
		}
		return nil
	})
	return &found[0]
}

// onEveryReplica accepts an Exposure that its whole fleet serves.
func onEveryReplica(e *towlinev1.Exposure) bool {
	return e.Ready() && e.Status.Serving == e.Status.Replicas
}

// servingFleet waits until every replica serves an object, and names their fleet.
func (s *scene) servingFleet(kind towlinev1.SourceKind, name string) string {
	s.t.Helper()
	return s.exposure(kind, name, onEveryReplica).Spec.Fleet
}
