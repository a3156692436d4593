package recreate

import (
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
)

// StepToOrdered takes a step for each fleet that is to go to an operator which can
// update only OrderedReady StatefulSets. It names those that have steps left.
func StepToOrdered(ctx context.Context, live client.Client, namespace string) (left []string, _ error) {
	var (
		workloads appsv1.StatefulSetList
		copies    corev1.ConfigMapList
	)
	in := client.InNamespace(namespace)
	err := errors.Join(live.List(ctx, &workloads, in, client.HasLabels{names.LabelFleet}), live.List(ctx, &copies, in, Copies))
	if err != nil {
		return nil, err
	}
	fleets := sets.New[string]()
	for _, set := range workloads.Items {
		if set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement && set.Labels[names.LabelParentType] != names.ParentPool {
			fleets.Insert(set.Name)
		}
	}
	for _, cm := range copies.Items {
		fleets.Insert(strings.TrimSuffix(cm.Name, suffix))
	}
	ordered := Policy{Client: live, Live: live, Want: appsv1.OrderedReadyPodManagement}
	var failures []error
	for _, name := range sets.List(fleets) {
		result, err := ordered.Step(ctx, client.ObjectKey{Namespace: namespace, Name: name})
		if result == Unfinished {
			left = append(left, name)
		}
		if !kube.Outdated(err) {
			failures = append(failures, client.IgnoreNotFound(err))
		}
	}
	return left, errors.Join(failures...)
}
