// Package v1alpha1 holds the Exposure, the one form into which the operator
// translates every Service, Ingress and Connector. Users never write it.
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
	s.AddKnownTypes(GroupVersion, &Exposure{}, &ExposureList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
