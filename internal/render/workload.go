package render

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// ContainerName is the name of the proxy's container.
	ContainerName = "tailscale"
	// gracePeriod covers the 20 s that a replica keeps serving after it has
	// withdrawn its addresses, and the requests in flight after that.
	gracePeriod = 45
	// scratchDir is writable in every container, even with a read-only root. An
	// emptyDir would stop kubectl drain and the cluster autoscaler.
	scratchDir = "/dev/shm"
)

// StatefulSet is the fleet's workload. Its Pod template names no replica
// count, key or per-replica volume, so only image and Pod settings restart it.
func (f Fleet) StatefulSet() *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{
		ObjectMeta: f.Meta(f.Name),
		Spec: appsv1.StatefulSetSpec{
			Replicas:            new(int32(f.Replicas)),
			Selector:            &metav1.LabelSelector{MatchLabels: f.Selector()},
			PodManagementPolicy: f.podManagement(),
			UpdateStrategy: appsv1.StatefulSetUpdateStrategy{
				Type: appsv1.RollingUpdateStatefulSetStrategyType,
				// Without a partition, a Pod that is deleted in mid-rollout comes back at the old revision.
				RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(0))},
			},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(f.labels(), f.Selector())},
				Spec:       f.pod(),
			},
		},
	}
	if f.Recorder != nil {
		f.runRecorder(set)
	} else {
		f.runProxy(set)
	}
	pod := &set.Spec.Template.Spec
	pod.NodeSelector = OnLinux(pod.NodeSelector)
	if f.Replicated() {
		spread(pod, f.Selector())
	}
	return set
}

func (f Fleet) runProxy(set *appsv1.StatefulSet) {
	if f.Private() {
		set.Spec.ServiceName = f.Name
		set.Spec.Template.Spec.PriorityClassName = f.PriorityClass
	}
	f.addPool(set)
	overlay(set, f.Class)
	f.refuseSidecar(&set.Spec.Template)
	f.addEgress(&set.Spec.Template.Spec)
	f.addKernel(&set.Spec.Template.Spec)
	f.addRelay(set)
	proxy := &set.Spec.Template.Spec.Containers[0]
	proxy.LivenessProbe = listens(proxy.ReadinessProbe.HTTPGet.Port)
}

// listens is a liveness probe for clusters that demand one. A restart cures little and drops
// every connection, so it fails only after two minutes in which the port is closed.
func listens(port intstr.IntOrString) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}},
		PeriodSeconds:    20,
		TimeoutSeconds:   10,
		FailureThreshold: 7,
	}
}

// podManagement lets no Pod that is stuck hold up the next.
func (f Fleet) podManagement() appsv1.PodManagementPolicyType {
	if f.Replicated() {
		return appsv1.ParallelPodManagement
	}
	return appsv1.OrderedReadyPodManagement
}

func (f Fleet) pod() corev1.PodSpec {
	return corev1.PodSpec{
		ServiceAccountName:            f.Account(),
		ImagePullSecrets:              f.pullSecrets(),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(gracePeriod)),
		Containers:                    []corev1.Container{f.container()},
		// Both are safe sysctls, which the restricted level allows.
		SecurityContext: RestrictedPod(
			corev1.Sysctl{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"},
			corev1.Sysctl{Name: "net.ipv4.ping_group_range", Value: "0 65535"},
		),
	}
}

func (f Fleet) container() corev1.Container {
	args := []string{"proxy", "--fleet", f.Name}
	if f.Private() {
		args = append(args, "--private")
	}
	env := []corev1.EnvVar{
		fromField(wire.EnvPodName, "metadata.name"),
		fromField(wire.EnvPodNamespace, "metadata.namespace"),
		fromField(wire.EnvPodUID, "metadata.uid"),
		fromField(wire.EnvPodIPs, "status.podIPs"),
		{Name: "TMPDIR", Value: scratchDir},
	}
	if f.Scale != 0 {
		env = append(env, corev1.EnvVar{Name: wait.Env, Value: f.Scale.String()})
	}
	return corev1.Container{
		Name:  ContainerName,
		Image: f.Image,
		Args:  args,
		Env:   env,
		Ports: []corev1.ContainerPort{{Name: "metrics", ContainerPort: wire.HealthPort, Protocol: corev1.ProtocolTCP}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:     corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: wire.PathReady, Port: intstr.FromInt32(wire.HealthPort)}},
			PeriodSeconds:    1,
			TimeoutSeconds:   3,
			FailureThreshold: 3,
		},
		Resources:       defaultResources(),
		SecurityContext: RestrictedContainer(),
	}
}

func defaultResources() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("10m"),
		corev1.ResourceMemory: resource.MustParse("32Mi"),
	}}
}

func fromField(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

// HeadlessService gives a private fleet's Pods a name in the cluster.
func (f Fleet) HeadlessService() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: f.Meta(f.Name),
		Spec: corev1.ServiceSpec{
			ClusterIP:      corev1.ClusterIPNone,
			Selector:       f.Selector(),
			IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
		},
	}
}

// Replicated reports whether the fleet is of a kind that can have several Pods.
func (f Fleet) Replicated() bool {
	return !f.Private() || f.Parent.Type == names.ParentConnector || f.Parent.Type == names.ParentPool
}

// DisruptionBudget lets a drain take one replica at a time.
func (f Fleet) DisruptionBudget() *policyv1.PodDisruptionBudget {
	return oneAtATime(f.Meta(f.Name), f.Selector())
}
