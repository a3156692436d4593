package kube_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/kube"
)

// versioner takes every patch, and answers with the version that it is told to.
type versioner struct {
	client.Client
	next string
	sent int
}

func (v *versioner) Patch(_ context.Context, obj client.Object, _ client.Patch, _ ...client.PatchOption) error {
	v.sent++
	obj.SetResourceVersion(v.next)
	return nil
}

func (v *versioner) Status() client.SubResourceWriter { return statusVersioner{server: v} }

type statusVersioner struct {
	client.SubResourceWriter
	server *versioner
}

func (s statusVersioner) Patch(ctx context.Context, obj client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	return s.server.Patch(ctx, obj, patch)
}

func TestAWriteThatMustConflictIsNotSent(t *testing.T) {
	server := &versioner{}
	c := kube.SkipSuperseded(server)
	for _, step := range []struct {
		name     string
		write    func(context.Context, client.Client, client.Object, func()) error
		cached   metav1.ObjectMeta
		answered string
		sent     bool
	}{
		{"a first write", kube.Update, metav1.ObjectMeta{UID: "a", ResourceVersion: "1"}, "2", true},
		{"the same version again", kube.Update, metav1.ObjectMeta{UID: "a", ResourceVersion: "1"}, "", false},
		{"its status", kube.UpdateStatus, metav1.ObjectMeta{UID: "a", ResourceVersion: "1"}, "", false},
		{"another object", kube.Update, metav1.ObjectMeta{UID: "b", ResourceVersion: "1"}, "3", true},
		{"one that changes nothing", kube.Update, metav1.ObjectMeta{UID: "a", ResourceVersion: "2"}, "2", true},
		{"the version that it left", kube.UpdateStatus, metav1.ObjectMeta{UID: "a", ResourceVersion: "2"}, "4", true},
		{"the version before that status", kube.Update, metav1.ObjectMeta{UID: "a", ResourceVersion: "2"}, "", false},
	} {
		server.next, server.sent = step.answered, 0
		svc := &corev1.Service{ObjectMeta: step.cached}
		err := step.write(t.Context(), c, svc, func() { svc.Spec.ExternalName = "edited" })
		if (server.sent == 1) != step.sent || (err == nil) != step.sent || kube.Outdated(err) == step.sent {
			t.Errorf("%s: %d requests, and error %v", step.name, server.sent, err)
		}
	}
}
