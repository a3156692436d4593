package exposure

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// orderedCertificates are ordered by a proxy, with the control plane's help.
type orderedCertificates struct{ client client.Client }

// For makes the Secret of a shared address, and names the replica that fills it. A device needs neither.
func (o orderedCertificates) For(ctx context.Context, in input, id identity) (certificateSet, error) {
	if in.exposure.Spec.Shared == nil || len(id.addresses) == 0 {
		return certificateSet{}, nil
	}
	want := render.IssuedCertificate(in.exposure, id.fqdn)
	if in.kept != nil && covers(in.kept, id.fqdn) {
		want.Data = keyPairData(in.kept)
	}
	secret, err := storeCertificate(ctx, o.client, want, false)
	if err != nil {
		return certificateSet{}, err
	}
	return certificateSet{listed: []towlinev1.Certificate{withIssuer(in, certificateIn(secret), time.Now())}}, nil
}

// withIssuer changes the issuer only when it must, so that an order under way is finished.
func withIssuer(in input, certificate towlinev1.Certificate, now time.Time) towlinev1.Certificate {
	for _, before := range in.previous.Certificates {
		if before.Secret == certificate.Secret {
			certificate.Issuer = before.Issuer
			if before.Hash == certificate.Hash {
				certificate.NotBefore = before.NotBefore
			}
		}
	}
	running := in.replicas.Running()
	issuer := slices.IndexFunc(running, func(r state.Replica) bool { return r.Pod.Name == certificate.Issuer })
	if len(running) > 0 {
		replica := running[max(issuer, 0)]
		certificate.Issuer = replica.Pod.Name
		if next := replica.Report.Exposures[in.exposure.Name].NextOrder; next.After(now) {
			certificate.NotBefore = new(metav1.NewTime(next.Add(time.Second - 1).Truncate(time.Second)))
		}
	}
	return certificate
}

// hostedCertificates are the operator's to provide: a copy of the wildcard Secret, else one from its own authority.
type hostedCertificates struct {
	client    client.Client
	fleets    *fleet.Manager
	authority *ca.Keeper
	net       *tailnet.Tailnet
}

// For asks for a poll, by which certificates are renewed and follow the wildcard Secret.
func (h hostedCertificates) For(ctx context.Context, in input, id identity) (certificateSet, error) {
	set := certificateSet{polled: true}
	if len(id.addresses) == 0 {
		return set, nil
	}
	if err := h.fleets.Devices.VerifyName(ctx, h.net, in.exposure.Spec, id.fqdn); err != nil {
		set.listed = listedDefault(in)
		if set.listed == nil {
			return set, err
		}
		set.problem = notice(err) // It keeps the certificate that it has.
		return set, nil
	}
	want, held := render.DefaultCertificate(in.exposure), &corev1.Secret{}
	if err := h.client.Get(ctx, client.ObjectKeyFromObject(want), held); client.IgnoreNotFound(err) != nil {
		return set, err
	}
	data, problem, err := h.fromWildcard(ctx, id.fqdn, held)
	set.problem = problem
	if data == nil && err == nil {
		data, err = h.fromAuthority(ctx, in, id.fqdn, held)
	}
	if err != nil {
		return set, err
	}
	want.Data = data
	secret, err := storeCertificate(ctx, h.client, want, true)
	if err == nil {
		set.listed = []towlinev1.Certificate{certificateIn(secret)}
	}
	return set, err
}

// fromWildcard gives the wildcard Secret's content if it covers the name, or else nil.
func (h hostedCertificates) fromWildcard(
	ctx context.Context, fqdn string, held *corev1.Secret,
) (map[string][]byte, *towlinev1.Problem, error) {
	key, wildcard := client.ObjectKey{Namespace: h.fleets.Namespace, Name: h.net.Hosting.WildcardSecret}, &corev1.Secret{}
	if key.Name == "" {
		return nil, nil, nil
	}
	if err := h.client.Get(ctx, key, wildcard); client.IgnoreNotFound(err) != nil {
		return nil, nil, err
	}
	if covers(wildcard, fqdn) {
		return keyPairData(wildcard), nil, nil
	}
	if _, err := keyPair(wildcard); err == nil {
		return nil, nil, nil
	}
	problem := &towlinev1.Problem{Reason: reason.InvalidTLSSecret, Severity: towlinev1.Notice, Message: fmt.Sprintf(
		"the wildcard Secret %s/%s is missing or unusable: give it a matching PEM certificate and key in tls.crt and tls.key",
		key.Namespace, key.Name)}
	// Clients may trust no other, so its last good copy stays while that lasts.
	pair, err := keyPair(held)
	if err == nil && covers(held, fqdn) && time.Now().Before(pair.Leaf.NotAfter) && !h.authority.Signed(ctx, pair.Leaf) {
		return held.Data, problem, nil
	}
	return nil, problem, nil
}

func (h hostedCertificates) fromAuthority(
	ctx context.Context, in input, fqdn string, held *corev1.Secret,
) (map[string][]byte, error) {
	if held.Name == "" {
		if err := h.fleets.Devices.AwaitBaseDomain(ctx, h.net, in.exposure.Spec.Tailnet, in.replicas); err != nil {
			return nil, err
		}
	}
	return h.authority.Certify(ctx, fqdn, held.Data)
}

// listedDefault gives the certificate of hostedCertificates in the previous status, or nil.
func listedDefault(in input) []towlinev1.Certificate {
	name := render.DefaultCertificate(in.exposure).Name
	for _, c := range in.previous.Certificates {
		if c.Secret == name {
			return []towlinev1.Certificate{c}
		}
	}
	return nil
}

func certificateIn(secret *corev1.Secret) towlinev1.Certificate {
	return towlinev1.Certificate{Secret: secret.Name, Hash: wire.CertificateHash(secret)}
}
