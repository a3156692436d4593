package fleet

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// errSweeping holds off an object that appears while its fleet's remains are removed.
var errSweeping = &towlinev1.Problem{Reason: "Replacing", Severity: towlinev1.Waiting, Message: "waiting for the remains of an earlier proxy to be removed"}

// RemoveOrphan is Teardown for a fleet that has no ProxyGroup or Exposure. It
// does nothing if the API server has one, and keeps Ensure off the fleet meanwhile.
func (m *Manager) RemoveOrphan(ctx context.Context, spec Spec) error {
	m.sweeping.Store(spec.Name, true)
	defer m.sweeping.Delete(spec.Name)
	var owner client.Object = &towlinev1.Exposure{}
	key := m.key(spec.Name)
	if !spec.Private() {
		owner, key = &tsv1.ProxyGroup{}, client.ObjectKey{Name: spec.Name}
	}
	if err := m.live.Get(ctx, key, owner); err == nil || client.IgnoreNotFound(err) != nil {
		return err
	}
	return m.Teardown(ctx, spec, "")
}
