package translate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/towline-k8s/towline/internal/contract/names"
)

// MaxExposedPods is how many Pods one headless Service may put on the tailnet.
const MaxExposedPods = 100

// notForPods are the annotations of a headless Service that are about itself alone.
var notForPods = []string{names.AnnotationExposePods, names.AnnotationAddress,
	names.AnnotationTailnetFQDN, names.AnnotationTailnetIP, names.AnnotationTailnetIPOld}

// ExposesPods reports whether a Service asks for a tailnet name for each Pod of its StatefulSets.
func ExposesPods(svc *corev1.Service) bool {
	return isOn(svc, names.AnnotationExposePods) && svc.Spec.ClusterIP == corev1.ClusterIPNone && svc.Labels[names.LabelManaged] != "true"
}

// PodsOf names the Pods of a StatefulSet's scale, up to one more than MaxExposedPods.
func PodsOf(set *appsv1.StatefulSet) (pods []string) {
	start := int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	for i := range min(int(ptr.Deref(set.Spec.Replicas, 1)), MaxExposedPods+1) {
		pods = append(pods, set.Name+"-"+strconv.Itoa(start+i))
	}
	return pods
}

// PodService is the exposed Service for one Pod behind a headless Service, whose settings and guards it takes.
func PodService(parent *corev1.Service, pod string) *corev1.Service {
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: parent.Namespace, Name: pod + "-tailnet",
			Labels: map[string]string{names.LabelPodsOf: parent.Name}, Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: parent.Name, UID: parent.UID, Controller: new(true)}},
		},
		Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{appsv1.StatefulSetPodNameLabel: pod},
			Ports: parent.Spec.Ports, PublishNotReadyAddresses: parent.Spec.PublishNotReadyAddresses,
			IPFamilyPolicy: parent.Spec.IPFamilyPolicy, IPFamilies: parent.Spec.IPFamilies,
		},
	}
	for key, value := range parent.Annotations {
		_, ours := annotations[key]
		if _, foreign := foreignName(key); (ours || foreign || meansAccess(key)) && !slices.Contains(notForPods, key) {
			svc.Annotations[key] = value
		}
	}
	if class, ok := parent.Labels[names.AnnotationProxyClass]; ok {
		svc.Labels[names.AnnotationProxyClass] = class
	}
	prefix := cmp.Or(strings.TrimSpace(parent.Annotations[names.AnnotationHostname]), parent.Namespace)
	svc.Annotations[names.AnnotationExpose], svc.Annotations[names.AnnotationHostname] = "true", prefix+"-"+pod
	return svc
}
