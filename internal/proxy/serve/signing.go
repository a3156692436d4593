package serve

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/signing"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/assertion"
	"github.com/towline-k8s/towline/internal/proxy/certs"
	"github.com/towline-k8s/towline/internal/proxy/l7"
)

const (
	// keysPatience is how long missing keys count as a wait: a new Secret's Role takes a moment.
	keysPatience = 30 * time.Second
	// A failed read is tried again after a quarter of the time that the keys have been missing, within these.
	keysFirstRetry, keysLastRetry = 50 * time.Millisecond, 15 * time.Second
	keysReadTimeout               = 10 * time.Second
)

// signingKeys reads a site's keys in the background. The last that were read stay in use, as they are still published.
type signingKeys struct {
	mu sync.Mutex
	// signer has the keys that the status named as held.
	signer *assertion.Signer
	held   string
	// missing is since when other keys are wanted, and fault why they have not come.
	missing time.Time
	fault   error
	reading bool
	retry   time.Time
}

// followKeys gives the site its keys, and says what that lacks. A site that does not serve yet waits for them.
func (h *httpHandler) followKeys(e *towlinev1.Exposure, wasServing bool, out *handlerState) {
	k, listed := &h.keys, e.Status.SigningKeys
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(e.Spec.HTTP.SignedFor()) == 0 {
		k.signer, k.held, k.missing = nil, "", time.Time{}
		h.site.SignWith(nil)
		return
	}
	if fqdn := h.certificates.FQDN; k.signer != nil && fqdn != "" {
		h.site.SignWith(&l7.Signing{Signer: k.signer, FQDN: fqdn})
	}
	if listed != nil && listed.Hash == k.held {
		k.missing, k.fault = time.Time{}, nil
		return
	}
	if k.missing.IsZero() {
		k.missing = time.Now()
	}
	if wait := time.Until(k.retry); wait > 0 {
		h.later(wait)
	} else if listed != nil && !k.reading {
		k.reading = true
		go k.read(h.host.Cluster.Certificates, *listed, func() { h.later(0) })
	}
	problem := k.problem(e)
	if left := keysPatience - time.Since(k.missing); left > 0 {
		if h.later(left); k.signer != nil {
			return
		}
		if !wasServing {
			h.serving, out.Serving, out.advertise = false, false, out.advertise && h.advertiseFirst
		}
		problem = &towlinev1.Problem{Reason: reason.SigningKeysUnavailable, Severity: towlinev1.Waiting,
			Message: "waiting for the keys that sign callers' identity"}
	}
	out.Problem = wire.Worst(out.Problem, problem)
}

func (k *signingKeys) problem(e *towlinev1.Exposure) *towlinev1.Problem {
	cause, effect, severity := "the operator has named none", "the routes that sign admit nobody", towlinev1.Failure
	if k.fault != nil {
		cause = k.fault.Error()
	}
	if k.signer != nil {
		effect = "it signs with the earlier ones"
	}
	if k.signer != nil || e.Spec.Source.Kind == towlinev1.SourceGateway {
		severity = towlinev1.Notice
	}
	return &towlinev1.Problem{Reason: reason.SigningKeysUnavailable, Severity: severity, Message: fmt.Sprintf(
		"the proxy cannot read the site's signing keys (%s), so %s: check that the operator runs, and has its chart's CRDs", cause, effect)}
}

// read fetches the keys once, and then calls done.
func (k *signingKeys) read(secrets certs.Secrets, listed towlinev1.SigningKeys, done func()) {
	defer done()
	signer, err := readSigner(secrets, listed.Secret)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.reading, k.fault = false, err; err != nil {
		k.retry = time.Now().Add(min(max(time.Since(k.missing)/4, keysFirstRetry), keysLastRetry))
		return
	}
	// The operator writes the Secret before the status, so these keys are no older than those listed.
	k.signer, k.held = signer, listed.Hash
}

func readSigner(secrets certs.Secrets, name string) (*assertion.Signer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), keysReadTimeout)
	defer cancel()
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	keys, err := signing.Read(secret)
	if err != nil {
		return nil, fmt.Errorf("in Secret %s: %w", name, err)
	}
	return assertion.New(keys)
}
