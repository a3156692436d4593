// Package authority is the certificate authority that the operator keeps for
// control planes that give no certificates. It is made on first use.
package authority

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/kube"
)

const (
	// Name is both the TLS Secret that holds the authority and the ConfigMap
	// that publishes it. They have no owner: clients' trust outlasts an uninstall.
	Name = "towline-ca"
	// PublishedKey is the ConfigMap's key for the certificate.
	PublishedKey = "ca.crt"
)

// Keeper keeps the authority of one install. It is safe for concurrent use.
type Keeper struct {
	client client.Client
	live   client.Reader
	key    client.ObjectKey
}

// NewKeeper returns a Keeper. live reads past c's cache.
func NewKeeper(c client.Client, live client.Reader, namespace string) *Keeper {
	return &Keeper{client: c, live: live, key: client.ObjectKey{Namespace: namespace, Name: Name}}
}

// Certify gives the data of a TLS Secret for fqdn: held, if that is still good.
func (k *Keeper) Certify(ctx context.Context, fqdn string, held map[string][]byte) (map[string][]byte, error) {
	now := time.Now()
	ca, err := k.load(ctx, now)
	if err != nil {
		return nil, err
	}
	if ca.vouchesFor(held, fqdn, now) {
		return held, nil
	}
	return ca.issue(fqdn, now)
}

// Signed reports whether the authority exists and issued the certificate.
func (k *Keeper) Signed(ctx context.Context, leaf *x509.Certificate) bool {
	secret := &corev1.Secret{}
	if k.client.Get(ctx, k.key, secret) != nil {
		return false
	}
	ca, err := parse(secret.Data)
	return err == nil && leaf.CheckSignatureFrom(ca.Leaf) == nil
}

// load reads the authority, and makes, renews and publishes it as needed.
func (k *Keeper) load(ctx context.Context, now time.Time) (signer, error) {
	secret := &corev1.Secret{}
	err := k.client.Get(ctx, k.key, secret)
	if apierrors.IsNotFound(err) {
		err = k.create(ctx, secret, now)
	}
	if err != nil {
		return signer{}, fmt.Errorf("loading the certificate authority from Secret %s: %w", k.key, err)
	}
	ca, err := parse(secret.Data)
	if err == nil && ca.dueForRenewal(now) {
		renewed, err := newRoot(ca.Leaf.Subject, ca.key, now)
		if err == nil {
			err = kube.Update(ctx, k.client, secret, func() { secret.Data = renewed })
		}
		if err != nil {
			return signer{}, err
		}
		return k.publish(ctx, secret)
	}
	if err == nil && now.After(ca.Leaf.NotAfter) {
		err = fmt.Errorf("it expired on %s", ca.Leaf.NotAfter.Format(time.DateOnly))
	}
	if err != nil {
		return signer{}, &towlinev1.Problem{Reason: "InvalidAuthority", Message: fmt.Sprintf(
			"Secret %s does not hold a usable certificate authority (%v): restore it, or delete it to get a new one, which clients must then trust", k.key, err)}
	}
	return k.publish(ctx, secret)
}

func (k *Keeper) create(ctx context.Context, secret *corev1.Secret, now time.Time) error {
	data, err := newAuthority(now)
	if err != nil {
		return err
	}
	if err := k.client.Create(ctx, &corev1.Secret{ObjectMeta: k.meta(), Type: corev1.SecretTypeTLS, Data: data}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	return k.live.Get(ctx, k.key, secret)
}

func (k *Keeper) publish(ctx context.Context, secret *corev1.Secret) (signer, error) {
	ca, err := parse(secret.Data)
	if err != nil {
		return ca, err
	}
	data := map[string]string{PublishedKey: string(ca.chain())}
	published := &corev1.ConfigMap{}
	if err = k.client.Get(ctx, k.key, published); apierrors.IsNotFound(err) {
		return ca, client.IgnoreAlreadyExists(k.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: k.meta(), Data: data}))
	} else if err != nil {
		return ca, err
	}
	return ca, kube.Update(ctx, k.client, published, func() { published.Data = data })
}

func (k *Keeper) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: k.key.Namespace, Name: k.key.Name}
}
