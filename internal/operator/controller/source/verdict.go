package source

import (
	"context"
	"maps"
	"regexp"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// Verdicts has the problems that objects have apart from their Exposures. A refused
// object has no Exposure, and a refused write cannot be told on one, so only the leader knows them.
type Verdicts struct {
	mu       sync.Mutex
	problems map[towlinev1.Source]*towlinev1.Problem
}

// All gives each object's problem. The keys have no UID.
func (v *Verdicts) All() map[towlinev1.Source]*towlinev1.Problem {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.problems)
}

func (v *Verdicts) set(source towlinev1.Source, problem *towlinev1.Problem) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.problems == nil {
		v.problems = map[towlinev1.Source]*towlinev1.Problem{}
	}
	if v.problems[source] = problem; problem == nil {
		delete(v.problems, source)
	}
}

// verdict is the worst that is wrong with the object itself, or with the operator's writes for it.
func (o outcome) verdict() *towlinev1.Problem { return kube.Worst(o.Problem(), o.obstacle()) }

// obstacle is what keeps the operator from doing as the object asks. Something that has gone in the meantime is none.
func (o outcome) obstacle() *towlinev1.Problem {
	return kube.Worst(o.blocked, kube.Explain(client.IgnoreNotFound(o.failure)), o.unwritten)
}

// fault says why the object does not get what it asks for, although its Exposure may be ready. It may be nil.
func (o outcome) fault() *towlinev1.Problem {
	if found := o.Problem(); translate.FailsAll(found) {
		return found
	}
	if obstacle := o.obstacle(); kube.StepFailed(obstacle) {
		return obstacle
	}
	return nil
}

// annotate keeps an object's problem in an annotation, for a kind that has no conditions.
// The wait of an Exposure is shown only in the place of a problem, so that a healthy object is not written.
func annotate(ctx context.Context, c client.Client, obj client.Object, o outcome) error {
	problem := kube.Worst(o.verdict(), o.problem())
	shown := wire.DecodeProblem(obj.GetAnnotations()[names.AnnotationProblem])
	usualWait := problem != nil && problem.Severity == towlinev1.Waiting && problem != o.blocked
	if o.Form == translate.FormNone && len(o.retired) == 0 || usualWait && shown == nil {
		problem = nil
	}
	// Each write brings the object back at once, so an error whose port or ID differs each time would never back off.
	if problem != nil && shown != nil && problem.Reason == reason.ProvisioningFailed && shown.Reason == problem.Reason &&
		withoutNumbers(shown.Message) == withoutNumbers(problem.Message) {
		return nil
	}
	return client.IgnoreNotFound(kube.Update(ctx, c, obj, func() {
		meta := metav1.ObjectMeta{Annotations: obj.GetAnnotations()}
		if delete(meta.Annotations, names.AnnotationProblem); problem != nil {
			metav1.SetMetaDataAnnotation(&meta, names.AnnotationProblem, wire.EncodeProblem(problem))
		}
		obj.SetAnnotations(meta.Annotations)
	}))
}

var numbered = regexp.MustCompile(`\w*\d\w*`)

func withoutNumbers(text string) string { return numbered.ReplaceAllString(text, "") }
