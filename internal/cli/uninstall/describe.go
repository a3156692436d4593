package uninstall

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/upstream"
)

// Describe prints what Run would do.
func (p *Plan) Describe() {
	found, out := p.found, p.out()
	out.Paragraph("", terminal.Bold.Textf("Removing Towline from namespace %s ends all traffic through it.", p.Namespace))
	if found.orphaned {
		out.Say(terminal.Warning,
			"The operator's records went with its namespace, so its devices are known only from statuses and names: check the list.")
	}
	shortened := false
	list := func(heading string, items []terminal.Item, whole bool) {
		lines := terminal.Brief(items, whole || p.Details)
		shortened = shortened || len(lines) < len(items)
		out.List(heading, terminal.Note, lines)
	}
	var running []terminal.Item
	if found.operator != nil {
		running = append(running, terminal.Item{Kind: "Deployment", Text: "Deployment " + found.operator.Name})
	}
	for _, obj := range found.workloads {
		running = append(running, terminal.Item{Kind: obj.GetKind(), Text: obj.GetKind() + " " + obj.GetName()})
	}
	list("Stop and delete", running, false)
	out.List("Lose the recordings in "+render.RecordingsDir+" of", terminal.Warning, found.recordersWithoutVolume())
	for _, s := range p.shares {
		var doomed []terminal.Item
		for _, r := range s.resources {
			doomed = append(doomed, terminal.Item{Kind: r.kind, Text: r.text})
		}
		list("Remove from "+s.title(), doomed, found.orphaned)
		if s.fault != nil {
			out.Line("")
			out.Say(terminal.Failure, fmt.Sprintf("There is no access to %s: %v", s.title(), s.fault))
		}
		out.List("Out of reach in "+s.title(), terminal.Warning, s.stranded)
	}
	custom := slices.DeleteFunc(slices.Clone(found.custom), func(obj object) bool { return obj.GetKind() == kindExposure })
	list("Delete, with their CRDs", items(custom), false)
	out.List("Delete", terminal.Note, countKinds(slices.Concat(found.parts, found.clientSecrets, found.policies, found.kinds, found.chart)))
	list("Keep, without Towline's finalizers and status", items(found.users), false)
	if shortened {
		out.OfferDetails()
	}
}

func items(objects []object) (items []terminal.Item) {
	for _, obj := range objects {
		items = append(items, terminal.Item{Kind: obj.GetKind(), Text: title(obj)})
	}
	return items
}

// recordersWithoutVolume names the StatefulSets whose recordings go with their Pods.
func (in *inventory) recordersWithoutVolume() (found []string) {
	for _, obj := range in.workloads {
		var set appsv1.StatefulSet
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &set)
		if err == nil && upstream.ParentOf(obj).Type == names.ParentRecorder && render.RecordsIntoPod(&set.Spec.Template.Spec) {
			found = append(found, "Recorder "+set.Name)
		}
	}
	return found
}

func countKinds(objects []object) (lines []string) {
	counts := map[string]int{}
	for _, obj := range objects {
		counts[obj.GetKind()]++
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, terminal.Count(counts[kind], kind))
	}
	return lines
}

// title is such as "Ingress shop/web".
func title(obj object) string {
	return obj.GetKind() + " " + strings.TrimPrefix(client.ObjectKeyFromObject(obj).String(), "/")
}
