package render

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// overlay lays a ProxyClass over a workload.
func overlay(set *appsv1.StatefulSet, class *tsv1.ProxyClass) {
	if class == nil || class.Spec.StatefulSet == nil {
		return
	}
	over := class.Spec.StatefulSet.DeepCopy()
	overlayMeta(&set.ObjectMeta, over.Labels, over.Annotations)
	if over.Pod != nil {
		overlayMeta(&set.Spec.Template.ObjectMeta, over.Pod.Labels, over.Pod.Annotations)
		overlayPod(&set.Spec.Template.Spec, over.Pod)
	}
}

// overlayMeta lets the operator's own labels win: selectors depend on them.
func overlayMeta(meta *metav1.ObjectMeta, added tsv1.Labels, annotations map[string]string) {
	meta.Labels = labels.Merge(added.Map(), meta.Labels)
	if len(annotations) > 0 {
		meta.Annotations = labels.Merge(annotations, meta.Annotations)
	}
}

func addPullSecrets(pod *corev1.PodSpec, refs []corev1.LocalObjectReference) {
	for _, ref := range refs {
		if !slices.Contains(pod.ImagePullSecrets, ref) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, ref)
		}
	}
}

func overlayPod(pod *corev1.PodSpec, over *tsv1.Pod) {
	addPullSecrets(pod, over.ImagePullSecrets)
	pod.NodeName = over.NodeName
	pod.NodeSelector = over.NodeSelector
	pod.Affinity = over.Affinity
	pod.Tolerations = over.Tolerations
	pod.DNSConfig = over.DNSConfig
	pod.PriorityClassName = cmp.Or(over.PriorityClassName, pod.PriorityClassName)
	if over.DNSPolicy != nil {
		pod.DNSPolicy = *over.DNSPolicy
	}
	if len(over.TopologySpreadConstraints) > 0 {
		pod.TopologySpreadConstraints = over.TopologySpreadConstraints
	}
	if over.SecurityContext != nil {
		over.SecurityContext.Sysctls = lastByName(append(pod.SecurityContext.Sysctls, over.SecurityContext.Sysctls...),
			func(s corev1.Sysctl) string { return s.Name })
		pod.SecurityContext = over.SecurityContext
	}
	if over.TailscaleContainer != nil {
		overlayContainer(&pod.Containers[0], over.TailscaleContainer)
	}
	// A class that asks for root in the container must not be vetoed by our default.
	if c := pod.Containers[0].SecurityContext; over.SecurityContext == nil && c.RunAsUser != nil && *c.RunAsUser == 0 {
		pod.SecurityContext.RunAsNonRoot = nil
	}
}

func overlayContainer(c *corev1.Container, over *tsv1.Container) {
	if over.Image != "" && !names.IsUpstreamImage(over.Image) {
		c.Image = over.Image
	}
	c.ImagePullPolicy = over.ImagePullPolicy
	c.SecurityContext = cmp.Or(over.SecurityContext, c.SecurityContext)
	// Our requests go when the class sets any resources: they might exceed its limits.
	if len(over.Resources.Requests)+len(over.Resources.Limits) > 0 {
		c.Resources = over.Resources
	}
	for _, env := range over.Env {
		c.Env = append(c.Env, corev1.EnvVar{Name: env.Name, Value: env.Value})
		if env.Name == "TS_LOCAL_ADDR_PORT" && c.ReadinessProbe != nil {
			moveHealthPort(c, env.Value)
		}
	}
	// Server-side apply refuses a name that appears twice.
	c.Env = lastByName(c.Env, func(e corev1.EnvVar) string { return e.Name })
}

// moveHealthPort points the probe and the metrics port at the address that the proxy was told to use.
// Nothing outside the Pod reaches a loopback address, and the usual port is open too.
func moveHealthPort(c *corev1.Container, address string) {
	host, text, _ := net.SplitHostPort(address)
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return
	}
	if port, err := strconv.ParseUint(text, 10, 16); err == nil && port != 0 {
		c.ReadinessProbe.HTTPGet.Port = intstr.FromInt32(int32(port))
		c.Ports[0].ContainerPort = int32(port)
	}
}

// lastByName drops each item whose name appears again later.
func lastByName[T any](items []T, name func(T) string) []T {
	var kept []T
	for i, item := range items {
		if !slices.ContainsFunc(items[i+1:], func(later T) bool { return name(later) == name(item) }) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Probes says whether the ProxyClass asks for metrics and for profiles.
func (f Fleet) Probes() (metrics, debug bool) {
	metrics = f.Class != nil && f.Class.Spec.Metrics != nil && f.Class.Spec.Metrics.Enable
	if _, container := f.classPod(); container.Debug != nil {
		return metrics, container.Debug.Enable
	}
	return metrics, metrics
}

// classPod gives what the ProxyClass says about the Pod and the proxy's container. Neither is nil.
func (f Fleet) classPod() (*tsv1.Pod, *tsv1.Container) {
	pod := &tsv1.Pod{}
	if f.Class != nil && f.Class.Spec.StatefulSet != nil {
		pod = cmp.Or(f.Class.Spec.StatefulSet.Pod, pod)
	}
	return pod, cmp.Or(pod.TailscaleContainer, &tsv1.Container{})
}
