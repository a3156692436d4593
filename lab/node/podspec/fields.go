// Package podspec works out what a Pod's spec asks for: its containers' environment and command,
// its resolver settings and the files of its volumes.
package podspec

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Capacity is what each Node offers, and so the limit of a container that sets none.
func Capacity() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("4000"),
		corev1.ResourceMemory:           resource.MustParse("4Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("4Ti"),
		corev1.ResourcePods:             resource.MustParse("5000"),
	}
}

// field returns the downward API's value for path.
func field(pod *corev1.Pod, path string) (string, error) {
	for name, values := range map[string]map[string]string{"metadata.labels": pod.Labels, "metadata.annotations": pod.Annotations} {
		if path == name {
			return formatMap(values), nil
		}
		if key, ok := strings.CutPrefix(path, name+"['"); ok {
			return values[strings.TrimSuffix(key, "']")], nil
		}
	}
	var podIPs, hostIPs []string
	for _, ip := range pod.Status.PodIPs {
		podIPs = append(podIPs, ip.IP)
	}
	for _, ip := range pod.Status.HostIPs {
		hostIPs = append(hostIPs, ip.IP)
	}
	value, ok := map[string]string{
		"metadata.name":           pod.Name,
		"metadata.namespace":      pod.Namespace,
		"metadata.uid":            string(pod.UID),
		"spec.nodeName":           pod.Spec.NodeName,
		"spec.serviceAccountName": pod.Spec.ServiceAccountName,
		"status.podIP":            pod.Status.PodIP,
		"status.podIPs":           strings.Join(podIPs, ","),
		"status.hostIP":           pod.Status.HostIP,
		"status.hostIPs":          strings.Join(hostIPs, ","),
	}[path]
	if !ok {
		return "", fmt.Errorf("unsupported fieldPath %q", path)
	}
	return value, nil
}

func formatMap(values map[string]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, values[key]))
	}
	return strings.Join(lines, "\n")
}

// resourceField returns a request or limit of the named container, in whole divisors rounded up.
func resourceField(pod *corev1.Pod, container string, ref *corev1.ResourceFieldSelector) (string, error) {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == container })
	if i < 0 {
		return "", fmt.Errorf("resourceFieldRef names the unknown container %q", container)
	}
	kind, name, _ := strings.Cut(ref.Resource, ".")
	list := containers[i].Resources.Requests
	if kind == "limits" {
		list = Capacity()
		maps.Copy(list, containers[i].Resources.Limits)
	}
	amount, divisor := list[corev1.ResourceName(name)], ref.Divisor
	if divisor.IsZero() {
		divisor = resource.MustParse("1")
	}
	return strconv.FormatInt((amount.MilliValue()+divisor.MilliValue()-1)/divisor.MilliValue(), 10), nil
}
