package operator

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/install/settings"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
)

// loadID completes the settings with what was decided at the install's first start: the ID under
// which it owns shared addresses, and whether it took over proxies that uploaded their logs.
// The Secret has no owner, so it survives an uninstall.
func loadID(ctx context.Context, c client.Client, s *settings.Settings) error {
	key, stored := s.Fleets.Key(names.IDSecret), &corev1.Secret{}
	err := c.Get(ctx, key, stored)
	if apierrors.IsNotFound(err) {
		if stored, err = firstID(ctx, c, s); err != nil {
			return err
		}
		if err = c.Create(ctx, stored); apierrors.IsAlreadyExists(err) {
			stored = &corev1.Secret{}
			err = c.Get(ctx, key, stored) // Another replica was first.
		}
	}
	if err != nil {
		return fmt.Errorf("loading the operator's ID from Secret %s: %w", key, err)
	}
	id := wire.InstallID(stored)
	if id == "" {
		return fmt.Errorf("the key %q of Secret %s is empty: restore it, or delete the Secret to get a new ID", wire.KeyInstallID, key)
	}
	if want := s.Fleets.OperatorID; want != "" && want != id {
		log.FromContext(ctx).Info(
			"ignoring operatorID: the install already has an ID, under which it owns shared addresses", "id", id, "secret", key.String())
	}
	s.Fleets.OperatorID = id
	if s.InheritsLogUpload {
		s.Fleets.LogUpload = string(stored.Data[wire.KeyLogUpload]) == "true"
	}
	return nil
}

// firstID takes the ID from the setting, else from the device of Tailscale's operator, else at random.
func firstID(ctx context.Context, c client.Client, s *settings.Settings) (*corev1.Secret, error) {
	device := &corev1.Secret{}
	if err := c.Get(ctx, s.Fleets.Key(s.UpstreamSecret), device); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", s.UpstreamSecret, err)
	}
	sets, err := incluster.List(ctx, c, client.InNamespace(s.Fleets.Namespace), &appsv1.StatefulSetList{})
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{wire.KeyInstallID: []byte(cmp.Or(s.Fleets.OperatorID, wire.NodeID(device), "towline-"+rand.Text()))}
	if s.InheritsLogUpload && upstream.UploadsLogs(sets) {
		data[wire.KeyLogUpload] = []byte("true")
	}
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Fleets.Namespace, Name: names.IDSecret}, Data: data}, nil
}
