package uninstall

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestOnlyOperatorPodsThatHaveNotEndedAreWaitedFor(t *testing.T) {
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{corev1.SchemeGroupVersion})
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	// A wait ends at once, with the context's error.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for phase, waits := range map[corev1.PodPhase]bool{corev1.PodRunning: true, corev1.PodFailed: false, corev1.PodSucceeded: false} {
		pod := decode[corev1.Pod](t,
			"{metadata: {name: operator-1, namespace: ts, labels: {app: operator}}, spec: {serviceAccountName: operator}}")
		pod.Status.Phase = phase
		c := fake.NewClientBuilder().WithRESTMapper(mapper).WithObjects(&pod).Build()
		p := &Plan{Options: Options{Namespace: "ts"}, client: c, found: &inventory{client: c, name: "operator"}}
		if err := p.stopOperator(ctx); (err != nil) != waits {
			t.Errorf("with a Pod in phase %s: got %v", phase, err)
		}
	}
}
