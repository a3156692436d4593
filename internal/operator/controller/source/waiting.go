package source

import (
	"context"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// indexHolder finds the waiters by the names of the Exposures that may be in their way.
const indexHolder = "holder"

// waitlist has the objects that cannot have their Exposure, so that a change to
// the holder of a name brings them back. Each reconcile renews its object's entry.
type waitlist struct{ store toolscache.ThreadSafeStore }

type waiter struct {
	source  towlinev1.Source
	holders []string
}

func newWaitlist() waitlist {
	holders := func(obj any) ([]string, error) { return obj.(waiter).holders, nil }
	return waitlist{toolscache.NewThreadSafeStore(toolscache.Indexers{indexHolder: holders}, toolscache.Indices{})}
}

// add must precede the look at the holders, or one could go unnoticed in between.
func (w waitlist) add(want *towlinev1.Exposure) {
	holders := []string{want.Name}
	for _, hostname := range hostnames(want.Spec) {
		holders = append(holders, names.SharedExposure(want.Spec.Tailnet, hostname))
	}
	w.store.Add(want.Spec.Source.String(), waiter{want.Spec.Source, holders})
}

func (w waitlist) remove(source towlinev1.Source) { w.store.Delete(source.String()) }

// affectedBy lists an Exposure's own object, and those that wait for its name.
func (w waitlist) affectedBy(e *towlinev1.Exposure) []towlinev1.Source {
	sources := []towlinev1.Source{e.Spec.Source}
	waiters, _ := w.store.ByIndex(indexHolder, e.Name) // It fails only for an unknown index.
	for _, found := range waiters {
		sources = append(sources, found.(waiter).source)
	}
	return sources
}

// enqueueAffected brings back the objects of one kind that an Exposure's change affects.
func (s *shared) enqueueAffected(kind towlinev1.SourceKind) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) (requests []reconcile.Request) {
		for _, source := range s.waiting.affectedBy(obj.(*towlinev1.Exposure)) {
			if source.Kind == kind {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: source.Namespace, Name: source.Name}})
			}
		}
		return requests
	})
}
