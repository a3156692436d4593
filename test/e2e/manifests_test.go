package e2e_test

import (
	"cmp"
	"fmt"
	"strings"
)

// appPods is a Deployment of the lab's app that answers under a name.
func appPods(name string, replicas int) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
        - name: app
          image: lab-app
          args: [-name, %[1]s]
          readinessProbe: {periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 5, httpGet: {path: /readyz, port: 8080}}`, name, replicas)
}

// appService is the Service for appPods: HTTP on 80, and TCP and UDP echo on 7000.
func appService(name string, annotations ...string) string {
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

// backend is one Pod of the lab's app with its Service.
func backend(name string, annotations ...string) string {
	return appPods(name, 1) + "\n---" + appService(name, annotations...)
}

// group is a ProxyGroup. Each of more is a further field of its spec.
func group(name, groupType string, replicas int, more ...string) string {
	fields := append([]string{"type: " + groupType, fmt.Sprint("replicas: ", replicas)}, more...)
	return fmt.Sprintf("{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: %s}, spec: {%s}}", name, strings.Join(fields, ", "))
}

// proxyClass is a ProxyClass whose spec has the given fields.
func proxyClass(name, spec string) string {
	// Server-side apply turns a spec that loses its last field into null.
	spec = cmp.Or(spec, "useLetsEncryptStagingEnvironment: false")
	return fmt.Sprintf("{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// ingress is an Ingress with one TLS host, both called name, and further fields in its spec.
func ingress(name, spec string, annotations ...string) string {
	return fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: %[1]s, annotations: {%[3]s}}
spec: {ingressClassName: tailscale, tls: [{hosts: [%[1]s]}], %[2]s}`, name, spec, strings.Join(annotations, ", "))
}

// toService is the spec of an Ingress that sends everything to port 80 of a Service.
func toService(name string) string {
	return fmt.Sprintf("defaultBackend: {service: {name: %s, port: {number: 80}}}", name)
}

// on is the annotation that puts an object on a ProxyGroup.
func on(group string) string { return "tailscale.com/proxy-group: " + group }

// tailnetService is a Service with further fields in its spec, exposed under its own name.
func tailnetService(name, spec string, annotations ...string) string {
	annotations = append(annotations, `tailscale.com/expose: "true"`, "tailscale.com/hostname: "+name)
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, spec: {%s}}", name, strings.Join(annotations, ", "), spec)
}

// toApp is the spec of a Service for appPods: HTTP on 80, TCP and UDP echo on 7, and the PROXY header's reader on 8.
func toApp(name string) string {
	return fmt.Sprintf(`selector: {app: %s}, ports: [{name: http, port: 80, targetPort: 8080}, {name: proxy, port: 8, targetPort: 7001},
  {name: tcp, port: 7, targetPort: 7000}, {name: udp, port: 7, targetPort: 7000, protocol: UDP}]`, name)
}

const ourLoadBalancer = "type: LoadBalancer, loadBalancerClass: tailscale, "

// serviceFor is a further Service for an app's Pods.
func serviceFor(name, app string, annotations ...string) string {
	return strings.Replace(appService(name, annotations...), "app: "+name, "app: "+app, 1)
}

func connectorWith(name, spec string) string {
	return fmt.Sprintf("{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: %s}, spec: {%s}}", name, spec)
}
