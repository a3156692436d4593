package node

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const pingGroupRange = "net.ipv4.ping_group_range"

// safeSysctls are the network sysctls that a kubelet allows without being told to.
var safeSysctls = []string{
	"net.ipv4.ip_local_port_range",
	"net.ipv4.ip_local_reserved_ports",
	"net.ipv4.ip_unprivileged_port_start",
	pingGroupRange,
	"net.ipv4.tcp_fin_timeout",
	"net.ipv4.tcp_keepalive_intvl",
	"net.ipv4.tcp_keepalive_probes",
	"net.ipv4.tcp_keepalive_time",
	"net.ipv4.tcp_rmem",
	"net.ipv4.tcp_syncookies",
	"net.ipv4.tcp_wmem",
}

// problem is why a Pod or container does not run, in the terms of its status.
type problem struct {
	reason, message string
}

// admit returns why the Pod will never run here, or nil.
func admit(pod *corev1.Pod) *problem {
	if pod.Spec.HostNetwork || pod.Spec.HostPID || pod.Spec.HostIPC || ptr.Deref(pod.Spec.ShareProcessNamespace, false) {
		return &problem{"Unsupported", "the lab does not support hostNetwork, hostPID, hostIPC or shareProcessNamespace"}
	}
	for _, sysctl := range sysctls(pod, false) {
		if !slices.Contains(safeSysctls, sysctl.Name) {
			return &problem{"SysctlForbidden", fmt.Sprintf("forbidden sysctl: %q not allowlisted", sysctl.Name)}
		}
	}
	return nil
}

// sysctls returns what to set in the Pod's network namespace.
func sysctls(pod *corev1.Pod, singleUser bool) []corev1.Sysctl {
	list := slices.Clone(podSecurity(pod).Sysctls)
	for i := range list {
		list[i].Name = strings.ReplaceAll(list[i].Name, "/", ".")
		// The kernel refuses unmapped groups, and the one mapped group plays them all.
		if singleUser && list[i].Name == pingGroupRange {
			list[i].Value = "0 0"
		}
	}
	return list
}

func podSecurity(pod *corev1.Pod) corev1.PodSecurityContext {
	return ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{})
}
