package source

import (
	"slices"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// problem is the first thing that stands between the object and what it asks
// for, apart from the findings of its translation.
func (o outcome) problem() *towlinev1.Problem {
	problems := []*towlinev1.Problem{o.obstacle()}
	for _, e := range append([]*towlinev1.Exposure{o.current}, o.retired...) {
		if e != nil && (e == o.current || e.DeletionTimestamp != nil) {
			problems = append(problems, e.Status.Problem)
		}
	}
	return kube.Worst(problems...)
}

// ready reports whether a live proxy has confirmed what the object asks for.
func (o outcome) ready() bool {
	return o.Spec != nil && o.blocked == nil && o.current != nil && o.current.Ready()
}

// published gives the status of the identity that the object shows, or nil.
func (o outcome) published() *towlinev1.ExposureStatus {
	if o.current == nil || !o.current.Status.Published {
		return nil
	}
	return &o.current.Status
}

// EventsOf gives an event for each finding.
func EventsOf(findings []translate.Finding) (events []kube.Event) {
	for _, finding := range findings {
		events = append(events, kube.Event{Reason: finding.Reason, Message: finding.Message, Normal: finding.Level == translate.Info})
	}
	return events
}

// recordEvents records the findings and the problem as events, each once, and says when the warnings are over.
func (r *reconciler[T]) recordEvents(obj T, o outcome) {
	events, problem := EventsOf(o.Findings), o.problem()
	if problem != nil {
		events = append(events,
			kube.Event{Reason: string(problem.Reason), Message: problem.Message, Normal: problem.Severity == towlinev1.Waiting})
	}
	// Alerts match this reason, whatever the cause.
	if o.Form == translate.FormConnector && problem != nil && problem.Severity == towlinev1.Failure {
		events = append(events, kube.Event{Reason: tsv1.ReasonConnectorCreationFailed, Message: problem.Message})
	}
	warns := func(e kube.Event) bool { return !e.Normal }
	if o.Spec != nil && !o.ready() && !slices.ContainsFunc(events, warns) {
		// Earlier warnings stand until it serves.
		r.events.Add(obj, events...)
		return
	}
	before := r.events.Set(obj, events...)
	if o.ready() && slices.ContainsFunc(before, warns) && !slices.ContainsFunc(events, warns) {
		r.events.Record(obj, kube.Event{Reason: kube.ReasonServing, Message: "the earlier problems are resolved", Normal: true})
	}
}
