package egress

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/test/must"
)

func TestTheOperatorGivesUpExternalNameOnlyForHelm(t *testing.T) {
	for applier, want := range map[string]bool{
		"helm": true, "argocd-controller": false, "helm-controller": false, "kustomize-controller": false,
	} {
		user := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "db", ManagedFields: []metav1.ManagedFieldsEntry{
			{Manager: applier, Operation: metav1.ManagedFieldsOperationApply},
			{Manager: kube.FieldManager, Operation: metav1.ManagedFieldsOperationUpdate,
				FieldsV1: metav1.NewFieldsV1(`{"f:spec": {"f:externalName": {}}}`)},
		}}}
		var givenUp bool
		m := &Manager{client: fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
			Patch: func(_ context.Context, _ client.WithWatch, obj client.Object, _ client.Patch, _ ...client.PatchOption) error {
				givenUp = !strings.Contains(obj.GetManagedFields()[1].FieldsV1.String(), "externalName")
				return nil
			},
		}).Build()}
		user.ResourceVersion = "1"
		if must.Succeed(t, m.shareName(t.Context(), user, user.Spec.ExternalName)); givenUp != want {
			t.Errorf("applied by %s, the field is given up: %t", applier, givenUp)
		}
	}
}
