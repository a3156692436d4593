package operator

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/towline-k8s/towline/internal/install/settings"
	"github.com/towline-k8s/towline/test/stored"
)

func TestAStoredIDIsKept(t *testing.T) {
	var s settings.Settings
	s.Fleets.Namespace, s.Fleets.OperatorID = "tailscale", "another"
	c := fake.NewClientBuilder().WithObjects(stored.Read[corev1.Secret](t, "1/id")).Build()
	if err := loadID(t.Context(), c, &s); s.Fleets.OperatorID != "towline-FIXTURE" || err != nil {
		t.Errorf("got %q, %v", s.Fleets.OperatorID, err)
	}
}
