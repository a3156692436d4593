package acmesigner

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
)

// Account is the install's ACME account, at whichever authority a proxy registers it.
type Account struct {
	key *ecdsa.PrivateKey
	// PublicKey is the value of wire.Settings.InstallACMEAccount.
	PublicKey string
}

// LoadAccount reads the account's key, which lives and is backed up with the
// install's ID. Where there is no usable one it stores a new one. c must not have a cache.
func LoadAccount(ctx context.Context, c client.Client, namespace string) (*Account, error) {
	var key *ecdsa.PrivateKey
	// Another replica may be first.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		id := &corev1.Secret{}
		if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: names.IDSecret}, id); err != nil {
			return err
		}
		if key = wire.ParseAccountKey(id.Data[wire.KeyACMEAccount]); key != nil {
			return nil
		}
		var encoded []byte
		if key, encoded, err = wire.NewKey(); err != nil {
			return err
		}
		// A write under the manager that made the Secret would hide from kube.Restored that it is a copy.
		return kube.Update(ctx, client.WithFieldOwner(c, "towline-acme"), id, func() { id.Data[wire.KeyACMEAccount] = encoded })
	})
	if err != nil {
		return nil, fmt.Errorf("loading the ACME account's key from Secret %s: %w", names.IDSecret, err)
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	return &Account{key: key, PublicKey: base64.StdEncoding.EncodeToString(public)}, err
}

// sign gives the JWS for a request, if confirm accepts each name in it. What
// it signs is encoded afresh, and so holds nothing that was not looked at.
func (a *Account) sign(request wire.ACMERequest, confirm func(fqdn string) error) (string, error) {
	payload := []byte{}
	if request.Payload != nil {
		fqdns, err := namesIn(*request.Payload)
		if err != nil {
			return "", err
		}
		for _, fqdn := range fqdns {
			if err := confirm(fqdn); err != nil {
				return "", err
			}
		}
		payload, _ = json.Marshal(request.Payload) // Strings alone cannot fail to encode.
	}
	options := &jose.SignerOptions{EmbedJWK: request.Account == ""}
	options.WithHeader("url", request.URL).WithHeader("nonce", request.Nonce)
	if request.Account != "" {
		options.WithHeader("kid", request.Account)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: a.key}, options)
	if err != nil {
		return "", err
	}
	jws, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return jws.FullSerialize(), nil
}

var errNotOneName = errors.New("a proxy may ask only for a certificate with one DNS name")

// namesIn gives the names that an order or its signing request is for.
func namesIn(payload wire.ACMEPayload) (fqdns []string, _ error) {
	for i, id := range payload.Identifiers {
		if i > 0 || id.Type != "dns" {
			return nil, errNotOneName
		}
		fqdns = append(fqdns, id.Value)
	}
	if payload.CSR == "" {
		return fqdns, nil
	}
	der, err := base64.RawURLEncoding.DecodeString(payload.CSR)
	if err != nil {
		return nil, fmt.Errorf("reading the signing request: %w", err)
	}
	csr, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, fmt.Errorf("reading the signing request: %w", err)
	}
	if len(csr.DNSNames) != 1 || len(csr.Subject.Names)+len(csr.IPAddresses)+len(csr.EmailAddresses)+len(csr.URIs) > 0 {
		return nil, errNotOneName
	}
	return append(fqdns, csr.DNSNames[0]), nil
}
