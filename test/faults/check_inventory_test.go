package faults_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// inventory leaves out the EndpointSlices of Services that exist, whose number is Kubernetes' affair.
func (w *world) inventory(ctx context.Context) ([]string, error) {
	all, err := w.cluster.Inventory(ctx, w.tailnet)
	if err != nil {
		return nil, err
	}
	// The name of a certificate from the operator is only a hash, so its Exposure's is added.
	var certificates corev1.SecretList
	if err := w.cluster.Client.List(ctx, &certificates, client.MatchingLabels{names.LabelPart: render.PartCopy}); err != nil {
		return nil, err
	}
	for _, secret := range certificates.Items {
		if i := slices.Index(all, "Secret "+secret.Name); i >= 0 {
			all[i] += " for " + secret.Annotations[render.AnnotationExposure]
		}
	}
	further, err := w.plane.inventory(ctx)
	all = append(all, further...)
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool {
		name, isSlice := strings.CutPrefix(item, "EndpointSlice ")
		return isSlice && slices.ContainsFunc(all, func(service string) bool { return strings.HasPrefix("Service "+name, service) })
	}), err
}

// checkInventory fails unless all that the operator has made is the world's own, or needed by one of the objects.
func (w *world) checkInventory(ctx context.Context, objects []plan.Object) error {
	all, err := w.inventory(ctx)
	if err != nil {
		return err
	}
	got, want := without(all, w.baseline), []string(nil)
	for _, o := range objects {
		for i, item := range got {
			// Names hold hashes, so a part counts by its kind. The other checks have seen the names that matter.
			if kind, name, _ := strings.Cut(item, " "); strings.Contains(name, o.Name) || strings.Contains(name, o.Hostname()) {
				got[i] = kind + " of " + o.Name
			}
		}
		kinds := needs(o, objects)
		if o.Served() {
			kinds = append(kinds, w.plane.needs(o)...)
		}
		for _, kind := range kinds {
			want = append(want, kind+" of "+o.Name)
		}
	}
	if surplus, lacking := without(got, want), append(without(want, got), without(w.baseline, all)...); len(surplus)+len(lacking) > 0 {
		return fmt.Errorf("left over: %q; missing: %q", surplus, lacking)
	}
	return nil
}

// needs lists the kind of each part that an object should have on any control plane.
func needs(o plan.Object, others []plan.Object) []string {
	each := func(kinds ...string) []string { return slices.Repeat(kinds, len(o.Devices())) }
	// The ConfigMaps are the ledger and each replica's report.
	devices := append(each("device", "Secret", "ConfigMap"), "ConfigMap", "Role", "RoleBinding")
	workload := append(each("Pod"), "StatefulSet", "ServiceAccount")
	switch {
	case o.Place == plan.Absent, o.Place == plan.Hidden:
		return nil
	case o.Kind == plan.Rival:
		return []string{"Exposure"}
	case o.Kind == plan.Group:
		parts := slices.Concat(devices, workload, each("Secret"), []string{"PodDisruptionBudget"})
		if slices.ContainsFunc(others, func(on plan.Object) bool { return on.Kind == plan.Ingress && on.Shared() && on.Group == o.Name }) {
			parts = append(parts, "Role", "RoleBinding") // for the certificates
		}
		return parts
	case o.Kind == plan.Connector:
		return slices.Concat(devices, workload, []string{"Exposure", "Service", "PodDisruptionBudget"})
	case o.Place == plan.Alone:
		return slices.Concat(devices, workload, []string{"Exposure", "Service"})
	case o.Place == plan.Pooled:
		return append(devices, "Exposure")
	case o.Shared():
		return []string{"Exposure"}
	}
	// The Service is the one that Pods connect to for egress.
	return []string{"Exposure", "Service"}
}
