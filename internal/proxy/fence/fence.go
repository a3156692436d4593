// Package fence keeps a proxy whose Pod was given up for lost from taking its device back.
//
// The operator names such a Pod on its devices' state Secrets, and then deletes it. From
// that moment the API server refuses the Pod's token, and so its writes. A proxy that
// can reach the API server sees its name. One that was cut off meets the refusal.
package fence

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// trust is how long an answer holds. No node is found lost in that time.
	trust = 5 * time.Second
	// patience is how long a device that reaches the control plane again waits for the API server.
	// After that it takes the API server to be away, in which case it must serve.
	patience = 15 * time.Second
	// episode is the pause between two connections after which the wait begins anew. It is
	// longer than the client's back-off, and about what Kubernetes takes to find a node lost.
	episode = 50 * time.Second
	// voidAfter is how long the Pod's token is refused before the proxy ends. An API server
	// that has lost etcd or changed its key refuses the tokens of healthy Pods too, for a while.
	voidAfter   = 5 * time.Minute
	readTimeout = 3 * time.Second
	retryPause  = time.Second
)

// ErrFenced is why a fenced proxy ends.
var ErrFenced = errors.New("this Pod was deleted while its node was lost, or its token is no longer valid; its devices may run elsewhere")

// Guard decides whether a Pod may still run one device. It is safe for concurrent use.
type Guard struct {
	read  func(context.Context) (*corev1.Secret, error)
	pod   types.UID
	scale wait.Scale
	// trip is called once the Pod is known to be fenced.
	trip func()
	// confirmed is true once the API server has shown the Secret without the Pod's name.
	confirmed atomic.Bool

	mu sync.Mutex
	// answered is when the API server last let the device run.
	answered time.Time
	// waiting is when the present wait for an answer began, and asked when Admit last ran.
	waiting, asked time.Time
	// refused is when the present run of refusals began.
	refused time.Time
}

// NewGuard returns the Guard of a device whose state Secret has just been read. read must use no cache.
func NewGuard(read func(context.Context) (*corev1.Secret, error), pod types.UID, scale wait.Scale, trip func()) *Guard {
	return &Guard{read: read, pod: pod, scale: scale, trip: trip, answered: time.Now()}
}

// Observe takes the state Secret, and returns ErrFenced if it names the Pod.
func (g *Guard) Observe(secret *corev1.Secret) error {
	fenced := wire.Fenced(secret, g.pod)
	// A checkpoint's copy has no version, and is no word on a fence.
	g.confirmed.Store(!fenced && secret.ResourceVersion != "")
	if !fenced {
		return nil
	}
	g.trip()
	return ErrFenced
}

// Confirmed reports whether the API server has told this process that the Pod is not fenced.
func (g *Guard) Confirmed() bool { return g.confirmed.Load() }

// Admit decides on a new connection to the control plane, before anything is sent on it.
func (g *Guard) Admit(ctx context.Context) error {
	deadline, trusted := g.begin()
	for !trusted {
		attempt, cancel := context.WithTimeout(ctx, readTimeout)
		secret, err := g.read(attempt)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		switch void := g.noteRefusal(apierrors.IsUnauthorized(err)); {
		case void:
			g.trip()
			return ErrFenced
		case err == nil && g.Observe(secret) != nil:
			return ErrFenced
		case err == nil, apierrors.IsNotFound(err), apierrors.IsForbidden(err): // The token is valid, so the Pod exists.
			g.noteAnswer()
			return nil
		case apierrors.IsUnauthorized(err):
		case time.Now().After(deadline):
			return nil
		}
		if err := wait.Sleep(ctx, g.scale.Of(retryPause)); err != nil {
			return err
		}
	}
	return nil
}

// begin gives the end of the wait, which outlasts a connection attempt that times out.
func (g *Guard) begin() (deadline time.Time, trusted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if now.Sub(g.answered) < g.scale.Of(trust) {
		return now, true
	}
	if g.waiting.IsZero() || now.Sub(g.asked) > episode {
		g.waiting = now
	}
	g.asked = now
	return g.waiting.Add(g.scale.Of(patience)), false
}

// noteRefusal reports whether the token has been refused for voidAfter, with no other answer between.
func (g *Guard) noteRefusal(refused bool) (void bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !refused {
		g.refused = time.Time{}
		return false
	}
	if g.refused.IsZero() {
		g.refused = time.Now()
	}
	return time.Since(g.refused) >= g.scale.Of(voidAfter)
}

func (g *Guard) noteAnswer() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.answered, g.waiting = time.Now(), time.Time{}
}
