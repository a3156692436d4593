package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=cn
// +kubebuilder:printcolumn:name="SubnetRoutes",type=string,JSONPath=`.status.subnetRoutes`
// +kubebuilder:printcolumn:name="IsExitNode",type=string,JSONPath=`.status.isExitNode`
// +kubebuilder:printcolumn:name="IsAppConnector",type=string,JSONPath=`.status.isAppConnector`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type == "ConnectorReady")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// Connector runs devices in the cluster that are subnet routers, exit nodes or
// both, or else app connectors.
type Connector struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what you ask for.
	Spec ConnectorSpec `json:"spec"`

	// status is what the operator last observed.
	Status ConnectorStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (c *Connector) Conditions() *[]metav1.Condition { return &c.Status.Conditions }

// +kubebuilder:object:root=true

// ConnectorList is a list of Connector objects.
type ConnectorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Connector `json:"items"`
}

// ConnectorSpec describes what a Connector routes.
// +kubebuilder:validation:XValidation:rule="has(self.subnetRouter) || (has(self.exitNode) && self.exitNode == true) || has(self.appConnector)",message="the Connector has nothing to do: set subnetRouter, exitNode or appConnector"
// +kubebuilder:validation:XValidation:rule="!((has(self.subnetRouter) || (has(self.exitNode) && self.exitNode == true)) && has(self.appConnector))",message="appConnector cannot be combined with subnetRouter or exitNode: use two Connectors"
// +kubebuilder:validation:XValidation:rule="!(has(self.hostname) && has(self.replicas) && self.replicas > 1)",message="hostname names one device: use hostnamePrefix with more than one replica"
// +kubebuilder:validation:XValidation:rule="!(has(self.hostname) && has(self.hostnamePrefix))",message="set hostname or hostnamePrefix, not both"
type ConnectorSpec struct {
	// subnetRouter makes address ranges reachable from the tailnet.
	SubnetRouter *SubnetRouter `json:"subnetRouter,omitempty"`

	// exitNode offers the devices as exit nodes.
	ExitNode bool `json:"exitNode,omitempty"`

	// appConnector routes the domains that the tailnet policy assigns to the
	// devices' tags. It excludes subnetRouter and exitNode.
	AppConnector *AppConnector `json:"appConnector,omitempty"`

	// replicas is the number of devices. Defaults to 1.
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`

	// hostname names the device of a Connector with one replica. Defaults to
	// <name>-connector.
	// +kubebuilder:validation:Pattern=`^[a-z0-9][a-z0-9-]{0,61}[a-z0-9]$`
	Hostname string `json:"hostname,omitempty"`

	// hostnamePrefix names the devices <hostnamePrefix>-0, <hostnamePrefix>-1
	// and so on. It excludes hostname.
	// +kubebuilder:validation:Pattern=`^[a-z0-9][a-z0-9-]{0,61}$`
	HostnamePrefix string `json:"hostnamePrefix,omitempty"`

	// tags are the ACL tags of the devices. Editing them retags the devices.
	// The operator's own tag must own each of them.
	// Defaults to the operator's proxy tags, normally tag:k8s.
	// +kubebuilder:validation:items:Pattern=`^tag:[a-zA-Z][a-zA-Z0-9-]*$`
	Tags []string `json:"tags,omitempty"`

	// proxyClass names a ProxyClass to lay over the Pods. The operator's default
	// class does not apply.
	ProxyClass string `json:"proxyClass,omitempty"`

	// tailnet names the Tailnet to join. Empty means the operator's own
	// tailnet. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="tailnet is immutable: delete the Connector and create it again"
	Tailnet string `json:"tailnet,omitempty"`
}

// SubnetRouter lists the ranges that a Connector routes.
type SubnetRouter struct {
	// advertiseRoutes are IPv4 or IPv6 ranges in CIDR form. Each must be
	// approved on the tailnet before it carries traffic.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Format=cidr
	AdvertiseRoutes []string `json:"advertiseRoutes"`
}

// AppConnector configures a Connector that routes by domain.
type AppConnector struct {
	// routes are ranges in CIDR form to advertise from the start, besides those
	// learned from DNS answers.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Format=cidr
	Routes []string `json:"routes,omitempty"`
}

// ConnectorStatus is the observed state of a Connector.
type ConnectorStatus struct {
	// conditions holds ConnectorReady.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// subnetRoutes are the advertised ranges, joined by commas.
	SubnetRoutes string `json:"subnetRoutes,omitempty"`

	// isExitNode says whether the devices are offered as exit nodes.
	// +optional
	IsExitNode bool `json:"isExitNode"`

	// isAppConnector says whether the devices are app connectors.
	// +optional
	IsAppConnector bool `json:"isAppConnector"`

	// hostname repeats the first device's hostname.
	Hostname string `json:"hostname,omitempty"`

	// tailnetIPs repeats the first device's addresses.
	TailnetIPs []string `json:"tailnetIPs,omitempty"`

	// devices lists the replicas that have joined the tailnet.
	Devices []ConnectorDevice `json:"devices,omitempty"`
}

// ConnectorDevice is one replica's identity on the tailnet.
type ConnectorDevice struct {
	// hostname is the device's full DNS name, without the final dot.
	Hostname string `json:"hostname,omitempty"`

	// tailnetIPs are the device's tailnet addresses.
	TailnetIPs []string `json:"tailnetIPs,omitempty"`
}
