package kube

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Unwritten tells the controllers of users' objects that an Exposure's status
// cannot be written, which is the one failure that the status cannot tell them.
type Unwritten struct {
	mu       sync.Mutex
	failures map[string]writeFailure // by Exposure name
	queues   map[towlinev1.SourceKind]Queue
}

// briefOutage is how long writes may fail in silence, as they do while etcd elects a leader. A refusal is told at once.
const briefOutage = 10 * time.Second

type writeFailure struct {
	since time.Time
	// problem is nil until it is to be told.
	problem *towlinev1.Problem
}

// NewUnwritten returns an Unwritten that knows of no failure.
func NewUnwritten() *Unwritten {
	return &Unwritten{failures: map[string]writeFailure{}, queues: map[towlinev1.SourceKind]Queue{}}
}

// Note takes the result of a write of e's status.
func (u *Unwritten) Note(e *towlinev1.Exposure, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	failure, known := u.failures[e.Name]
	if Outdated(err) || err == nil && !known {
		return
	}
	if !known {
		failure.since = time.Now()
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || time.Since(failure.since) >= briefOutage {
		failure.problem = Explain(err)
	}
	if u.failures[e.Name] = failure; err == nil {
		delete(u.failures, e.Name)
	}
	if of := e.Spec.Source; u.queues[of.Kind] != nil {
		u.queues[of.Kind].Add(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: of.Namespace, Name: of.Name}})
	}
}

// Forget drops what is known of an Exposure that is gone.
func (u *Unwritten) Forget(name string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.failures, name)
}

// Among says why the status of one of the Exposures is out of date, or gives nil.
func (u *Unwritten) Among(exposures []*towlinev1.Exposure) (worst *towlinev1.Problem) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, e := range exposures {
		worst = Worst(worst, u.failures[e.Name].problem)
	}
	return worst
}

// Changes brings back the objects of a kind for which a write fails, or works again.
func (u *Unwritten) Changes(kind towlinev1.SourceKind) source.Source {
	return source.Func(func(_ context.Context, queue Queue) error {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.queues[kind] = queue
		return nil
	})
}
