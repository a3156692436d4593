// Package v1alpha1 holds Towline's own kinds. One is the Exposure, the form into
// which the operator translates all that it serves. Users never write that.
//
// +kubebuilder:object:generate=true
// +groupName=towline.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "towline.dev", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Exposure{}, &ExposureList{}, &TailnetEgress{}, &TailnetEgressList{}, &OIDCClient{}, &OIDCClientList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
