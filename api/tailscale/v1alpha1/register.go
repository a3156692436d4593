// Package v1alpha1 holds the tailscale.com/v1alpha1 kinds that users write.
//
// Their schemas accept and refuse the same objects as those of Tailscale's
// operator, so they gain no fields: Towline's own settings are annotations.
// The comments on types and fields become the text of `kubectl explain`.
//
// +kubebuilder:object:generate=true
// +groupName=tailscale.com
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "tailscale.com", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Connector{}, &ConnectorList{},
		&DNSConfig{}, &DNSConfigList{},
		&PeerRelay{}, &PeerRelayList{},
		&ProxyClass{}, &ProxyClassList{},
		&ProxyGroup{}, &ProxyGroupList{},
		&ProxyGroupPolicy{}, &ProxyGroupPolicyList{},
		&Recorder{}, &RecorderList{},
		&Tailnet{}, &TailnetList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
