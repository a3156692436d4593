package exposure

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/signing"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// rotationPeriod is how long a key signs, and so how long it is published before and after.
const rotationPeriod = 7 * 24 * time.Hour

// keySet is an Exposure's signing keys. problem is as in facts.
type keySet struct {
	listed  *towlinev1.SigningKeys
	problem *towlinev1.Problem
}

// signedFor lists the objects that an Exposure signs for. One that is being deleted signs for none.
func signedFor(e *towlinev1.Exposure) []towlinev1.ObjectRef {
	if e.DeletionTimestamp != nil {
		return nil
	}
	return e.Spec.HTTP.SignedFor()
}

// provideSigningKeys makes, publishes and rotates the keys of a site that signs, and removes those of any other.
func (r *reconciler) provideSigningKeys(ctx context.Context, in input) (keySet, error) {
	e, set := in.exposure, keySet{listed: in.previous.SigningKeys}
	wanted, secret := signedFor(e), render.SigningKeys(e)
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return set, err
	}
	objects := slices.Clone(wanted)
	for _, earlier := range slices.Concat(ptr.Deref(set.listed, towlinev1.SigningKeys{}).PublishedFor, e.Spec.HTTP.SignedFor()) {
		if !slices.Contains(objects, earlier) {
			objects = append(objects, earlier)
		}
	}
	if len(wanted) == 0 {
		if err := r.removeSigningKeys(ctx, e, secret, objects); err != nil {
			return set, err
		}
		return keySet{}, nil
	}

	keys, err := signing.Read(secret)
	if err != nil {
		if keys, err = r.storeKeys(ctx, secret, signing.New); err != nil {
			return set, err
		}
	}
	foreign, err := r.publish(ctx, e, &keys, objects)
	if err == nil && isDue(secret) && holdCurrentKeys(in, secret) {
		if keys, err = r.storeKeys(ctx, secret, keys.Rotate); err != nil {
			return set, err
		}
		foreign, err = r.publish(ctx, e, &keys, objects)
	}
	set = keySet{&towlinev1.SigningKeys{Secret: secret.Name, Hash: signing.Hash(secret), PublishedFor: wanted}, foreign}
	if err == nil || kube.Outdated(err) {
		return set, err
	}
	set.listed.PublishedFor = objects
	set.problem = &towlinev1.Problem{Reason: reason.SigningKeysNotPublished, Severity: towlinev1.Notice, Message: fmt.Sprintf(
		"the public keys are only on the site, and do not rotate: let the operator write the ConfigMap %s (%v)", names.JWKSConfigMap, err)}
	return set, nil
}

// removeSigningKeys deletes the Secret first, so that no other site publishes its keys again.
func (r *reconciler) removeSigningKeys(
	ctx context.Context, e *towlinev1.Exposure, secret *corev1.Secret, objects []towlinev1.ObjectRef,
) error {
	if secret.UID != "" {
		if err := kube.Delete(ctx, r.client, secret); err != nil {
			return err
		}
	}
	// A ConfigMap that the operator may not write must not hold up a deletion.
	if _, err := r.publish(ctx, e, nil, objects); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// storeKeys writes new keys into a Secret, which may not exist yet.
func (r *reconciler) storeKeys(ctx context.Context, secret *corev1.Secret, next func() (signing.Keys, error)) (signing.Keys, error) {
	keys, err := next()
	filled := secret.DeepCopy()
	if err == nil {
		err = keys.WriteTo(filled)
	}
	if err != nil {
		return keys, err
	}
	fill := func() {
		secret.Data = filled.Data
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, names.AnnotationRotated, time.Now().UTC().Format(time.RFC3339))
	}
	if secret.UID != "" {
		return keys, kube.Update(ctx, r.client, secret, fill)
	}
	fill()
	return keys, r.client.Create(ctx, secret)
}

func isDue(secret *corev1.Secret) bool {
	rotated, err := time.Parse(time.RFC3339, secret.Annotations[names.AnnotationRotated])
	return err != nil || time.Since(rotated) >= rotationPeriod
}

// holdCurrentKeys reports whether the proxies were told of these keys, and none lacks them.
// One that did would not publish the next to sign.
func holdCurrentKeys(in input, secret *corev1.Secret) bool {
	told := in.previous.SigningKeys
	return told != nil && told.Hash == signing.Hash(secret) && !slices.ContainsFunc(in.replicas.Running(), func(r state.Replica) bool {
		entry, _ := r.Entry(in.exposure)
		return entry.Problem != nil && entry.Problem.Reason == reason.SigningKeysUnavailable
	})
}
