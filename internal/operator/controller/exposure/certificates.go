package exposure

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// annotationCopiedFrom is the resource version of the user's Secret that a copy holds.
const annotationCopiedFrom = "towline.dev/copied-from"

// certificateSet is an Exposure's certificate Secrets. problem and polled are as in facts.
type certificateSet struct {
	listed  []towlinev1.Certificate
	problem *towlinev1.Problem
	polled  bool
}

// provideCertificates stores the Exposure's certificates and deletes its others.
// If they cannot all be stored, it lists those of the previous status.
func (r *reconciler) provideCertificates(ctx context.Context, in input, id identity) (certificateSet, error) {
	set, err := r.storeCertificates(ctx, in, id)
	if err != nil {
		set.listed = in.previous.Certificates
		return set, err
	}
	// An issued certificate outlasts a spell without the address: the authority limits reissues.
	awaitingAddress := in.exposure.Spec.Shared != nil && len(id.addresses) == 0
	return set, r.pruneCertificates(ctx, in.exposure, set.listed, awaitingAddress)
}

// storeCertificates copies the user's Secrets, and provides a default for a name that none of those covers.
func (r *reconciler) storeCertificates(ctx context.Context, in input, id identity) (set certificateSet, err error) {
	e, site := in.exposure, in.exposure.Spec.HTTP
	if site == nil {
		return set, nil
	}
	covered, copies := false, map[towlinev1.SecretRef]*corev1.Secret{}
	for _, ref := range site.Secrets(e.Spec.Source.Namespace) {
		copied, problem, err := r.copyCertificate(ctx, e, ref)
		set.problem = kube.Worst(set.problem, problem)
		if err != nil {
			return set, err
		}
		if copied != nil {
			certificate := certificateIn(copied)
			certificate.CopyOf, copies[ref] = &ref, copied
			set.listed = append(set.listed, certificate)
			covered = covered || site.UseOf(ref, e.Spec.Source.Namespace) == towlinev1.ForSite && covers(copied, id.fqdn)
		}
	}
	set.problem = kube.Worst(set.problem, checkDomains(e.Spec, copies))
	if covered || !site.ServesOwnName() {
		return set, nil
	}
	own, err := in.plane.certificates.For(ctx, in, id)
	ofLimit, limitErr := r.nearWeeklyLimit(ctx, in, id.fqdn)
	set = certificateSet{append(own.listed, set.listed...), kube.Worst(set.problem, own.problem, ofLimit), own.polled}
	if err != nil {
		return set, err
	}
	return set, cmp.Or(limitErr, r.dropKept(ctx, in))
}

// copyCertificate copies a user's TLS Secret in, and returns the copy, if any.
// For a Secret that is missing or unusable, the last good copy stays.
func (r *reconciler) copyCertificate(
	ctx context.Context, e *towlinev1.Exposure, ref towlinev1.SecretRef,
) (copied *corev1.Secret, problem *towlinev1.Problem, err error) {
	want, held := render.CopiedCertificate(e, ref), &corev1.Secret{}
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(want), held); client.IgnoreNotFound(err) != nil {
		return nil, nil, err
	}
	source, fault, err := r.readUserSecret(ctx, ref, held.Annotations[annotationCopiedFrom])
	switch {
	case err != nil:
		return nil, nil, err
	case fault != "":
		problem = &towlinev1.Problem{Reason: reason.InvalidTLSSecret, Severity: towlinev1.Notice,
			Message: fmt.Sprintf("TLS Secret %q %s", ref.Name, fault)}
	case source != nil:
		problem = checkReplacement(e.Spec.HTTP.Domains, ref, held, source)
	}
	replace := source != nil && problem == nil
	if replace {
		want.Annotations[annotationCopiedFrom], want.Data = source.ResourceVersion, keyPairData(source)
	} else if held.Name == "" {
		return nil, problem, nil
	}
	copied, err = storeCertificate(ctx, r.client, want, replace)
	return copied, problem, err
}

// readUserSecret returns the Secret if it is usable and not at the known version.
func (r *reconciler) readUserSecret(
	ctx context.Context, ref towlinev1.SecretRef, knownVersion string,
) (secret *corev1.Secret, fault string, err error) {
	if r.userSecrets == nil {
		return nil, "is not used, as this install may not read Secrets: set the Helm value readTLSSecrets, or remove secretName", nil
	}
	key := client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
	if !r.fleets.Watches(key.Namespace) {
		return nil, "is no longer followed, as its namespace is not watched: add that to the Helm value watchNamespaces", nil
	}
	meta, secret := secretMetadata(), &corev1.Secret{}
	if err = r.userSecrets.Get(ctx, key, meta); err == nil {
		if meta.ResourceVersion == knownVersion {
			return nil, "", nil
		}
		err = r.live.Get(ctx, key, secret)
	}
	if apierrors.IsNotFound(err) {
		return nil, "does not exist: create it, or remove secretName", nil
	}
	if err != nil {
		return nil, "", err
	}
	if _, err := keyPair(secret); err != nil {
		return nil, fmt.Sprintf("needs a matching PEM certificate and key in tls.crt and tls.key (%v)", err), nil
	}
	return secret, "", nil
}

// storeCertificate creates a certificate Secret or brings its labels up to
// date, and with content also its data.
func storeCertificate(ctx context.Context, c client.Client, want *corev1.Secret, content bool) (*corev1.Secret, error) {
	live := &corev1.Secret{}
	err := c.Get(ctx, client.ObjectKeyFromObject(want), live)
	if apierrors.IsNotFound(err) {
		return want, c.Create(ctx, want)
	}
	if err != nil {
		return nil, err
	}
	// Holding the shared address entitles an Exposure to any certificate that was issued for it.
	if live.Labels[names.LabelSecretType] != names.SecretTypeCerts {
		if err := kube.CheckOwner("Secret", live, want); err != nil {
			return nil, err
		}
	}
	return live, kube.Update(ctx, c, live, func() {
		kube.AddLabels(live, want)
		live.Annotations = labels.Merge(live.Annotations, want.Annotations)
		if content {
			live.Data = want.Data
		}
	})
}

// pruneCertificates deletes the Exposure's certificate Secrets but those to keep, and sets an ordered one aside.
// With onlyCopies, it deletes only copies of users' Secrets.
func (r *reconciler) pruneCertificates(
	ctx context.Context, e *towlinev1.Exposure, keep []towlinev1.Certificate, onlyCopies bool,
) error {
	var secrets corev1.SecretList
	if err := r.client.List(ctx, &secrets, client.MatchingFields{indexExposure: e.Name}); err != nil {
		return err
	}
	for i := range secrets.Items {
		secret := &secrets.Items[i]
		listed := slices.ContainsFunc(keep, func(c towlinev1.Certificate) bool { return c.Secret == secret.Name })
		if listed || render.IsSigningKeys(e, secret) || (onlyCopies && secret.Labels[names.LabelPart] != render.PartCopy) {
			continue
		}
		if err := r.setAside(ctx, e, secret); err != nil {
			return err
		}
		if err := kube.Delete(ctx, r.client, secret); err != nil {
			return err
		}
	}
	return nil
}

// dropCopies deletes the copies of users' Secrets that the Exposure no longer
// serves. It comes before all that needs the control plane or a group, so that
// trouble there keeps no private key from a withdrawn ReferenceGrant or a deleted object.
// It gives the certificates that stay listed.
func (r *reconciler) dropCopies(
	ctx context.Context, e *towlinev1.Exposure, listed []towlinev1.Certificate,
) ([]towlinev1.Certificate, error) {
	var served []towlinev1.SecretRef
	if e.Spec.HTTP != nil && e.DeletionTimestamp == nil {
		served = e.Spec.HTTP.Secrets(e.Spec.Source.Namespace)
	}
	var kept []towlinev1.Certificate
	for _, c := range listed {
		if c.CopyOf == nil || slices.Contains(served, *c.CopyOf) {
			kept = append(kept, c)
		} else if err := r.client.Delete(ctx, render.CopiedCertificate(e, *c.CopyOf)); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("deleting the copy of TLS Secret %s: %w", c.CopyOf, err)
		}
	}
	return kept, nil
}

func keyPair(secret *corev1.Secret) (tls.Certificate, error) {
	return tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
}

// keyPairData gives the certificate and key in a Secret, and nothing else that it holds.
func keyPairData(secret *corev1.Secret) map[string][]byte {
	return map[string][]byte{
		corev1.TLSCertKey:       secret.Data[corev1.TLSCertKey],
		corev1.TLSPrivateKeyKey: secret.Data[corev1.TLSPrivateKeyKey],
	}
}

func covers(secret *corev1.Secret, fqdn string) bool {
	pair, err := keyPair(secret)
	return err == nil && pair.Leaf.VerifyHostname(fqdn) == nil
}

func secretMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}
