package exposure

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/signing"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=towline-jwks,verbs=get;create;patch;delete

const (
	// indexSignedFor finds the Exposures that sign for an object: two while it moves, or one for each Gateway of a route.
	indexSignedFor = "signedFor"
	partJWKS       = "jwks"
)

func signedForKeys(e *towlinev1.Exposure) (keys []string) {
	for _, object := range e.Spec.HTTP.SignedFor() {
		keys = append(keys, object.String())
	}
	return keys
}

// publish brings the public keys beside some objects up to date. own are the
// Exposure's, which the cache may lack. The problem names a ConfigMap that is not ours.
func (r *reconciler) publish(
	ctx context.Context, e *towlinev1.Exposure, own *signing.Keys, objects []towlinev1.ObjectRef,
) (foreign *towlinev1.Problem, failure error) {
	entries, wanted := map[string]map[string]string{}, signedFor(e)
	var namespaces []string
	for _, object := range objects {
		keys := own
		if !slices.Contains(wanted, object) {
			keys = nil
		}
		text, err := r.jwksFor(ctx, object, e, keys)
		if err != nil {
			return nil, err
		}
		if entries[object.Namespace] == nil {
			entries[object.Namespace], namespaces = map[string]string{}, append(namespaces, object.Namespace)
		}
		entries[object.Namespace][names.JWKSKey(object.Kind, object.Name)] = text
	}
	for _, namespace := range namespaces {
		problem, err := r.writeJWKS(ctx, namespace, entries[namespace])
		foreign, failure = cmp.Or(foreign, problem), cmp.Or(failure, err)
	}
	return foreign, failure
}

// jwksFor gives the key set of all the sites that sign for an object, or "" if none does. own, which may be nil, stands for e's.
func (r *reconciler) jwksFor(ctx context.Context, object towlinev1.ObjectRef, e *towlinev1.Exposure, own *signing.Keys) (string, error) {
	var sites towlinev1.ExposureList
	if err := r.client.List(ctx, &sites, client.MatchingFields{indexSignedFor: object.String()}, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	var all []signing.Keys
	if own != nil {
		all = append(all, *own)
	}
	for i := range sites.Items {
		if sites.Items[i].Name == e.Name {
			continue
		}
		// The other site may just have published what the cache does not show.
		secret := &corev1.Secret{}
		if err := r.live.Get(ctx, client.ObjectKeyFromObject(render.SigningKeys(&sites.Items[i])), secret); client.IgnoreNotFound(err) != nil {
			return "", err
		}
		if keys, err := signing.Read(secret); err == nil {
			all = append(all, keys)
		}
	}
	if len(all) == 0 {
		return "", nil
	}
	slices.SortFunc(all, func(a, b signing.Keys) int { return cmp.Compare(a.Current.KeyID, b.Current.KeyID) })
	text, err := signing.JWKS(all...)
	return string(text), err
}

// writeJWKS sets some entries of a namespace's ConfigMap, and removes those that are empty. The last takes the ConfigMap with it.
func (r *reconciler) writeJWKS(ctx context.Context, namespace string, entries map[string]string) (*towlinev1.Problem, error) {
	cm, needed := &corev1.ConfigMap{}, false
	for _, text := range entries {
		needed = needed || text != ""
	}
	err := r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: names.JWKSConfigMap}, cm)
	if apierrors.IsNotFound(err) && needed {
		// Unlike a plain creation, an apply names its object, so the right to it can be limited to that name.
		cm.Namespace, cm.Name = namespace, names.JWKSConfigMap
		empty := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"labels":{%q:%q}}}`,
			cm.Name, names.LabelPart, partJWKS)
		err = r.client.Patch(ctx, cm, client.RawPatch(types.ApplyPatchType, empty), client.FieldOwner(names.Chart))
	}
	switch {
	case err != nil:
		return nil, client.IgnoreNotFound(err)
	case cm.Labels[names.LabelPart] == partJWKS:
	case needed:
		return &towlinev1.Problem{Reason: reason.SigningKeysNotPublished, Severity: towlinev1.Notice, Message: fmt.Sprintf(
			"the public keys are only on the site, as ConfigMap %s/%s is not the operator's: delete it", namespace, cm.Name)}, nil
	default:
		return nil, nil
	}
	err = kube.Update(ctx, r.client, cm, func() {
		if cm.Data == nil {
			cm.Data = map[string]string{}
		}
		for key, text := range entries {
			if cm.Data[key] = text; text == "" {
				delete(cm.Data, key)
			}
		}
	})
	if err == nil && len(cm.Data) == 0 {
		err = r.client.Delete(ctx, cm, client.Preconditions{ResourceVersion: &cm.ResourceVersion})
	}
	return nil, client.IgnoreNotFound(err)
}
