package operator

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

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

// loadID completes the settings with what the install has decided once: the ID under
// which it owns shared addresses, and whether it took over proxies that uploaded their logs.
// The Secret has no owner, so it survives an uninstall.
func loadID(ctx context.Context, c client.Client, s *settings.Settings) error {
	device, err := findUpstreamDevice(ctx, c, s)
	if err != nil {
		return err
	}
	key, stored := s.Fleets.Key(names.IDSecret), &corev1.Secret{}
	err = c.Get(ctx, key, stored)
	if client.IgnoreNotFound(err) == nil && s.InheritsLogUpload {
		sets, err := incluster.List(ctx, c, client.InNamespace(s.Fleets.Namespace), &appsv1.StatefulSetList{})
		if err != nil {
			return err
		}
		s.Fleets.LogUpload = upstream.KeepsLogUpload(stored, sets)
	}
	if apierrors.IsNotFound(err) {
		stored = firstID(s, device)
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
	if s.InheritsLogUpload && s.Fleets.LogUpload {
		return storeLogUpload(ctx, c, stored)
	}
	return nil
}

// findUpstreamDevice gives the ID of the device of Tailscale's operator, if there is one, and corrects s.UpstreamSecret:
// a release may have a value that renames that Secret in our chart, and that Tailscale's ignored.
func findUpstreamDevice(ctx context.Context, c client.Client, s *settings.Settings) (string, error) {
	for _, name := range slices.Compact([]string{s.UpstreamSecret, upstream.Operator}) {
		secret := &corev1.Secret{}
		if err := c.Get(ctx, s.Fleets.Key(name), secret); client.IgnoreNotFound(err) != nil {
			return "", fmt.Errorf("reading Secret %s: %w", name, err)
		}
		if id := wire.NodeID(secret); id != "" {
			s.UpstreamSecret = name
			return id, nil
		}
	}
	return "", nil
}

// firstID takes the ID from the setting, else from the device of Tailscale's operator, else at random.
func firstID(s *settings.Settings, device string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Fleets.Namespace, Name: names.IDSecret},
		Data:       map[string][]byte{wire.KeyInstallID: []byte(cmp.Or(s.Fleets.OperatorID, device, "towline-"+rand.Text()))},
	}
}

// storeLogUpload keeps the decision for when the proxies that it rests on have been adopted.
func storeLogUpload(ctx context.Context, c client.Client, id *corev1.Secret) error {
	if wire.LogUpload(id) {
		return nil
	}
	patch := client.MergeFrom(id.DeepCopy()) // It has no lock, as another replica writes the same.
	id.Data[wire.KeyLogUpload] = []byte("true")
	// A write under the manager that made the Secret would hide from kube.Restored that it is a copy.
	if err := c.Patch(ctx, id, patch, client.FieldOwner("towline-logs")); err != nil {
		return fmt.Errorf("noting in Secret %s that proxies go on uploading logs, which the value logUpload makes needless: %w", id.Name, err)
	}
	return nil
}
