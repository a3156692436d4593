package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type == "ProxyClassReady")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// ProxyClass is a set of settings laid over proxy workloads. ProxyGroups,
// Connectors and PeerRelays choose one with spec.proxyClass; Services and
// Ingresses with the label or annotation tailscale.com/proxy-class. A class is
// used only while it is ready for its current generation.
type ProxyClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what you ask for.
	Spec ProxyClassSpec `json:"spec"`

	// status is what the operator last observed.
	Status ProxyClassStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (p *ProxyClass) Conditions() *[]metav1.Condition { return &p.Status.Conditions }

// +kubebuilder:object:root=true

// ProxyClassList is a list of ProxyClass objects.
type ProxyClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ProxyClass `json:"items"`
}

// ProxyClassSpec holds the settings of a ProxyClass.
type ProxyClassSpec struct {
	// statefulSet customises the proxies' StatefulSet and Pods.
	StatefulSet *StatefulSet `json:"statefulSet,omitempty"`

	// metrics publishes the proxies' Prometheus metrics.
	Metrics *Metrics `json:"metrics,omitempty"`

	// tailscale sets how the devices behave on the tailnet. Edits apply without
	// a restart.
	Tailscale *TailscaleConfig `json:"tailscale,omitempty"`

	// useLetsEncryptStagingEnvironment takes certificates from Let's Encrypt's
	// staging authority, which has higher rate limits and which clients do not
	// trust. Turning it on waits for the next renewal; turning it off reissues.
	UseLetsEncryptStagingEnvironment bool `json:"useLetsEncryptStagingEnvironment,omitempty"`

	// staticEndpoints gives the proxies fixed public endpoints, so that peers
	// can connect directly.
	StaticEndpoints *StaticEndpoints `json:"staticEndpoints,omitempty"`
}

// StatefulSet customises a proxy StatefulSet.
type StatefulSet struct {
	// labels are added to the StatefulSet. The operator's own win.
	Labels Labels `json:"labels,omitempty"`

	// annotations are added to the StatefulSet. The operator's own win.
	Annotations map[string]string `json:"annotations,omitempty"`

	// pod customises the Pods. Editing it replaces them, one at a time.
	Pod *Pod `json:"pod,omitempty"`
}

// Pod customises proxy Pods.
type Pod struct {
	// labels are added to the Pods. The operator's own win.
	Labels Labels `json:"labels,omitempty"`

	// annotations are added to the Pods. The operator's own win.
	Annotations map[string]string `json:"annotations,omitempty"`

	// tailscaleContainer customises the container that runs the proxy.
	TailscaleContainer *Container `json:"tailscaleContainer,omitempty"`

	// tailscaleInitContainer customises the init container that turns on IP
	// forwarding. Only Pods on the kernel data path have one.
	TailscaleInitContainer *Container `json:"tailscaleInitContainer,omitempty"`

	// securityContext replaces the Pods' default security context.
	SecurityContext *corev1.PodSecurityContext `json:"securityContext,omitempty"`

	// imagePullSecrets name Secrets, in the operator's namespace, for pulling
	// the Pods' images.
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// nodeName pins the Pods to one node.
	NodeName string `json:"nodeName,omitempty"`

	// nodeSelector limits the Pods to nodes with these labels.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// affinity is the Pods' scheduling affinity.
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// tolerations are the node taints that the Pods accept.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// topologySpreadConstraints say how the Pods spread over the cluster.
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`

	// priorityClassName names the Pods' PriorityClass.
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// dnsPolicy is the Pods' DNS policy.
	// +kubebuilder:validation:Enum=ClusterFirstWithHostNet;ClusterFirst;Default;None
	DNSPolicy *corev1.DNSPolicy `json:"dnsPolicy,omitempty"`

	// dnsConfig adds to the resolver settings that dnsPolicy gives.
	DNSConfig *corev1.PodDNSConfig `json:"dnsConfig,omitempty"`
}

// Container customises one container of a proxy Pod.
type Container struct {
	// image replaces the Towline image. One of Tailscale's own, such as
	// tailscale/tailscale, is ignored with a warning.
	Image string `json:"image,omitempty"`

	// imagePullPolicy says when the image is pulled.
	// +kubebuilder:validation:Enum=Always;Never;IfNotPresent
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	// env is appended to the container's variables, so it wins over them.
	Env []Env `json:"env,omitempty"`

	// resources replaces the container's default requests and limits.
	Resources corev1.ResourceRequirements `json:"resources,omitempty,omitzero"`

	// securityContext replaces the container's default security context.
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`

	// debug controls the profiling endpoints. It is not allowed on the init
	// container.
	Debug *Debug `json:"debug,omitempty"`
}

// Debug controls a proxy's profiling endpoints.
type Debug struct {
	// enable serves /debug/pprof/ and /debug/metrics on port 9001. Their content
	// may change in any release. Without a debug block, they follow
	// metrics.enable.
	// +optional
	Enable bool `json:"enable"`
}

// Metrics controls a proxy's Prometheus metrics.
// +kubebuilder:validation:XValidation:rule="!(has(self.serviceMonitor) && self.serviceMonitor.enable && !self.enable)",message="a ServiceMonitor needs metrics: set metrics.enable to true"
type Metrics struct {
	// enable serves /metrics on port 9002, behind the Service
	// <statefulset>-metrics.
	Enable bool `json:"enable"`

	// serviceMonitor has the Prometheus operator scrape that Service.
	ServiceMonitor *ServiceMonitor `json:"serviceMonitor,omitempty"`
}

// ServiceMonitor controls the Prometheus operator's object of that name.
type ServiceMonitor struct {
	// enable creates the ServiceMonitor. The class is not ready until the
	// ServiceMonitor kind is installed.
	Enable bool `json:"enable"`

	// labels are added to the ServiceMonitor.
	Labels Labels `json:"labels,omitempty"`
}

// TailscaleConfig sets how a device behaves on the tailnet.
type TailscaleConfig struct {
	// acceptRoutes lets the proxies reach ranges that subnet routers advertise.
	AcceptRoutes bool `json:"acceptRoutes,omitempty"`
}

// StaticEndpoints says how proxies get fixed public endpoints.
type StaticEndpoints struct {
	// nodePort gives each replica a UDP NodePort, advertised on the external
	// addresses of nodes.
	NodePort NodePortConfig `json:"nodePort"`
}

// NodePortConfig selects the ports and nodes of static endpoints.
type NodePortConfig struct {
	// ports are the ranges to take NodePorts from. They must lie in the
	// cluster's NodePort range, and overlap neither each other nor those of
	// another ProxyClass.
	// +kubebuilder:validation:MinItems=1
	Ports []PortRange `json:"ports"`

	// selector picks the nodes whose external addresses are advertised. Empty
	// means all nodes.
	Selector map[string]string `json:"selector,omitempty"`
}

// PortRange is one port or a run of ports.
type PortRange struct {
	// The fields are plain ints because the schema sets no bounds: a narrower
	// type would fail to decode a stored object, and with it the whole list.

	// port is the first port.
	Port int `json:"port"`

	// endPort is the last port. Leave it out for a single port.
	EndPort int `json:"endPort,omitempty"`
}

// Last returns the last port of the range.
func (r PortRange) Last() int {
	if r.EndPort == 0 {
		return r.Port
	}
	return r.EndPort
}

// ProxyClassStatus is the observed state of a ProxyClass.
type ProxyClassStatus struct {
	// conditions holds ProxyClassReady.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
