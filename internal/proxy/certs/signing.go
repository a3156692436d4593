package certs

import (
	"bytes"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// signingTimeout outlasts a change of the operator's leader.
	signingTimeout = 2 * time.Minute
	firstLook      = 10 * time.Millisecond
	slowestLook    = 2 * time.Second
)

var errUnsigned = errors.New("the operator, which holds the ACME account's key, has not signed the request: check that it is running")

// publicHalf stands for a key that only the operator has. The ACME library shows a
// signer nothing but a digest, so this one leaves requests unsigned for operatorSigner.
type publicHalf struct{ key crypto.PublicKey }

func (p publicHalf) Public() crypto.PublicKey { return p.key }

func (publicHalf) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) { return nil, nil }

// operatorsKey reads Settings.InstallACMEAccount. It gives nil if that holds no key.
func operatorsKey(encoded string) crypto.Signer {
	der, _ := base64.StdEncoding.DecodeString(encoded)
	key, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return nil
	}
	return publicHalf{key}
}

// operatorSigner has the operator sign the requests that publicHalf has left unsigned.
type operatorSigner struct {
	next        http.RoundTripper
	store       store
	stateSecret string
	// turn is held while the Secret's one place for a request is in use.
	turn sync.Mutex
}

func (o *operatorSigner) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body == nil {
		return o.next.RoundTrip(req)
	}
	body, err := io.ReadAll(req.Body)
	if err := errors.Join(err, req.Body.Close()); err != nil {
		return nil, err
	}
	if request, unsigned := readUnsigned(body); unsigned {
		if body, err = o.sign(req.Context(), request); err != nil {
			return nil, stopAttempt(req, err)
		}
	}
	req = req.Clone(req.Context())
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, _ = req.GetBody()
	req.ContentLength = int64(len(body))
	return o.next.RoundTrip(req)
}

// readUnsigned gives the request in a JWS, and reports whether that lacks a signature.
func readUnsigned(body []byte) (request wire.ACMERequest, unsigned bool) {
	var jws struct{ Protected, Payload, Signature string }
	if json.Unmarshal(body, &jws) != nil || jws.Signature != "" {
		return request, false
	}
	// The library has just encoded both. An empty payload leaves Payload nil.
	header, _ := base64.RawURLEncoding.DecodeString(jws.Protected)
	payload, _ := base64.RawURLEncoding.DecodeString(jws.Payload)
	_, _ = json.Unmarshal(header, &request), json.Unmarshal(payload, &request.Payload)
	return request, true
}

// sign puts a request into the state Secret, and waits for the operator's answer there.
func (o *operatorSigner) sign(ctx context.Context, request wire.ACMERequest) ([]byte, error) {
	o.turn.Lock()
	defer o.turn.Unlock()
	if err := o.store.annotate(ctx, o.stateSecret, wire.AnnotationACMERequest, request.Encode()); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(signingTimeout)
	for pause := firstLook; time.Now().Before(deadline); pause = min(pause*3/2, slowestLook) {
		if err := wait.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		state, err := o.store.get(ctx, o.stateSecret)
		if err != nil {
			return nil, err
		}
		switch answer, _ := wire.ReadACMERequest(state); {
		case answer.Nonce != request.Nonce:
		case answer.Refusal != "":
			return nil, fmt.Errorf("the operator does not sign the request: %s", answer.Refusal)
		case answer.Signed != "":
			return []byte(answer.Signed), nil
		}
	}
	return nil, errUnsigned
}
