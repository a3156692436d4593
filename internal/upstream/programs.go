package upstream

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Both operators give their Deployments the same names and variables. What
// tells them apart is that Towline is one program, started with a command.

// MainContainer gives the container that runs an operator or a nameserver,
// wherever it stands among sidecars. It is empty if the Pod has none.
func MainContainer(pod corev1.PodSpec) corev1.Container {
	if len(pod.Containers) == 0 {
		return corev1.Container{}
	}
	return pod.Containers[max(slices.IndexFunc(pod.Containers, isOperator), 0)]
}

// RunsEitherOperator reports whether a Pod is Tailscale's operator or Towline's.
func RunsEitherOperator(pod corev1.PodSpec) bool { return isOperator(MainContainer(pod)) }

// IsOperator reports whether a Deployment is that of either operator.
func IsOperator(d *appsv1.Deployment) bool {
	pod := d.Spec.Template
	return d.Name == Operator && RunsEitherOperator(pod.Spec) || d.Name == pod.Labels["app"] && renamed(pod.Spec)
}

// IsOperatorPod reports whether a Pod is one of either operator's.
func IsOperatorPod(pod *corev1.Pod) bool { return pod.Labels["app"] == Operator || renamed(pod.Spec) }

// renamed asks more of a Pod that lacks the usual name, as other programs have a PROXY_IMAGE too.
func renamed(pod corev1.PodSpec) bool {
	c := MainContainer(pod)
	return isOperator(c) && hasVariable(c, "OPERATOR_SECRET") && hasVariable(c, "OPERATOR_NAMESPACE")
}

// RunsTowline reports whether the Pod of an operator or a nameserver is Towline's.
func RunsTowline(pod corev1.PodSpec) bool {
	c := MainContainer(pod)
	return slices.ContainsFunc([]string{"operator", "nameserver"}, func(command string) bool {
		// The first word of Command is the program, which may have such a name too.
		return slices.Contains(c.Args, command) || slices.Index(c.Command, command) > 0
	})
}

// RunsOperator reports whether a Pod is Tailscale's operator.
func RunsOperator(pod corev1.PodSpec) bool {
	c := MainContainer(pod)
	return isOperator(c) && (hasVariable(c, "OPERATOR_SECRET") || hasVariable(c, "OPERATOR_HOSTNAME")) && !RunsTowline(pod)
}

// Active reports whether a Deployment has, or asks for, a Pod of Tailscale's operator.
func Active(d *appsv1.Deployment) bool {
	return RunsOperator(d.Spec.Template.Spec) && (ptr.Deref(d.Spec.Replicas, 1) > 0 || d.Status.Replicas > 0)
}

func isOperator(c corev1.Container) bool { return hasVariable(c, "PROXY_IMAGE") }

func hasVariable(c corev1.Container, name string) bool {
	return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
}
