package wire

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"
)

const (
	// AnnotationACMERequest holds an ACMERequest on a state Secret.
	AnnotationACMERequest = "towline.dev/acme-request"
	// AnnotationStaging holds the hash of a certificate that came from a staging
	// authority. Being a hash, it says nothing of one that others write later.
	AnnotationStaging = "towline.dev/staging-certificate"
	// KeySharedACMEAccount holds, in a state Secret, the operator's copy of the key that groups share.
	KeySharedACMEAccount = "shared-acme-account.key.pem"
)

// ACMERequest is a request to a certificate authority (RFC 8555), which a proxy
// asks the operator to sign with the key of the install's account.
type ACMERequest struct {
	URL   string `json:"url"`
	Nonce string `json:"nonce"`
	// Account is the account's URL. It is empty in the request that finds the account.
	Account string `json:"kid,omitempty"`
	// Payload is nil in a request that only reads.
	Payload *ACMEPayload `json:"payload,omitempty"`

	// The operator answers with the JWS to send, or with why it signs none.
	Signed  string `json:"signed,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

// ACMEPayload has all that the operator ever signs. It can express no
// revocation, deactivation or change of key.
type ACMEPayload struct {
	TermsOfServiceAgreed bool             `json:"termsOfServiceAgreed,omitempty"`
	Identifiers          []ACMEIdentifier `json:"identifiers,omitempty"`
	Replaces             string           `json:"replaces,omitempty"`
	CSR                  string           `json:"csr,omitempty"`
}

// ACMEIdentifier is a name in an order.
type ACMEIdentifier struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

// ReadACMERequest gives the request in a state Secret, and reports whether there is a readable one.
func ReadACMERequest(state *corev1.Secret) (request ACMERequest, found bool) {
	err := json.Unmarshal([]byte(state.Annotations[AnnotationACMERequest]), &request)
	return request, err == nil
}

// Answered reports whether the operator has signed the request, or refused to.
func (r ACMERequest) Answered() bool { return r.Signed != "" || r.Refusal != "" }

// Encode gives the value of AnnotationACMERequest.
func (r ACMERequest) Encode() string {
	encoded, _ := json.Marshal(r) // Strings alone cannot fail to encode.
	return string(encoded)
}

// DeviceCertificateKeys are the keys of a state Secret that hold the certificate for the device's name.
func DeviceCertificateKeys(fqdn string) (chain, key string) { return fqdn + ".crt", fqdn + ".key" }

// NewKey makes a private key for an account or a certificate, and its PEM form.
func NewKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("making a key: %w", err)
	}
	encoded, err := keyutil.MarshalPrivateKeyToPEM(key)
	return key, encoded, err
}

// ParseAccountKey reads the PEM form of an account's key. It gives nil for any other text.
func ParseAccountKey(encoded []byte) *ecdsa.PrivateKey {
	block, _ := pem.Decode(encoded)
	if block == nil {
		return nil
	}
	key, _ := x509.ParseECPrivateKey(block.Bytes)
	return key
}
