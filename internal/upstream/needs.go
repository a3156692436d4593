package upstream

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// GroupRules are what upstream's Pods need of a group's Role, beyond what Towline's do.
func GroupRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch"}},
		{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{ACMEAccounts}, Verbs: []string{"get"}},
		{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"get", "create", "patch"}},
	}
}

// CertificateRole lets upstream's Pods use a group's certificate Secret.
func CertificateRole(certificate *corev1.Secret) *rbacv1.Role {
	labels := map[string]string{}
	for _, key := range []string{names.LabelManaged, names.LabelProxyGroup, names.LabelDomain} {
		labels[key] = certificate.Labels[key]
	}
	return &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Namespace: certificate.Namespace, Name: certificate.Name, Labels: labels},
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{certificate.Name},
			Verbs: []string{"get", "list", "patch", "update"},
		}},
	}
}

// AddAPIServerConfig gives the config Secret of a kube-apiserver replica the key
// without which upstream cannot take the group back. It fills in the rest itself.
func AddAPIServerConfig(secret *corev1.Secret, replica string, node wire.Node) {
	if len(secret.Data[keyAPIServerConfig]) > 0 {
		return
	}
	// Strings alone cannot fail to encode.
	secret.Data[keyAPIServerConfig], _ = json.Marshal(struct {
		Version, State, Hostname string
		ServerURL                string `json:",omitempty"`
	}{"v1alpha1", "kube:" + replica, node.Hostname, node.ServerURL})
}

// Advertise makes the proxy that starts with a config Secret advertise the named Tailscale Services.
func Advertise(secret *corev1.Secret, shared []string) error {
	services := make([]string, len(shared))
	for i, name := range shared {
		services[i] = servicePrefix + name
	}
	for key, content := range secret.Data {
		if !strings.HasSuffix(key, ".hujson") {
			continue
		}
		var config map[string]json.RawMessage
		// The decoder's error may quote an auth key, so it is not passed on.
		if json.Unmarshal(content, &config) != nil || config == nil {
			return fmt.Errorf("key %s of Secret %s is not a JSON object: delete the key", key, secret.Name)
		}
		// Neither can fail: all of it is strings, or has just been decoded.
		config["AdvertiseServices"], _ = json.Marshal(services)
		secret.Data[key], _ = json.Marshal(config)
	}
	return nil
}

// ServedEgress is a user's Service with the ports on which a group serves it.
type ServedEgress struct {
	Service *corev1.Service
	Ports   []towlinev1.EgressPort
}

// ReportEgress says in a Pod's state Secret, as upstream's proxy would, what the
// Pod serves. Upstream takes any Pod that says nothing out of the endpoints.
func ReportEgress(state *corev1.Secret, pod *corev1.Pod, served []ServedEgress) {
	status := egressStatus{Services: map[string]egressEntry{}}
	for _, ip := range pod.Status.PodIPs {
		if strings.Contains(ip.IP, ":") {
			status.PodIPv6 = ip.IP
		} else {
			status.PodIPv4 = ip.IP
		}
	}
	for _, egress := range served {
		var entry egressEntry
		if entry.Target.FQDN = egress.Service.Annotations[names.AnnotationTailnetFQDN]; entry.Target.FQDN == "" {
			entry.Target.IP = egress.Service.Annotations[names.AnnotationTailnetIP]
		}
		for _, port := range egress.Ports {
			entry.Ports = append(entry.Ports, egressPort{port.Protocol, port.PodPort, port.Port})
		}
		status.Services[EgressKey(egress.Service.Namespace, egress.Service.Name)] = entry
	}
	if state.Data == nil {
		state.Data = map[string][]byte{}
	}
	state.Data[keyEgress], _ = json.Marshal(status) // It holds only strings and numbers.
}
