// Package state keeps a device's identity in its state Secret. Memory is the
// truth while the device runs, and the Secret follows it, so that nothing is
// lost when the API server is away or the Secret is emptied.
package state

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/towline-k8s/towline/internal/wait"
)

const (
	writeTimeout = 10 * time.Second
	firstRetry   = 100 * time.Millisecond
	lastRetry    = 3 * time.Second
)

// Patcher is the part of a Secret client that a Secret needs.
type Patcher interface {
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte,
		opts metav1.PatchOptions, subresources ...string) (*corev1.Secret, error)
}

// Secret keeps some keys of a Kubernetes Secret at the values that it was
// given. Keys that it was never given belong to other writers.
type Secret struct {
	client  Patcher
	name    string
	wake    chan struct{}
	refused func(error)

	mu       sync.Mutex
	wanted   map[string][]byte // nil means absent
	observed map[string][]byte
	sights   int           // counts calls of Observe
	settled  chan struct{} // closed and replaced whenever nothing is left to write
}

// NewSecret starts from the Secret's current content.
func NewSecret(client Patcher, current *corev1.Secret) *Secret {
	return &Secret{
		client:   client,
		name:     current.Name,
		wake:     make(chan struct{}, 1),
		refused:  func(error) {},
		wanted:   map[string][]byte{},
		observed: current.Data,
		settled:  make(chan struct{}),
	}
}

// OnRefusal has a function called after each write, with the error if the API server has refused it, and else nil. Call it before Run.
func (s *Secret) OnRefusal(refused func(error)) { s.refused = refused }

// Observe takes the Secret's content from a watch, and repairs any difference.
func (s *Secret) Observe(current *corev1.Secret) {
	s.mu.Lock()
	s.observed = current.Data
	s.sights++
	s.mu.Unlock()
	s.poke()
}

// Get gives the value that was last set, or else the one in the Secret.
func (s *Secret) Get(key string) (value []byte, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value, ok = s.wanted[key]; ok {
		return value, value != nil
	}
	value, ok = s.observed[key]
	return value, ok
}

// Set has the values written together, in the background. Nil removes a key.
func (s *Secret) Set(values map[string][]byte) {
	s.mu.Lock()
	maps.Copy(s.wanted, values)
	s.mu.Unlock()
	s.poke()
}

// Stored gives a channel that is closed once all that was set is in the Secret.
func (s *Secret) Stored() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.poke()
	return s.settled
}

// Sync waits until all that was set is in the Secret.
func (s *Secret) Sync(ctx context.Context) error {
	select {
	case <-s.Stored():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("writing Secret %s: %w", s.name, ctx.Err())
	}
}

// Run writes to the Secret until the context ends.
func (s *Secret) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		}
		for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
			err := s.flush(ctx)
			s.refused(refusal(err))
			if err == nil {
				break
			}
			if wait.Sleep(ctx, delay) != nil {
				return
			}
			slog.Warn("cannot write the state Secret; trying again", "secret", s.name, "error", err)
		}
	}
}

// refusal is nil for an API server that is only away or busy.
func refusal(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return err
	}
	return nil
}

func (s *Secret) poke() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Secret) flush(ctx context.Context) error {
	for {
		changes, sights := s.pending()
		if len(changes) == 0 {
			return nil
		}
		written, err := s.patch(ctx, changes)
		if err != nil {
			return err
		}
		s.mu.Lock()
		// What the watch saw meanwhile may be newer than this answer. If it
		// is older, the only cost is a patch that changes nothing.
		if s.sights == sights {
			s.observed = written.Data
		}
		s.mu.Unlock()
	}
}

// pending gives what is left to write, and tells waiters when that is nothing.
func (s *Secret) pending() (changes map[string][]byte, sights int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes = map[string][]byte{}
	for key, want := range s.wanted {
		if have, ok := s.observed[key]; ok != (want != nil) || !bytes.Equal(have, want) {
			changes[key] = want
		}
	}
	if len(changes) == 0 {
		close(s.settled)
		s.settled = make(chan struct{})
	}
	return changes, s.sights
}

func (s *Secret) patch(ctx context.Context, changes map[string][]byte) (*corev1.Secret, error) {
	// A nil value is encoded as null, which removes the key.
	patch, err := json.Marshal(struct {
		Data map[string][]byte `json:"data"`
	}{changes})
	if err != nil {
		return nil, fmt.Errorf("encoding the patch: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return s.client.Patch(ctx, s.name, types.MergePatchType, patch, metav1.PatchOptions{})
}
