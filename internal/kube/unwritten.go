package kube

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Unwritten tells the controllers of users' objects that an Exposure's status
// cannot be written, which is the one failure that the status cannot tell them.
type Unwritten struct {
	mu       sync.Mutex
	problems map[string]*towlinev1.Problem // by Exposure name
	queues   map[towlinev1.SourceKind]Queue
}

// NewUnwritten returns an Unwritten that knows of no failure.
func NewUnwritten() *Unwritten {
	return &Unwritten{problems: map[string]*towlinev1.Problem{}, queues: map[towlinev1.SourceKind]Queue{}}
}

// Note takes the result of a write of e's status.
func (u *Unwritten) Note(e *towlinev1.Exposure, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	problem := Explain(err)
	if Outdated(err) || problem == nil && u.problems[e.Name] == nil {
		return
	}
	u.problems[e.Name] = problem
	if of := e.Spec.Source; u.queues[of.Kind] != nil {
		u.queues[of.Kind].Add(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: of.Namespace, Name: of.Name}})
	}
}

// Forget drops what is known of an Exposure that is gone.
func (u *Unwritten) Forget(name string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.problems, name)
}

// Among says why the status of one of the Exposures is out of date, or gives nil.
func (u *Unwritten) Among(exposures []*towlinev1.Exposure) (worst *towlinev1.Problem) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, e := range exposures {
		worst = Worst(worst, u.problems[e.Name])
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
