package oidcclient

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/render"
)

const (
	// writeTimeout bounds how long one namespace's webhook holds up the other clients.
	writeTimeout = 5 * time.Second
	// pollsPerCheck paces the attempts that put back a Secret which was deleted.
	pollsPerCheck = 3
	// rewriteAfter is when a Secret is replaced though nothing has changed, which undoes an edit.
	rewriteAfter = 24 * time.Hour
)

// The keys of reconciler.recent. A content is the hash of a Secret's data.
type (
	// attempted has the Problem of the last attempt to store a content, which may be nil.
	attempted string
	// stored says that a content was written.
	stored string
	// stalled has the Problem of a namespace in which a write got no answer.
	stalled string
)

// writeSecret stores a client's Secret. The operator may not read that, so it finds a deleted one by creating it again.
func (r *reconciler) writeSecret(ctx context.Context, c *towlinev1.OIDCClient, provider issuer) *towlinev1.Problem {
	clientSecret := provider.keys.ClientSecret(c.UID)
	content := names.Hash(32, provider.url, clientSecret, provider.authority)
	if outcome, found := r.recent.Get(attempted(content)); found {
		return outcome.(*towlinev1.Problem)
	}
	if outcome, found := r.recent.Get(stalled(c.Namespace)); found {
		return outcome.(*towlinev1.Problem)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := r.store(ctx, render.ClientSecret(c, provider.url, clientSecret, provider.authority), stored(content))
	problem, pause := explain(c, err), r.config.Poll()
	switch {
	case err == nil:
		pause *= pollsPerCheck
	case ctx.Err() != nil:
		r.recent.Set(stalled(c.Namespace), problem, pause)
	}
	r.recent.Set(attempted(content), problem, pause)
	return problem
}

// store replaces a Secret only with a new content, since that drops the labels and annotations of others.
func (r *reconciler) store(ctx context.Context, secret *corev1.Secret, content stored) error {
	if _, same := r.recent.Get(content); same {
		return client.IgnoreAlreadyExists(r.client.Create(ctx, secret))
	}
	err := r.client.Update(ctx, secret)
	if apierrors.IsNotFound(err) {
		err = r.client.Create(ctx, secret)
	}
	if err == nil {
		r.recent.Set(content, nil, rewriteAfter)
	}
	return err
}

func secretInUse(c *towlinev1.OIDCClient) *towlinev1.Problem {
	return &towlinev1.Problem{Reason: reason.NameInUse, Message: fmt.Sprintf(
		"Secret %s belongs to something else: remove that, or create the client again with another spec.secretName", c.SecretName())}
}

func explain(c *towlinev1.OIDCClient, err error) *towlinev1.Problem {
	cause, invalid := apierrors.StatusCause(err, "FieldValueInvalid")
	switch {
	case invalid && cause.Field == "type", apierrors.IsAlreadyExists(err):
		return secretInUse(c)
	case apierrors.IsForbidden(err):
		return &towlinev1.Problem{Reason: reason.SecretForbidden, Message: fmt.Sprintf(
			"the operator may not write Secret %s (%v): delete that Secret if an earlier client left it, upgrade the release "+
				"if the namespace is new, or check its quota and admission policies", c.SecretName(), err)}
	case err != nil:
		return &towlinev1.Problem{Reason: reason.ProvisioningFailed, Message: fmt.Sprintf("writing Secret %s: %v", c.SecretName(), err)}
	}
	return nil
}
