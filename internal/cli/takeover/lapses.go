package takeover

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/install/settings"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/upstream"
)

// lapses is what a rollback would open or lose.
type lapses struct{ obstacles, differences []string }

// findLapses goes by the users' objects: one that Towline holds back has no
// Exposure, and upstream would serve it to everyone.
func findLapses(state workloads, users []metav1.Object, install settings.Settings) (l lapses) {
	served := sets.New[string]()
	for _, e := range state.exposures {
		served.Insert(e.Spec.Source.String())
	}
	for _, obj := range users {
		switch r, asks := translate.RestraintsOf(obj, install.Defaults); {
		case !asks || obj.GetDeletionTimestamp() != nil:
		case r.Guarded:
			addf(&l.obstacles, "%s has a guard, and Tailscale's operator would serve it to every caller: remove the guard, or the object", r.Source)
		case r.OverLimits:
			addf(&l.obstacles,
				"%s asks for more than the Helm value tenants allows, and Tailscale's operator would grant it: correct or remove it", r.Source)
		case !install.Fleets.Watches(obj.GetNamespace()):
			addf(&l.obstacles, "%s is outside watchNamespaces, and Tailscale's operator would serve it: remove it, or add its namespace", r.Source)
		case !served.Has(r.Source.String()):
			addf(&l.differences, "%s is not served now by Towline, and Tailscale's operator may serve it", r.Source)
		case obj.GetLabels()[names.LabelPodsOf] != "":
			addf(&l.differences, "%s stays, and no longer follows the scale of its StatefulSet", r.Source)
		}
	}
	for _, set := range state.sets {
		switch {
		case upstream.ParentOf(set).Type != names.ParentRecorder || upstream.MakesPods(set):
		case len(set.Spec.VolumeClaimTemplates) > 0:
			addf(&l.differences, "Tailscale's operator cannot take over the volumes of Recorder %s: "+
				"when the rollback waits for it, run kubectl -n %s delete statefulset %[1]s, which leaves the recordings in their claims",
				set.Name, set.Namespace)
		case render.RecordsIntoPod(&set.Spec.Template.Spec):
			addf(&l.differences, "the recordings of Recorder %s are lost with its Pods: copy %s first", set.Name, render.RecordingsDir)
		}
	}
	return l
}
