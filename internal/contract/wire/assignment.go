package wire

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
)

// Assignment names a device's Pod in the pool, as its Exposure records it. It goes
// from empty to assigned to released, and from there only back to empty: a Pod
// that has seen a release can be sure that the device is no longer its own.
type Assignment struct {
	// Pod is empty for a device outside the pool. It is names.EgressPool where each Pod of that runs one device.
	Pod string
	// Release, if set, asks Pod to stop the device and then to put this value
	// in Report.Released. No two releases have the same one.
	Release string
}

// AssignmentOf reads an Exposure's Assignment.
func AssignmentOf(e metav1.Object) Assignment {
	pod := e.GetLabels()[names.LabelPoolPod]
	if pod == "" {
		return Assignment{}
	}
	return Assignment{Pod: pod, Release: e.GetAnnotations()[names.AnnotationPoolRelease]}
}

// Pods names the Pod of each device, by ordinal.
func (a Assignment) Pods() (pods []string) {
	switch a.Pod {
	case "":
	case names.EgressPool:
		for ordinal := range EgressPoolSize {
			pods = append(pods, names.Replica(names.EgressPool, ordinal))
		}
	default:
		pods = []string{a.Pod}
	}
	return pods
}

// WriteTo records the Assignment on an Exposure.
func (a Assignment) WriteTo(e *metav1.ObjectMeta) {
	delete(e.Labels, names.LabelPoolPod)
	delete(e.Annotations, names.AnnotationPoolRelease)
	if a.Pod != "" {
		metav1.SetMetaDataLabel(e, names.LabelPoolPod, a.Pod)
	}
	if a.Release != "" {
		metav1.SetMetaDataAnnotation(e, names.AnnotationPoolRelease, a.Release)
	}
}
