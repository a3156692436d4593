// Package manifests writes the YAML of the objects that many tests apply.
package manifests

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/towline-k8s/towline/lab/control"
)

// AppService is the Service for the lab's app: HTTP on 80, and TCP and UDP echo on 7000.
func AppService(name string, annotations ...string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: %[1]s, annotations: {%[2]s}}
spec:
  selector: {app: %[1]s}
  ports:
    - {name: http, port: 80, targetPort: 8080}
    - {name: echo-tcp, port: 7000}
    - {name: echo-udp, port: 7000, protocol: UDP}`, name, strings.Join(annotations, ", "))
}

// Group is a ProxyGroup. Each of more is a further field of its spec.
func Group(name, groupType string, replicas int, more ...string) string {
	fields := append([]string{"type: " + groupType, fmt.Sprint("replicas: ", replicas)}, more...)
	return fmt.Sprintf(
		"{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: %s}, spec: {%s}}", name, strings.Join(fields, ", "))
}

// ProxyClass is a ProxyClass whose spec has the given fields.
func ProxyClass(name, spec string) string {
	// Server-side apply turns a spec that loses its last field into null.
	spec = cmp.Or(spec, "useLetsEncryptStagingEnvironment: false")
	return fmt.Sprintf("{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// OIDCClient is an OIDCClient whose spec has the given fields.
func OIDCClient(name, spec string) string {
	return fmt.Sprintf("{apiVersion: towline.dev/v1alpha1, kind: OIDCClient, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// Ingress is an Ingress with one TLS host, both called name, and further fields in its spec.
func Ingress(name, spec string, annotations ...string) string {
	return fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: %[1]s, annotations: {%[3]s}}
spec: {ingressClassName: tailscale, tls: [{hosts: [%[1]s]}], %[2]s}`, name, spec, strings.Join(annotations, ", "))
}

// ToService is the spec of an Ingress that sends everything to port 80 of a Service.
func ToService(name string) string {
	return fmt.Sprintf("defaultBackend: {service: {name: %s, port: {number: 80}}}", name)
}

// On is the annotation that puts an object on a ProxyGroup.
func On(group string) string { return "tailscale.com/proxy-group: " + group }

// TailnetService is a Service with further fields in its spec, exposed under its own name.
func TailnetService(name, spec string, annotations ...string) string {
	annotations = append(annotations, `tailscale.com/expose: "true"`, "tailscale.com/hostname: "+name)
	return fmt.Sprintf(
		"{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, spec: {%s}}", name, strings.Join(annotations, ", "), spec)
}

// ToApp is the spec of a Service for the lab's app: HTTP on 80, TCP and UDP echo on 7, and the PROXY header's reader on 8.
func ToApp(name string) string {
	return fmt.Sprintf(`selector: {app: %s}, ports: [{name: http, port: 80, targetPort: 8080}, {name: proxy, port: 8, targetPort: 7001},
  {name: tcp, port: 7, targetPort: 7000}, {name: udp, port: 7, targetPort: 7000, protocol: UDP}]`, name)
}

// Tailnet is a Tailnet whose credentials are in the Secret of its name.
func Tailnet(name, loginURL string) string {
	return fmt.Sprintf(`{apiVersion: tailscale.com/v1alpha1, kind: Tailnet, metadata: {name: %[1]s},
  spec: {loginUrl: %[2]q, credentials: {secretName: %[1]s}}}`, name, loginURL)
}

// Secret is a Secret whose stringData has the given fields.
func Secret(namespace, name, fields string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {%s}}", name, namespace, fields)
}

// OAuthFields are those of a Secret for a credential, with the newlines that people paste.
func OAuthFields(c control.Credential) string {
	return fmt.Sprintf(`client_id: "%s\n", client_secret: "%s\n"`, c.ClientID, c.Secret)
}

// TailnetEgress has the fields of its spec in flow style.
func TailnetEgress(name, spec string) string {
	return fmt.Sprintf("{apiVersion: towline.dev/v1alpha1, kind: TailnetEgress, metadata: {name: %s}, spec: {%s}}", name, spec)
}
