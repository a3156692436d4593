package certs

import (
	"context"
	"crypto/ecdsa"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

// annotationLimit holds a storedLimit on a state Secret. A device's own
// certificate has no NotBefore in the Exposure to outlast a restart.
const annotationLimit = "towline.dev/certificate-rate-limit"

// storedLimit is an authority's Retry-After for a name.
type storedLimit struct {
	Directory string    `json:"directory"`
	Name      string    `json:"name"`
	Until     time.Time `json:"until"`
}

const apiTimeout = 10 * time.Second

// Secrets is the part of client-go's SecretInterface that a Manager uses.
type Secrets interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*corev1.Secret, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte,
		opts metav1.PatchOptions, subresources ...string) (*corev1.Secret, error)
}

// place is where a certificate is stored.
type place struct{ secret, chainKey, keyKey string }

func tlsSecret(name string) place { return place{name, corev1.TLSCertKey, corev1.TLSPrivateKeyKey} }

func inState(secret, fqdn string) place {
	chainKey, keyKey := wire.DeviceCertificateKeys(fqdn)
	return place{secret, chainKey, keyKey}
}

// apiError is a failed call to the API server, which is worth a quick retry.
type apiError struct{ error }

func (e apiError) Unwrap() error { return e.error }

// content is what a place holds: a certificate, or else why there is none.
type content struct {
	cert  *certificate
	fault error
	limit storedLimit
}

// store reads and patches Secrets. It never creates one: the operator does,
// and a Secret that is gone has been cleaned up.
type store struct{ secrets Secrets }

func (s store) read(ctx context.Context, at place) (content, error) {
	secret, err := s.get(ctx, at.secret)
	if err != nil {
		return content{}, err
	}
	cert, fault := keyPair{secret.Data[at.chainKey], secret.Data[at.keyKey]}.parse()
	if cert != nil && secret.Annotations[wire.AnnotationStaging] == cert.hash {
		cert.staging = true
	}
	found := content{cert: cert, fault: fault}
	// An absent or damaged annotation is no limit.
	_ = json.Unmarshal([]byte(secret.Annotations[annotationLimit]), &found.limit)
	return found, nil
}

func (s store) writeLimit(ctx context.Context, at place, limit storedLimit) error {
	encoded, err := json.Marshal(limit)
	if err != nil {
		return fmt.Errorf("encoding a rate limit: %w", err)
	}
	return s.annotate(ctx, at.secret, annotationLimit, string(encoded))
}

func (s store) annotate(ctx context.Context, secret, key, value string) error {
	var patch secretPatch
	patch.Metadata.Annotations = map[string]*string{key: &value}
	return s.patch(ctx, secret, patch)
}

func (s store) write(ctx context.Context, at place, issued *issued) error {
	var patch secretPatch
	patch.Data = map[string][]byte{at.chainKey: issued.pair.chain, at.keyKey: issued.pair.key}
	if at != tlsSecret(at.secret) {
		if err := s.dropOtherNames(ctx, at, patch.Data); err != nil {
			return err
		}
	}
	patch.Metadata.Annotations = map[string]*string{wire.AnnotationStaging: nil, annotationLimit: nil, wire.AnnotationACMERequest: nil}
	if issued.cert.staging {
		patch.Metadata.Annotations[wire.AnnotationStaging] = &issued.cert.hash
	}
	return s.patch(ctx, at.secret, patch)
}

// dropOtherNames adds to a patch the removal of the certificates and keys for
// a device's earlier names.
func (s store) dropOtherNames(ctx context.Context, at place, data map[string][]byte) error {
	secret, err := s.get(ctx, at.secret)
	if err != nil {
		return err
	}
	for key := range secret.Data {
		if fqdn, isChain := strings.CutSuffix(key, ".crt"); isChain && key != at.chainKey {
			data[key], data[inState(at.secret, fqdn).keyKey] = nil, nil
		}
	}
	return nil
}

// newAccountKey stores a new ACME account key in a state Secret.
func (s store) newAccountKey(ctx context.Context, stateSecret string) (*ecdsa.PrivateKey, error) {
	key, encoded, err := wire.NewKey()
	if err != nil {
		return nil, err
	}
	return key, s.patch(ctx, stateSecret, secretPatch{Data: map[string][]byte{wire.KeyACMEAccount: encoded}})
}

func (s store) get(ctx context.Context, name string) (*corev1.Secret, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	secret, err := s.secrets.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, apiError{fmt.Errorf("reading Secret %s: %w", name, err)}
	}
	return secret, nil
}

// secretPatch is a JSON merge patch, in which a nil annotation is removed.
type secretPatch struct {
	Metadata struct {
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata,omitzero"`
	Data map[string][]byte `json:"data,omitempty"`
}

func (s store) patch(ctx context.Context, name string, patch secretPatch) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return fmt.Errorf("encoding a patch for Secret %s: %w", name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if _, err := s.secrets.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{}); err != nil {
		return apiError{fmt.Errorf("writing Secret %s: %w", name, err)}
	}
	return nil
}
