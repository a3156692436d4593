package translate

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"tailscale.com/util/dnsname"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

const labelRule = "1 to 63 letters, digits and inner dashes"

func newSpec(kind towlinev1.SourceKind, obj metav1.Object) *towlinev1.ExposureSpec {
	return &towlinev1.ExposureSpec{
		Source: towlinev1.Source{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID()},
	}
}

// groupName is the ProxyGroup that an object names, or "".
func groupName(obj metav1.Object) string { return obj.GetAnnotations()[names.AnnotationProxyGroup] }

// useGroup puts spec on the ProxyGroup that obj names.
func (r *report) useGroup(spec *towlinev1.ExposureSpec, obj metav1.Object, c Cluster, want tsv1.ProxyGroupType) {
	name, field := groupName(obj), annotationField(names.AnnotationProxyGroup)
	group := c.ProxyGroup(name)
	switch {
	case group == nil:
		r.addf(Error, ReasonProxyGroupNotFound, field,
			"ProxyGroup %q does not exist: create it with type %s, or correct annotation %s",
			clip(name), want, names.AnnotationProxyGroup)
	case group.DeletionTimestamp != nil:
		r.addf(Error, ReasonProxyGroupDeleting, field,
			"ProxyGroup %q is being deleted: create it again, or name another in annotation %s",
			name, names.AnnotationProxyGroup)
	case group.Spec.Type != want:
		r.addf(Error, ReasonProxyGroupWrongType, field,
			"ProxyGroup %q has type %q: name one of type %s in annotation %s",
			name, group.Spec.Type, want, names.AnnotationProxyGroup)
	default:
		spec.Fleet, spec.Tailnet = name, group.Spec.Tailnet
		r.refuseGuard(group, "ProxyGroup "+name, "set annotation "+names.AnnotationAllow+" on each object that the group serves")
	}
}

// identify gives spec a shared address if obj names a ProxyGroup, and otherwise a private fleet of one.
func (r *report) identify(spec *towlinev1.ExposureSpec, obj metav1.Object, parentType, hostname string, d Defaults) {
	if spec.HTTP != nil {
		spec.HTTP.RetryCertificate = certificateRetry(obj)
	}
	if groupName(obj) != "" {
		spec.Shared = &towlinev1.Shared{Hostname: hostname, Tags: r.tags(obj, d), Address: r.pinnedAddress(obj)}
		return
	}
	spec.Fleet = names.Child(parentType, obj.GetNamespace(), obj.GetName())
	spec.Device = &towlinev1.Device{
		Hostnames:  []string{hostname},
		Tags:       r.tags(obj, d),
		ProxyClass: proxyClass(obj, d),
		Keep:       isOn(obj, names.AnnotationKeepDevice),
	}
	if spec.HTTP != nil {
		spec.HTTP.Funnel, spec.HTTP.OnPodIP = OpensFunnel(obj), isOn(obj, names.AnnotationClusterTraffic)
	}
}

// certificateRetry is a hash, as the annotation may hold any amount of text.
func certificateRetry(obj metav1.Object) string {
	if value := obj.GetAnnotations()[names.AnnotationRetryCertificate]; value != "" {
		return names.Hash(8, value)
	}
	return ""
}

// proxyClass treats a value that is present but empty as "no class".
func proxyClass(obj metav1.Object, d Defaults) string {
	if class, ok := obj.GetLabels()[names.AnnotationProxyClass]; ok {
		return class
	}
	if class, ok := obj.GetAnnotations()[names.AnnotationProxyClass]; ok {
		return class
	}
	return d.ProxyClass
}

// fitHostname makes a DNS label of a generated name in the way that the
// control plane does, so that a device which registered with the raw name
// keeps the one it was given.
func (r *report) fitHostname(name, setting string) string {
	label := dnsname.SanitizeLabel(name)
	if label != name {
		r.addf(Info, ReasonHostnameChosen, "metadata.name",
			"the default hostname %q is not a DNS label, so %q is used: set %s to choose another", clip(name), label, setting)
	}
	return label
}

func isLabel(s string) bool { return len(validation.IsDNS1123Label(s)) == 0 }
