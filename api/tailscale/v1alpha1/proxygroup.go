package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=pg
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type == "ProxyGroupReady")].reason`
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.status.url`
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// ProxyGroup is a set of proxy replicas that many Services and Ingresses
// share. They choose it with the annotation tailscale.com/proxy-group.
type ProxyGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what you ask for.
	Spec ProxyGroupSpec `json:"spec"`

	// status is what the operator last observed.
	Status ProxyGroupStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (p *ProxyGroup) Conditions() *[]metav1.Condition { return &p.Status.Conditions }

// +kubebuilder:object:root=true

// ProxyGroupList is a list of ProxyGroup objects.
type ProxyGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ProxyGroup `json:"items"`
}

// ProxyGroupType says what a ProxyGroup serves.
// +kubebuilder:validation:Enum=egress;ingress;kube-apiserver
type ProxyGroupType string

// The types of ProxyGroup.
const (
	ProxyGroupTypeEgress        ProxyGroupType = "egress"
	ProxyGroupTypeIngress       ProxyGroupType = "ingress"
	ProxyGroupTypeKubeAPIServer ProxyGroupType = "kube-apiserver"
)

// ProxyGroupSpec describes a group of proxies.
type ProxyGroupSpec struct {
	// type is ingress (tailnet to cluster), egress (cluster to tailnet) or
	// kube-apiserver (tailnet to the Kubernetes API). It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="type is immutable: delete the ProxyGroup and create it again"
	Type ProxyGroupType `json:"type"`

	// replicas is the number of proxies. Scaling restarts none of those that
	// stay. Defaults to 2.
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`

	// hostnamePrefix names the devices <hostnamePrefix>-0, <hostnamePrefix>-1
	// and so on. Defaults to the group's name.
	// +kubebuilder:validation:Pattern=`^[a-z0-9][a-z0-9-]{0,61}$`
	HostnamePrefix string `json:"hostnamePrefix,omitempty"`

	// tags are the ACL tags of the devices. Editing them retags the devices.
	// The operator's own tag must own each of them.
	// Defaults to the operator's proxy tags, normally tag:k8s.
	// +kubebuilder:validation:items:Pattern=`^tag:[a-zA-Z][a-zA-Z0-9-]*$`
	Tags []string `json:"tags,omitempty"`

	// proxyClass names a ProxyClass to lay over the Pods. The group waits until
	// the class is ready. Defaults to the operator's default class, if any.
	ProxyClass string `json:"proxyClass,omitempty"`

	// kubeAPIServer configures a group of type kube-apiserver. Other types
	// ignore it.
	KubeAPIServer *KubeAPIServerConfig `json:"kubeAPIServer,omitempty"`

	// tailnet names the Tailnet to join. Empty means the operator's own
	// tailnet. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="tailnet is immutable: delete the ProxyGroup and create it again"
	Tailnet string `json:"tailnet,omitempty"`
}

// APIServerProxyMode says whose credentials reach the Kubernetes API server.
// +kubebuilder:validation:Enum=auth;noauth
type APIServerProxyMode string

// The modes of the API server proxy.
const (
	APIServerProxyModeAuth   APIServerProxyMode = "auth"
	APIServerProxyModeNoAuth APIServerProxyMode = "noauth"
)

// KubeAPIServerConfig configures a proxy for the Kubernetes API server.
type KubeAPIServerConfig struct {
	// mode is auth, to impersonate the caller's tailnet identity, or noauth, to
	// pass on the caller's own credentials. Defaults to auth.
	Mode APIServerProxyMode `json:"mode,omitempty"`

	// hostname is the tailnet name that the replicas share. Defaults to the
	// group's name.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`
	Hostname string `json:"hostname,omitempty"`
}

// ProxyGroupStatus is the observed state of a ProxyGroup.
type ProxyGroupStatus struct {
	// conditions holds ProxyGroupReady (every replica serves this generation)
	// and ProxyGroupAvailable (at least one serves). A kube-apiserver group also
	// has KubeAPIServerProxyValid and KubeAPIServerProxyConfigured.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// devices lists the replicas that have joined the tailnet.
	// +listType=map
	// +listMapKey=hostname
	Devices []ProxyGroupDevice `json:"devices,omitempty"`

	// url is where a kube-apiserver group answers on the tailnet.
	URL string `json:"url,omitempty"`
}

// ProxyGroupDevice is one replica's identity on the tailnet.
type ProxyGroupDevice struct {
	// hostname is the first label of the device's DNS name.
	Hostname string `json:"hostname"`

	// tailnetIPs are the device's tailnet addresses.
	TailnetIPs []string `json:"tailnetIPs,omitempty"`

	// staticEndpoints are the ip:port pairs that the device advertises for
	// direct connections.
	StaticEndpoints []string `json:"staticEndpoints,omitempty"`
}
