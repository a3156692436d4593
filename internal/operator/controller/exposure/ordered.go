package exposure

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// indexOrdered finds the Secrets that hold ordered certificates, by their tailnet's domain.
const indexOrdered = "ordered"

// ordered is a certificate that a proxy got from a trusted authority.
type ordered struct {
	fqdn string
	leaf *x509.Certificate
	// data is the content of a TLS Secret with it.
	data map[string][]byte
}

// orderedName gives the name of the ordered certificate that a Secret may hold, or "".
func orderedName(secret *corev1.Secret) string {
	switch {
	case render.IsKeptCertificate(secret):
		return secret.Annotations[render.AnnotationKeptName]
	case secret.Labels[names.LabelFleet] == "", secret.Labels[names.LabelPart] == render.PartCopy:
		return ""
	case state.IsCertificate(secret):
		return secret.Name
	}
	// A state Secret from Tailscale's operator may also have those of earlier names.
	fqdn := strings.TrimSuffix(string(secret.Data[wire.KeyDeviceFQDN]), ".")
	if chainKey, _ := wire.DeviceCertificateKeys(fqdn); secret.Data[chainKey] == nil {
		return ""
	}
	return fqdn
}

func orderedDomain(secret *corev1.Secret) []string {
	return []string{tailnet.DomainOf(orderedName(secret))}
}

// orderedIn reads the certificate of a state Secret, a shared address's Secret or a kept one.
func orderedIn(secret *corev1.Secret) (_ ordered, found bool) {
	fqdn, held := orderedName(secret), &corev1.Secret{Data: keyPairData(secret)}
	if chainKey, keyKey := wire.DeviceCertificateKeys(fqdn); secret.Data[chainKey] != nil {
		held.Data = map[string][]byte{corev1.TLSCertKey: secret.Data[chainKey], corev1.TLSPrivateKeyKey: secret.Data[keyKey]}
	}
	pair, err := keyPair(held)
	staged := secret.Annotations[wire.AnnotationStaging] == wire.CertificateHash(held)
	if err != nil || staged || pair.Leaf.VerifyHostname(fqdn) != nil {
		return ordered{}, false
	}
	return ordered{fqdn, pair.Leaf, held.Data}, true
}

// nearWeeklyLimit warns a new site whose certificate was among the last that Let's Encrypt allows its tailnet.
// Renewals do not count, and are told by the age of their Secrets. Other clusters' certificates are not known.
func (r *reconciler) nearWeeklyLimit(ctx context.Context, in input, fqdn string) (*towlinev1.Problem, error) {
	since := time.Now().Add(-install.NewNamesPeriod)
	newlyCertified := in.previous.CertificateExpiry != nil && in.exposure.CreationTimestamp.After(since)
	if !newlyCertified || r.fleets.ACMEDirectory != install.LetsEncrypt {
		return nil, nil
	}
	var secrets corev1.SecretList
	err := r.client.List(ctx, &secrets, client.MatchingFields{indexOrdered: tailnet.DomainOf(fqdn)}, client.UnsafeDisableDeepCopy)
	recent := slices.DeleteFunc(secrets.Items, func(s corev1.Secret) bool {
		return s.CreationTimestamp.Time.Before(since) || kube.Restored(&s)
	})
	if err != nil || len(recent) < install.NewNamesWarning {
		return nil, err
	}
	issued := map[string]time.Time{}
	for i := range recent {
		if held, found := orderedIn(&recent[i]); found && held.leaf.NotBefore.After(since) {
			issued[held.fqdn] = held.leaf.NotBefore
		}
	}
	inOrder := slices.SortedFunc(maps.Keys(issued), func(a, b string) int { return cmp.Or(issued[a].Compare(issued[b]), cmp.Compare(a, b)) })
	if count := slices.Index(inOrder, fqdn) + 1; count >= install.NewNamesWarning {
		return &towlinev1.Problem{Reason: reason.CertificateLimitNear, Severity: towlinev1.Notice, Message: fmt.Sprintf(
			"with this one, the cluster has had %d new names certified in 7 days. %s", count, install.NewNamesLimit)}, nil
	}
	return nil, nil
}
