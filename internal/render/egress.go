package render

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// egressGracePeriod covers the pre-stop hook's five minutes and what follows them.
const egressGracePeriod = 360

const netAdmin corev1.Capability = "NET_ADMIN"

// EgressMode says which ports a private fleet forwards to the tailnet.
type EgressMode int

const (
	// NoEgress is for a fleet that forwards no egress.
	NoEgress EgressMode = iota
	// EgressDeclared forwards the declared ports, and needs no privilege.
	EgressDeclared
	// EgressAll forwards every port, and needs user 0 and NET_ADMIN.
	EgressAll
)

// refuseSidecar keeps Istio out of a Pod that forwards every port, and so would send a sidecar's probes to the tailnet.
func (f Fleet) refuseSidecar(pod *corev1.PodTemplateSpec) {
	const inject = "sidecar.istio.io/inject"
	if _, chosen := pod.Labels[inject]; f.Egress == EgressAll && !chosen {
		pod.Labels[inject] = "false"
	}
}

// addEgress adapts a Pod, with its class already laid over it, to egress.
func (f Fleet) addEgress(pod *corev1.PodSpec) {
	c := &pod.Containers[0]
	if f.GroupType == tsv1.ProxyGroupTypeEgress || f.isEgressPool() {
		c.Args = append(c.Args, "--egress-group")
		c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
			HTTPGet: &corev1.HTTPGetAction{Path: wire.PathPreStop, Port: intstr.FromInt32(wire.HealthPort)},
		}}
		pod.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: names.EgressGate}}
		pod.TerminationGracePeriodSeconds = new(int64(egressGracePeriod))
	}
	if f.Egress == NoEgress {
		return
	}
	c.Args = append(c.Args, "--health-port", strconv.Itoa(wire.EgressAdminPort))
	c.ReadinessProbe.HTTPGet.Port, c.Ports[0].ContainerPort = intstr.FromInt32(wire.EgressAdminPort), wire.EgressAdminPort
	if f.Egress == EgressAll {
		c.Args = append(c.Args, "--redirect")
		// Kubernetes gives added capabilities to user 0 only.
		c.SecurityContext.RunAsUser, c.SecurityContext.RunAsNonRoot = new(int64(0)), new(false)
		if _, container := f.classPod(); container.SecurityContext == nil {
			c.SecurityContext.Capabilities.Add = []corev1.Capability{netAdmin}
		}
	}
}

// ClassAllowsRedirect reports whether EgressAll is within what the ProxyClass
// says about privileges: it must not ask for another user, and a container
// security context of its own must grant NET_ADMIN, unless the kernel path does.
func (f Fleet) ClassAllowsRedirect() bool {
	_, container := f.classPod()
	own := container.SecurityContext
	granted := own == nil || f.Kernel() || ptr.Deref(own.Privileged, false) ||
		own.Capabilities != nil && slices.Contains(own.Capabilities.Add, netAdmin)
	return granted && f.classAllowsRoot()
}

func (f Fleet) classAllowsRoot() bool {
	pod, container := f.classPod()
	outer, own := ptr.Deref(pod.SecurityContext, corev1.PodSecurityContext{}), ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
	return ptr.Deref(cmp.Or(own.RunAsUser, outer.RunAsUser), 0) == 0 && !ptr.Deref(cmp.Or(own.RunAsNonRoot, outer.RunAsNonRoot), false)
}
