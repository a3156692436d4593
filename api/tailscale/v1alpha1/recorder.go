package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=rec
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type == "RecorderReady")].reason`
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.status.devices[?(@.url != "")].url`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// Recorder runs Tailscale's tsrecorder program, which stores recordings of SSH
// and kubectl sessions.
type Recorder struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what you ask for.
	Spec RecorderSpec `json:"spec"`

	// status is what the operator last observed.
	Status RecorderStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (r *Recorder) Conditions() *[]metav1.Condition { return &r.Status.Conditions }

// +kubebuilder:object:root=true

// RecorderList is a list of Recorder objects.
type RecorderList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Recorder `json:"items"`
}

// RecorderSpec describes a session recorder.
// +kubebuilder:validation:XValidation:rule="!(self.replicas > 1 && (!has(self.storage) || !has(self.storage.s3)))",message="replicas must share their recordings: set storage.s3 or run one replica"
type RecorderSpec struct {
	// replicas is the number of recorders. More than one needs storage.s3.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`

	// enableUI serves a web page of the recordings on the tailnet.
	EnableUI bool `json:"enableUI,omitempty"`

	// storage says where recordings go. By default they stay in the Pod and are
	// lost with it.
	Storage RecorderStorage `json:"storage,omitempty,omitzero"`

	// statefulSet customises the recorder's StatefulSet and Pods.
	StatefulSet RecorderStatefulSet `json:"statefulSet,omitempty,omitzero"`

	// tags are the ACL tags of the devices. Editing them retags the devices.
	// The operator's own tag must own each of them.
	// Defaults to tag:k8s.
	// +kubebuilder:validation:items:Pattern=`^tag:[a-zA-Z][a-zA-Z0-9-]*$`
	Tags []string `json:"tags,omitempty"`

	// tailnet names the Tailnet to join. Empty means the operator's own
	// tailnet. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="tailnet is immutable: delete the Recorder and create it again"
	Tailnet string `json:"tailnet,omitempty"`
}

// RecorderStorage says where recordings go.
type RecorderStorage struct {
	// s3 stores them in an S3-compatible bucket.
	S3 *S3 `json:"s3,omitempty"`
}

// S3 names a bucket and the means to write to it.
type S3 struct {
	// endpoint is the storage service's host, such as s3.us-east-1.amazonaws.com.
	Endpoint string `json:"endpoint,omitempty"`

	// bucket is the bucket's name.
	Bucket string `json:"bucket,omitempty"`

	// credentials give access to the bucket. Leave them out when the Pod's
	// ServiceAccount has access.
	Credentials S3Credentials `json:"credentials,omitempty,omitzero"`
}

// S3Credentials says where a bucket's credentials are kept.
type S3Credentials struct {
	// secret is a Secret whose keys become the recorder's environment variables.
	Secret S3Secret `json:"secret,omitempty,omitzero"`
}

// S3Secret names a Secret.
type S3Secret struct {
	// name is the name of a Secret in the operator's namespace.
	Name string `json:"name,omitempty"`
}

// RecorderStatefulSet customises a recorder's StatefulSet.
type RecorderStatefulSet struct {
	// labels are added to the StatefulSet. The operator's own win.
	Labels map[string]string `json:"labels,omitempty"`

	// annotations are added to the StatefulSet. The operator's own win.
	Annotations map[string]string `json:"annotations,omitempty"`

	// pod customises the Pods.
	Pod RecorderPod `json:"pod,omitempty,omitzero"`
}

// RecorderPod customises a recorder's Pods.
type RecorderPod struct {
	// labels are added to the Pods. The operator's own win.
	Labels map[string]string `json:"labels,omitempty"`

	// annotations are added to the Pods. The operator's own win.
	Annotations map[string]string `json:"annotations,omitempty"`

	// container customises the container that runs the recorder.
	Container RecorderContainer `json:"container,omitempty,omitzero"`

	// serviceAccount customises the Pods' ServiceAccount.
	ServiceAccount RecorderServiceAccount `json:"serviceAccount,omitempty,omitzero"`

	// securityContext replaces the Pods' default security context.
	SecurityContext *corev1.PodSecurityContext `json:"securityContext,omitempty"`

	// imagePullSecrets name Secrets, in the operator's namespace, for pulling
	// the Pods' images.
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// nodeSelector limits the Pods to nodes with these labels.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// affinity is the Pods' scheduling affinity.
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// tolerations are the node taints that the Pods accept.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// RecorderContainer customises a recorder's container.
type RecorderContainer struct {
	// image replaces the default tailscale/tsrecorder image.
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
}

// RecorderServiceAccount customises a recorder's ServiceAccount.
type RecorderServiceAccount struct {
	// name is the ServiceAccount to create. Defaults to the Recorder's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9-.]{0,61}[a-z0-9])?$`
	Name string `json:"name,omitempty"`

	// annotations are added to the ServiceAccount, for example to bind it to a
	// cloud role.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// RecorderStatus is the observed state of a Recorder.
type RecorderStatus struct {
	// conditions holds RecorderReady.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// devices lists the replicas that have joined the tailnet.
	// +listType=map
	// +listMapKey=hostname
	Devices []RecorderDevice `json:"devices,omitempty"`
}

// RecorderDevice is one replica's identity on the tailnet.
type RecorderDevice struct {
	// hostname is the device's name.
	Hostname string `json:"hostname"`

	// tailnetIPs are the device's tailnet addresses.
	TailnetIPs []string `json:"tailnetIPs,omitempty"`

	// url is the address of the web page, when enableUI is set.
	URL string `json:"url,omitempty"`
}
