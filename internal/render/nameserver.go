package render

import (
	"cmp"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

const (
	// NameserverName names the nameserver's Deployment, Service, account and Role.
	NameserverName = "nameserver"
	dnsPort        = 53
	// nameserverDrain keeps a stopping Pod answering until kube-proxy has dropped it.
	nameserverDrain = 5
)

// Nameserver describes the objects of a DNSConfig.
type Nameserver struct {
	Install
	Config *tsv1.DNSConfig
}

func (n Nameserver) meta(name string) metav1.ObjectMeta {
	parent := Parent{Type: names.ParentNameserver, Namespace: n.Namespace, Name: n.Config.Name}
	return metav1.ObjectMeta{
		Name:      name,
		Namespace: n.Namespace,
		Labels: labels.Merge(parent.Labels(),
			map[string]string{"app.kubernetes.io/name": "tailscale", "app.kubernetes.io/component": NameserverName}),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(n.Config, tsv1.GroupVersion.WithKind("DNSConfig"))},
	}
}

func nameserverSelector() map[string]string { return map[string]string{"app": NameserverName} }

// ServiceAccount is the nameserver's own account.
func (n Nameserver) ServiceAccount() *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: n.meta(NameserverName)}
}

// Role lets the nameserver read its records, and nothing else.
func (n Nameserver) Role() *rbacv1.Role {
	role := &rbacv1.Role{ObjectMeta: n.meta(NameserverName)}
	allow(role, "configmaps", []string{wire.RecordsConfigMap}, readVerbs)
	return role
}

// Records is the ConfigMap that holds encoded wire.Records.
func (n Nameserver) Records(encoded string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: n.meta(wire.RecordsConfigMap), Data: map[string]string{wire.RecordsKey: encoded}}
}

// Service is what cluster DNS forwards to. current is the address that it
// already has, which cannot change, or "".
func (n Nameserver) Service(current string) *corev1.Service {
	svc := &corev1.Service{ObjectMeta: n.meta(NameserverName), Spec: corev1.ServiceSpec{Selector: nameserverSelector(), ClusterIP: current}}
	if wanted := n.Config.Spec.Nameserver.Service; wanted != nil && current == "" {
		svc.Spec.ClusterIP = wanted.ClusterIP
	}
	for _, port := range nameserverPorts() {
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{
			Name: port.Name, Protocol: port.Protocol, Port: dnsPort, TargetPort: intstr.FromInt32(port.ContainerPort),
		})
	}
	return svc
}

func nameserverPorts() []corev1.ContainerPort {
	return []corev1.ContainerPort{
		{Name: "udp", Protocol: corev1.ProtocolUDP, ContainerPort: wire.NameserverPort},
		{Name: "tcp", Protocol: corev1.ProtocolTCP, ContainerPort: wire.NameserverPort},
	}
}

// Deployment starts a new Pod before it stops an old one.
func (n Nameserver) Deployment() *appsv1.Deployment {
	meta := n.meta(NameserverName)
	return &appsv1.Deployment{
		ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{
			Replicas: cmp.Or(n.Config.Spec.Nameserver.Replicas, new(int32(1))),
			Selector: &metav1.LabelSelector{MatchLabels: nameserverSelector()},
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(meta.Labels, nameserverSelector())},
				Spec:       n.pod(),
			},
		},
	}
}

// DisruptionBudget lets a drain take one replica at a time.
func (n Nameserver) DisruptionBudget() *policyv1.PodDisruptionBudget {
	meta := n.meta(NameserverName)
	meta.Labels[names.LabelPart] = partNameserverBudget
	return oneAtATime(meta, nameserverSelector())
}

func (n Nameserver) pod() corev1.PodSpec {
	image, _ := n.ChosenImage()
	pod := corev1.PodSpec{
		ServiceAccountName: NameserverName,
		ImagePullSecrets:   n.pullSecrets(),
		EnableServiceLinks: new(false),
		SecurityContext:    RestrictedPod(),
		Containers: []corev1.Container{{
			Name:  NameserverName,
			Image: image,
			Args:  []string{"nameserver"},
			Env:   []corev1.EnvVar{fromField(wire.EnvPodNamespace, "metadata.namespace")},
			Ports: nameserverPorts(),
			ReadinessProbe: &corev1.Probe{
				ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(wire.NameserverPort)}},
				PeriodSeconds: 2,
			},
			LivenessProbe:   listens(intstr.FromInt32(wire.NameserverPort)),
			Lifecycle:       &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: nameserverDrain}}},
			Resources:       ptr.Deref(n.NameserverResources.DeepCopy(), defaultResources()),
			SecurityContext: RestrictedContainer(),
		}},
	}
	if over := n.Config.Spec.Nameserver.Pod; over != nil {
		pod.NodeSelector, pod.Affinity, pod.Tolerations = over.NodeSelector, over.Affinity, over.Tolerations
		addPullSecrets(&pod, over.ImagePullSecrets)
	}
	pod.NodeSelector = OnLinux(pod.NodeSelector)
	spread(&pod, nameserverSelector())
	// Kubernetes would leave it on a lost node for five minutes. A user's own toleration comes first, and so wins.
	pod.Tolerations = slices.Concat(pod.Tolerations, []corev1.Toleration{{
		Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
		TolerationSeconds: new(int64(5)),
	}})
	return pod
}

// ChosenImage gives the nameserver's image, and reports whether the DNSConfig
// asks for one of Tailscale's, which is ignored. A tag with no repository was
// written for Tailscale's default one.
func (n Nameserver) ChosenImage() (image string, ignored bool) {
	asked := n.Config.Spec.Nameserver.Image
	if asked == nil || *asked == (tsv1.NameserverImage{}) {
		return n.Image, false
	}
	if asked.Repo == "" || names.IsUpstreamImage(asked.Repo) {
		return n.Image, true
	}
	// A mirror of the proxies' image has their tag.
	untagged, _, _ := strings.Cut(n.Image, "@")
	_, ownTag, _ := strings.Cut(path.Base(untagged), ":")
	return asked.Repo + ":" + cmp.Or(asked.Tag, ownTag, "latest"), false
}
