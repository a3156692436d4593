// Package upstream knows what Tailscale's operator keeps in a cluster: how to
// recognise its objects, read its proxies' state, and write what it needs to
// find after a rollback. It uses no client.
package upstream

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
)

const (
	// Operator names the Deployment of either operator and the Secret with the device of Tailscale's, unless a value renames them.
	Operator = "operator"
	// Proxies names the ServiceAccount, Role and RoleBinding of its standalone proxies.
	Proxies = "proxies"
	// FinalizerRecords is on its Services that have a DNS record.
	FinalizerRecords = "tailscale.com/dns-records-reconciler"
	// RelayManager is the field manager under which it applies a PeerRelay's objects.
	RelayManager = "peerrelay-reconciler"
	// Part is the names.LabelPart of an adopted object that only its Pods need.
	Part = "upstream"
)

// ParentOf reads the user's object that a child was made for. Its Type is
// empty for an object that is no operator's child.
func ParentOf(child metav1.Object) render.Parent {
	labels := child.GetLabels()
	switch {
	case labels[names.LabelManaged] == "true":
		return render.Parent{Type: labels[names.LabelParentType], Namespace: labels[names.LabelParentNamespace], Name: labels[names.LabelParent]}
	case labels["app.kubernetes.io/managed-by"] == "tailscale-operator" && labels["app.kubernetes.io/name"] == "recorder":
		return render.Parent{Type: names.ParentRecorder, Name: labels["app.kubernetes.io/instance"]}
	}
	return render.Parent{}
}

// FleetOf names the StatefulSet that an object belongs with, if it is
// upstream's and has not been adopted. Otherwise it gives "". Certificate
// Secrets and the Services for egress through a group belong with none.
func FleetOf(obj metav1.Object) string {
	labels, parent := obj.GetLabels(), ParentOf(obj)
	if labels[names.LabelFleet] != "" || labels[names.LabelServiceType] != "" || labels[names.LabelSecretType] == names.SecretTypeCerts {
		return ""
	}
	switch parent.Type {
	case names.ParentProxyGroup, names.ParentRecorder:
		return parent.Name
	case names.ParentPeerRelay:
		return "peerrelay-" + parent.Name
	case names.ParentService, names.ParentIngress, names.ParentConnector:
		return standaloneFleet(obj)
	case "":
		if labels[names.LabelManaged] == "true" {
			return cmp.Or(labels[names.LabelMetricsTarget], labels[names.LabelProxyGroup])
		}
	}
	return ""
}

func standaloneFleet(obj metav1.Object) string {
	switch obj.(type) {
	case *appsv1.StatefulSet, *corev1.Service:
		return obj.GetName()
	case *corev1.Secret, *corev1.Pod:
		return obj.GetName()[:max(strings.LastIndex(obj.GetName(), "-"), 0)]
	}
	return ""
}

// MakesPods reports whether a fleet's StatefulSet has upstream's Pod template.
func MakesPods(set *appsv1.StatefulSet) bool {
	return set.Name != "" && set.Spec.Template.Labels[names.LabelFleet] == ""
}

// Provisioned reports whether an operator has put its finalizer on a user's object.
func Provisioned(obj metav1.Object) bool {
	return slices.ContainsFunc(obj.GetFinalizers(), func(finalizer string) bool {
		return finalizer == names.Finalizer || finalizer == names.FinalizerGroupIngress || finalizer == names.FinalizerGroupService
	})
}

// HasAddress reports whether a Service or Ingress shows a load balancer's address.
func HasAddress(obj metav1.Object) bool {
	switch obj := obj.(type) {
	case *corev1.Service:
		return len(obj.Status.LoadBalancer.Ingress) > 0
	case *networkingv1.Ingress:
		return len(obj.Status.LoadBalancer.Ingress) > 0
	}
	return false
}

// GroupOf names the ProxyGroup that an object asks for. One that is being deleted asks for none.
func GroupOf(obj metav1.Object) string {
	if obj.GetDeletionTimestamp() != nil {
		return ""
	}
	return strings.TrimSpace(obj.GetAnnotations()[names.AnnotationProxyGroup])
}

// SharedName is the name of the Tailscale Service that upstream gives an
// object, valid or not. It is "" for an object that asks for none.
func SharedName(obj metav1.Object) string {
	var name string
	switch obj := obj.(type) {
	case *networkingv1.Ingress:
		name = obj.Namespace + "-" + obj.Name + "-ingress"
		if tls := obj.Spec.TLS; len(tls) > 0 && len(tls[0].Hosts) > 0 {
			name, _, _ = strings.Cut(tls[0].Hosts[0], ".")
		}
	case *corev1.Service:
		name = cmp.Or(obj.Annotations[names.AnnotationHostname], obj.Namespace+"-"+obj.Name)
	case *tsv1.ProxyGroup:
		if obj.Spec.Type != tsv1.ProxyGroupTypeKubeAPIServer {
			return ""
		}
		return cmp.Or(ptr.Deref(obj.Spec.KubeAPIServer, tsv1.KubeAPIServerConfig{}).Hostname, obj.Name)
	}
	if GroupOf(obj) == "" {
		return ""
	}
	return strings.ToLower(name)
}

// EditedTags gives the tags that an object, which may be nil, names, if they may have
// been written after its device was made. Upstream ignores such an edit. Any other
// difference from the device's tags was made in the admin console.
func EditedTags(obj metav1.Object, deviceMade time.Time) []string {
	tags, field := factsOf(obj).tags, `"f:tags"`
	switch obj.(type) {
	case nil:
		return nil
	case *corev1.Service, *networkingv1.Ingress:
		field = `"f:` + names.AnnotationTags + `"`
		tags = strings.FieldsFunc(obj.GetAnnotations()[names.AnnotationTags], func(r rune) bool { return r == ',' || r == ' ' })
	}
	// A manager's time is that of its last change to any of its fields.
	for _, entry := range obj.GetManagedFields() {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(field)) &&
			entry.Time != nil && !entry.Time.After(deviceMade) {
			return nil
		}
	}
	return tags
}
