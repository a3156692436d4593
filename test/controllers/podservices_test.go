package controllers_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

func TestPodsOfAStatefulSetGetANameEach(t *testing.T) {
	s, name := newScene(t, "members")
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: db, annotations: {towline.dev/expose-pods: "true",
  tailscale.com/hostname: %s, towline.dev/allow: "tag:prod", example.com/tracking-id: db}},
  spec: {clusterIP: None, selector: {app: db}, ports: [{port: 5432}]}}`, name))
	s.AwaitEvent(&corev1.Service{}, "db", "Warning", `set spec.serviceName to "db"`)

	s.Apply(`{apiVersion: v1, kind: Service, metadata: {name: db-2-tailnet}, spec: {ports: [{port: 80}]}}`,
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: db, replicas: 2, ordinals: {start: 1},
  selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}}}`)
	s.AwaitEvent(&corev1.Service{}, "db", "Warning", "db-2-tailnet exists and belongs to something else")
	first := s.Exposure(towlinev1.SourceService, "db-1-tailnet", func(e *towlinev1.Exposure) bool { return e.Status.Published })
	if first.Status.FQDN != name+"-db-1."+theWorld.tailnet.Domain() || first.Spec.Forward.Access == nil {
		t.Errorf("the first Pod is served as %s, with the guard %+v", first.Status.FQDN, first.Spec.Forward.Guard)
	}
	child := &corev1.Service{}
	if s.Get(child, "db-1-tailnet"); child.Annotations["example.com/tracking-id"] != "" {
		t.Error("another program's annotation is copied")
	}
	s.Remove(&corev1.Service{}, "db-2-tailnet")
	s.AwaitEvent(&corev1.Service{}, "db", name+"-db-1, "+name+"-db-2")

	t.Log("a Pod that is scaled away keeps its name until it is gone")
	s.Apply(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: db, labels: {kubernetes.io/service-name: db}},
  addressType: IPv4, endpoints: [{addresses: [10.1.0.2], targetRef: {kind: Pod, name: db-2}}]}`)
	s.Patch(&appsv1.StatefulSet{}, "db", `{"spec": {"replicas": 3}}`)
	s.AwaitEvent(&corev1.Service{}, "db", name+"-db-3")
	s.Patch(&appsv1.StatefulSet{}, "db", `{"spec": {"replicas": 1}}`)
	s.AwaitGone(&corev1.Service{}, "db-3-tailnet")
	if s.Get(child, "db-2-tailnet"); child.DeletionTimestamp != nil {
		t.Error("the Service of a Pod that still runs is deleted")
	}
	s.Remove(&discoveryv1.EndpointSlice{}, "db")
	s.AwaitGone(&corev1.Service{}, "db-2-tailnet")

	s.SetAnnotation(&corev1.Service{}, "db", "tailscale.com/tags", "prod")
	s.AwaitEvent(&corev1.Service{}, "db", "Warning", "Service db-1-tailnet: ", `"prod"`)
	s.SetAnnotation(&corev1.Service{}, "db", "towline.dev/expose-pods", "")
	s.AwaitGone(&corev1.Service{}, "db-1-tailnet")
}
