package oidcclient

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// issuer is where the provider stands.
type issuer struct {
	// problem keeps every client from logging users in.
	problem *towlinev1.Problem
	// url is set, with keys and exposure, once the issuer has served.
	url      string
	keys     *sso.Keys
	exposure *towlinev1.Exposure
	// authority is in PEM, and empty unless the operator's own CA certifies the issuer.
	authority string
}

// provide gives the issuer's group its keys and rights, or takes the rights away if there is no such group.
func (r *reconciler) provide(ctx context.Context) (issuer, error) {
	role, codes := render.IssuerRole(r.config.Namespace), render.IssuerCodes(r.config.Namespace)
	group, problem, err := r.group(ctx)
	if err != nil {
		return issuer{}, err
	}
	if problem != nil {
		ours := func(obj client.Object) bool { return obj.GetLabels()[names.LabelManaged] == "true" }
		return issuer{problem: problem}, kube.DeleteNamed(ctx, r.client, r.client, ours, render.Binding(role), role, codes)
	}
	if err := kube.Apply(ctx, r.client, codes, role, render.Binding(role, group.Name)); err != nil {
		return issuer{}, err
	}
	keys, err := r.keepKeys(ctx)
	if err != nil {
		return issuer{}, err
	}
	return r.observe(ctx, group, keys)
}

// group gives the ProxyGroup that serves the issuer, or says why there is none.
func (r *reconciler) group(ctx context.Context) (*tsv1.ProxyGroup, *towlinev1.Problem, error) {
	settings, group := r.defaults.SingleSignOn, &tsv1.ProxyGroup{}
	if settings.ProxyGroup == "" {
		return nil, &towlinev1.Problem{Reason: reason.SingleSignOnOff,
			Message: "single sign-on is off: name a ProxyGroup of type ingress in the Helm value singleSignOn.proxyGroup"}, nil
	}
	if err := r.client.Get(ctx, client.ObjectKey{Name: settings.ProxyGroup}, group); client.IgnoreNotFound(err) != nil {
		return nil, nil, err
	}
	if !settings.ServedBy(group) || group.DeletionTimestamp != nil {
		return nil, &towlinev1.Problem{Reason: reason.IssuerNotReady, Message: fmt.Sprintf(
			"there is no ProxyGroup %q of type ingress to serve the issuer: create it, or correct the Helm value singleSignOn.proxyGroup",
			settings.ProxyGroup)}, nil
	}
	return group, nil, nil
}

// keepKeys reads the keys, and makes and rotates them as needed. It never replaces a Secret that it cannot read.
func (r *reconciler) keepKeys(ctx context.Context) (*sso.Keys, error) {
	secret, now := render.IssuerKeys(r.config.Namespace), time.Now()
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return nil, err
	} else if err != nil {
		keys, err := sso.NewKeys(now)
		if err != nil {
			return nil, err
		}
		secret.Data = keys.Data()
		return keys, r.client.Create(ctx, secret)
	}
	keys, err := sso.ReadKeys(secret)
	if err != nil {
		return nil, &towlinev1.Problem{Reason: reason.IssuerKeysUnavailable, Message: fmt.Sprintf(
			"Secret %s does not hold the issuer's keys (%v): restore it, or delete it, which gives every client a new secret",
			kube.Key(secret), err)}
	}
	if err := keys.Rotate(now); err != nil {
		return nil, err
	}
	return keys, kube.Update(ctx, r.client, secret, func() { secret.Data = keys.Data() })
}

func (r *reconciler) observe(ctx context.Context, group *tsv1.ProxyGroup, keys *sso.Keys) (found issuer, err error) {
	c := meta.FindStatusCondition(group.Status.Conditions, towlinev1.ConditionIssuerReady)
	if c != nil && c.Status == metav1.ConditionFalse && c.Reason != string(reason.Pending) {
		found.problem = &towlinev1.Problem{Reason: reason.IssuerNotReady,
			Message: fmt.Sprintf("the issuer on ProxyGroup %s is not ready (%s): %s", group.Name, c.Reason, c.Message)}
	}
	e := &towlinev1.Exposure{}
	err = r.client.Get(ctx, r.config.Key(names.SharedExposure(group.Spec.Tailnet, r.defaults.SingleSignOn.Hostname)), e)
	if err != nil || e.Spec.Issuer() == nil || e.DeletionTimestamp != nil || !e.Status.Published {
		return found, client.IgnoreNotFound(err)
	}
	if found.authority, err = r.privateAuthority(ctx, e); err == nil {
		found.url, found.keys, found.exposure = "https://"+e.Status.FQDN, keys, e
	}
	return found, err
}

// privateAuthority gives the roots of the operator's CA, if that has signed the Exposure's certificate.
func (r *reconciler) privateAuthority(ctx context.Context, e *towlinev1.Exposure) (string, error) {
	for _, certificate := range e.Status.Certificates {
		secret, published := &corev1.Secret{}, &corev1.ConfigMap{}
		if err := r.client.Get(ctx, r.config.Key(certificate.Secret), secret); err != nil {
			return "", err
		}
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err == nil && r.authority.Signed(ctx, pair.Leaf) {
			err = r.client.Get(ctx, r.config.Key(ca.Name), published)
			return published.Data[ca.PublishedKey], err
		}
	}
	return "", nil
}
