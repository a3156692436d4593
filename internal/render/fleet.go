// Package render builds a fleet's Kubernetes objects, whole, from one
// description. It uses no client.
package render

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/wait"
)

// Values of names.LabelPart.
const (
	PartReport = "report"
	PartLedger = "ledger"
	// PartCertificateRole is on the Roles for certificates, and on their bindings.
	PartCertificateRole = "certificate-grant"
)

// Install is what all fleets of one operator have in common.
type Install struct {
	Namespace string
	Image     string
	// PullSecrets are for Image, and so for every Pod that runs it.
	PullSecrets []string
	// PriorityClass is for the Pods of private fleets.
	PriorityClass string
	Scale         wait.Scale
	// NameserverResources, if set, replace the nameserver's default requests.
	NameserverResources *corev1.ResourceRequirements
	// IPv6 says that the cluster's Pods have IPv6 addresses.
	IPv6 bool
}

func (i Install) pullSecrets() (refs []corev1.LocalObjectReference) {
	for _, name := range i.PullSecrets {
		refs = append(refs, corev1.LocalObjectReference{Name: name})
	}
	return refs
}

// Fleet describes a StatefulSet of proxies.
type Fleet struct {
	Install
	Name   string
	Parent Parent
	// GroupType is empty for a private fleet.
	GroupType tsv1.ProxyGroupType
	Replicas  int
	// Egress is for a private fleet.
	Egress EgressMode
	// Class is laid over the workload. It may be nil.
	Class *tsv1.ProxyClass
	// Impersonates runs the Pods as names.ImpersonatingAccount.
	Impersonates bool
	// Recorder, if set, runs Tailscale's recorder in place of the proxy.
	Recorder *Recorder
}

// Parent is the user's object that a fleet or certificate exists for.
type Parent struct {
	// Type is a value of names.LabelParentType.
	Type      string
	Namespace string
	Name      string
	UID       types.UID
}

// Labels are the labels that lead from an object to its parent.
func (p Parent) Labels() map[string]string {
	set := map[string]string{
		names.LabelManaged:    "true",
		names.LabelParent:     names.Shorten(p.Name),
		names.LabelParentType: p.Type,
	}
	// A Connector's children have this label too, with an empty value.
	if p.Type != names.ParentProxyGroup && p.Type != names.ParentPeerRelay {
		set[names.LabelParentNamespace] = p.Namespace
	}
	return set
}

// Private reports whether the fleet serves one object, as devices of its own.
func (f Fleet) Private() bool {
	return f.GroupType == "" && f.Parent.Type != names.ParentProxyGroup && !f.IsRelay() && f.Recorder == nil
}

// ConfigSecretName names the Secret that holds a replica's config.
func (f Fleet) ConfigSecretName(ordinal int) string {
	if f.Recorder != nil {
		return names.Replica(f.Name+"-auth", ordinal)
	}
	if f.Private() {
		return names.Replica(f.Name, ordinal)
	}
	return names.ConfigSecret(names.Replica(f.Name, ordinal))
}

// ConfigKeys are the keys under which a replica's config is stored.
func (f Fleet) ConfigKeys() []string {
	if f.Private() {
		return wire.PrivateConfigKeys
	}
	return wire.GroupConfigKeys
}

// StateSecret is a replica's empty state Secret.
func (f Fleet) StateSecret(ordinal int) *corev1.Secret {
	return f.secret(names.Replica(f.Name, ordinal), names.SecretTypeState)
}

// ConfigSecret is a replica's empty config Secret; in a private fleet that is its StateSecret.
func (f Fleet) ConfigSecret(ordinal int) *corev1.Secret {
	return f.secret(f.ConfigSecretName(ordinal), names.SecretTypeConfig)
}

// Report is a replica's empty report.
func (f Fleet) Report(ordinal int) *corev1.ConfigMap {
	cm := &corev1.ConfigMap{ObjectMeta: f.Meta(names.Report(names.Replica(f.Name, ordinal)))}
	cm.Labels[names.LabelPart] = PartReport
	return cm
}

// Ledger is the empty ConfigMap in which the operator records the fleet's
// devices. It has no owner, so that it outlives a cascading delete and the
// devices can still be found.
func (f Fleet) Ledger() *corev1.ConfigMap {
	cm := &corev1.ConfigMap{ObjectMeta: f.Meta(names.Ledger(f.Name))}
	cm.Labels[names.LabelPart] = PartLedger
	cm.OwnerReferences = nil
	return cm
}

func (f Fleet) secret(name, secretType string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: f.Meta(name)}
	if !f.Private() {
		secret.Labels[names.LabelSecretType] = secretType
	}
	return secret
}

// Meta is the metadata of one of the fleet's objects.
func (f Fleet) Meta(name string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: name, Namespace: f.Namespace, Labels: f.labels()}
	if !f.Private() && !f.IsRelay() {
		owner := &metav1.ObjectMeta{Name: f.Parent.Name, UID: f.Parent.UID}
		kind := "ProxyGroup"
		if f.Recorder != nil {
			kind, meta.Labels = "Recorder", labels.Merge(meta.Labels, f.recorderLabels())
		}
		meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, tsv1.GroupVersion.WithKind(kind))}
	}
	return meta
}

func (f Fleet) labels() map[string]string {
	return labels.Merge(f.Parent.Labels(), map[string]string{names.LabelFleet: f.Name})
}

// Selector selects the fleet's Pods. It is immutable in a StatefulSet.
func (f Fleet) Selector() map[string]string {
	if f.Recorder != nil {
		return labels.Merge(f.Recorder.StatefulSet.Pod.Labels, f.recorderLabels())
	}
	if f.Private() {
		return map[string]string{"app": string(f.Parent.UID)}
	}
	return f.Parent.Labels()
}
