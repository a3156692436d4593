package kube_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/towline-k8s/towline/internal/kube"
)

func TestARefusedUpdateLeavesNoEdit(t *testing.T) {
	missing := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web", ResourceVersion: "1"}}
	if err := kube.AddFinalizer(t.Context(), fake.NewFakeClient(), missing, "example.com/hold"); err == nil || len(missing.Finalizers) > 0 {
		t.Errorf("got error %v and finalizers %q", err, missing.Finalizers)
	}
}

func TestLabelsComeBackToAnObjectThatHasNone(t *testing.T) {
	stripped := &corev1.Secret{}
	kube.AddLabels(stripped, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"fleet": "web"}}})
	if stripped.Labels["fleet"] != "web" {
		t.Errorf("the labels are %v", stripped.Labels)
	}
}
