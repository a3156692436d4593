package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=dc
// +kubebuilder:printcolumn:name="NameserverIP",type=string,JSONPath=`.status.nameserver.ip`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// DNSConfig runs a nameserver that lets Pods resolve the tailnet names of
// egress targets and Ingresses. Point the cluster's DNS at
// status.nameserver.ip for the tailnet's domain. A cluster has at most one.
type DNSConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what you ask for.
	Spec DNSConfigSpec `json:"spec"`

	// status is what the operator last observed.
	Status DNSConfigStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (d *DNSConfig) Conditions() *[]metav1.Condition { return &d.Status.Conditions }

// +kubebuilder:object:root=true

// DNSConfigList is a list of DNSConfig objects.
type DNSConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []DNSConfig `json:"items"`
}

// DNSConfigSpec describes the in-cluster DNS for tailnet names.
type DNSConfigSpec struct {
	// nameserver configures the nameserver. An empty object takes the defaults.
	Nameserver Nameserver `json:"nameserver"`
}

// Nameserver describes the nameserver's workload.
type Nameserver struct {
	// replicas is the number of Pods. Defaults to 1.
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`

	// image replaces the Towline image that the nameserver runs from.
	Image *NameserverImage `json:"image,omitempty"`

	// service configures the Service in front of the Pods.
	Service *NameserverService `json:"service,omitempty"`

	// pod says where the Pods run.
	Pod *NameserverPod `json:"pod,omitempty"`
}

// NameserverImage names a Towline image.
type NameserverImage struct {
	// repo is the image's repository. One of Tailscale's own, such as
	// tailscale/k8s-nameserver, is ignored with a warning.
	Repo string `json:"repo,omitempty"`

	// tag is the image's tag.
	Tag string `json:"tag,omitempty"`
}

// NameserverService configures the nameserver's Service.
type NameserverService struct {
	// clusterIP asks for a fixed address. It counts only when the Service is
	// created.
	ClusterIP string `json:"clusterIP,omitempty"`
}

// NameserverPod holds the scheduling settings of the nameserver's Pods.
type NameserverPod struct {
	// nodeSelector limits the Pods to nodes with these labels.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// affinity is the Pods' scheduling affinity.
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// tolerations are the node taints that the Pods accept.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// imagePullSecrets are Secrets in the operator's namespace, used besides the operator's own.
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
}

// DNSConfigStatus is the observed state of a DNSConfig.
type DNSConfigStatus struct {
	// conditions holds NameserverReady and ClusterDNSReady.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// nameserver says where the nameserver answers.
	Nameserver *NameserverStatus `json:"nameserver,omitempty"`
}

// NameserverStatus says where the nameserver answers.
type NameserverStatus struct {
	// ip is the ClusterIP of the nameserver's Service, on port 53.
	IP string `json:"ip,omitempty"`
}
