package translate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// maxCallers keeps an Exposure well within the size of an object.
const maxCallers = 5000

// callers lists the selected Pods that have addresses of their own. A selector with a mistake selects none.
func (r *report) callers(selector *metav1.LabelSelector, pods []*corev1.Pod) (callers []towlinev1.Caller) {
	const field = "spec.podSelector"
	selected, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		r.invalidf(field, "spec.podSelector is not a label selector, so no Pod gets through: correct it (%s)", clip(err.Error()))
		return nil
	}
	for _, pod := range pods {
		// A proxy dials for other namespaces, so an object in the operator's own must not select it.
		isProxy := pod.Labels[names.LabelManaged] == "true"
		if addresses := CallerAddresses(pod); len(addresses) > 0 && !isProxy && selected.Matches(labels.Set(pod.Labels)) {
			callers = append(callers, towlinev1.Caller{Pod: pod.Name, Addresses: addresses})
		}
	}
	slices.SortFunc(callers, func(a, b towlinev1.Caller) int { return cmp.Compare(a.Pod, b.Pod) })
	if len(callers) > maxCallers {
		r.invalidf(field, "spec.podSelector selects more than %d Pods, and the rest are refused: divide them among several objects", maxCallers)
	}
	return callers[:min(len(callers), maxCallers)]
}

// CallerAddresses gives the addresses that stand for a Pod alone. One on the host's network shares its
// node's. One that has ended still shows those that it had, which the network may have given to another.
func CallerAddresses(pod *corev1.Pod) (addresses []string) {
	status := &pod.Status
	noSandbox := slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionFalse
	})
	runs := func(c corev1.ContainerStatus) bool { return c.State.Running != nil }
	containers := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
	stopped := pod.DeletionTimestamp != nil && !slices.ContainsFunc(containers, runs)
	if pod.Spec.HostNetwork || noSandbox || stopped || status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed {
		return nil
	}
	for _, ip := range status.PodIPs {
		addresses = append(addresses, ip.IP)
	}
	return addresses
}
