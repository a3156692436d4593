package device

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/step"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// stored is what a replica has in its Secrets, which are one in a private fleet.
type stored struct {
	state, configSecret *corev1.Secret
	config              wire.Config
	// fresh is true if they have only just been made, and so cannot be outdated.
	fresh bool
}

// nodeID is the identity that the replica holds and has not been told to drop.
func (s stored) nodeID() string {
	id, settings := wire.NodeID(s.state), s.config.Settings
	// The key takes a while to derive, and is seldom needed.
	if id == settings.Revoked && settings.Revokes(id, wire.MachineKey(s.state)) {
		return ""
	}
	return id
}

// ensureStorage makes a replica's Secrets and its report, and gives what the Secrets hold.
func (f *Fleet) ensureStorage(ctx context.Context, ordinal int) (s stored, err error) {
	report := func() error {
		if f.spec.Recorder != nil {
			return nil
		}
		return f.EnsureReport(ctx, f.spec.Fleet, ordinal)
	}
	err = step.Together(report, func() (err error) {
		s, err = f.secrets(ordinal, func(want *corev1.Secret) (*corev1.Secret, bool, error) {
			return ensureExists(ctx, f.Manager, "Secret", want)
		})
		return err
	})
	return s, err
}

// EnsureReport makes the ConfigMap in which a replica reports.
func (m *Manager) EnsureReport(ctx context.Context, spec render.Fleet, ordinal int) error {
	_, _, err := ensureExists(ctx, m, "ConfigMap", spec.Report(ordinal))
	return err
}

func (f *Fleet) readSecrets(ctx context.Context, from client.Reader, ordinal int) (stored, error) {
	return f.secrets(ordinal, func(want *corev1.Secret) (*corev1.Secret, bool, error) {
		live := &corev1.Secret{}
		return live, false, from.Get(ctx, client.ObjectKeyFromObject(want), live)
	})
}

// secrets gives what a replica's Secrets hold. get finds one, and says whether it has just made it.
func (f *Fleet) secrets(ordinal int, get func(want *corev1.Secret) (*corev1.Secret, bool, error)) (s stored, err error) {
	state := f.spec.StateSecret(ordinal)
	state.Data = maps.Clone(f.spec.FirstState)
	s.state, s.fresh, err = get(state)
	s.configSecret = s.state
	if err == nil && !f.spec.Private() {
		var created bool
		s.configSecret, created, err = get(f.spec.ConfigSecret(ordinal))
		s.fresh = s.fresh && created
	}
	if err == nil {
		s.config, _, _ = wire.ReadConfig(s.configSecret) // An unreadable config is written afresh.
	}
	return s, err
}

// ensureExists creates an object whose content others write, or brings its
// labels and owner up to date. It gives the stored object, and whether that is new.
func ensureExists[T any, P interface {
	*T
	client.Object
}](ctx context.Context, m *Manager, kind string, want P) (live P, created bool, err error) {
	key, live := client.ObjectKeyFromObject(want), P(new(T))
	err = m.client.Get(ctx, key, live)
	if apierrors.IsNotFound(err) {
		switch err := m.client.Create(ctx, want); {
		case err == nil:
			return want, true, nil
		case !apierrors.IsAlreadyExists(err):
			return nil, false, fmt.Errorf("creating %s %s: %w", kind, key.Name, err)
		}
		err = m.live.Get(ctx, key, live)
	}
	if err != nil {
		return nil, false, err
	}
	if err := kube.CheckOwner(kind, live, want); err != nil {
		return nil, false, err
	}
	return live, false, kube.Update(ctx, m.client, live, func() {
		kube.AddLabels(live, want)
		live.SetOwnerReferences(want.GetOwnerReferences())
	})
}
