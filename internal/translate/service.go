package translate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// Service translates a Service that is exposed on the tailnet, or that leads
// to it. One that is neither may still get warnings about its annotations,
// unless it belongs to another load balancer class.
func Service(svc *corev1.Service, c Cluster, d Defaults) Result {
	// The operator's own Services are never input, whatever they carry.
	if svc.Labels[names.LabelManaged] == "true" {
		return Result{}
	}
	r := &report{form: serviceForm(svc, d)}
	if isOn(svc, names.AnnotationExposePods) && !ExposesPods(svc) {
		r.warnf(ReasonIgnoredAnnotation, annotationField(names.AnnotationExposePods),
			"annotation %s has no effect, as the Service is not headless: set it on the one that the StatefulSet's spec.serviceName names",
			names.AnnotationExposePods)
	}
	if r.form == FormNone {
		if class := svc.Spec.LoadBalancerClass; class == nil {
			r.checkMetadata(svc)
			r.explainUnexposed(svc)
		} else if Misspells(*class, names.LoadBalancerClass) && len(svc.Status.LoadBalancer.Ingress) == 0 {
			r.findings = MisspeltClass("spec.loadBalancerClass", *class, names.LoadBalancerClass)
		}
		return r.result(nil)
	}

	spec := newSpec(towlinev1.SourceService, svc)
	switch r.form {
	case FormGroupService:
		r.useGroup(spec, svc, c, tsv1.ProxyGroupTypeIngress)
	case FormGroupEgress:
		r.useGroup(spec, svc, c, tsv1.ProxyGroupTypeEgress)
	}
	if r.form != FormGroupEgress { // That goes out as the group's own devices.
		r.identify(spec, svc, names.ParentService, r.serviceHostname(svc), d)
	}
	if r.form == FormEgress || r.form == FormGroupEgress {
		spec.Egress = r.egress(svc)
		r.refuseGuard(svc, "egress", "limit the Pods that may connect with a NetworkPolicy")
	} else {
		spec.Forward = r.forward(svc, c, d)
	}
	r.checkLimits(spec, d.Tenants)
	r.checkMetadata(svc)
	return r.result(spec)
}

// serviceForm lets exposure win over egress, except where it cannot work: a
// ProxyGroup does not expose an ExternalName.
func serviceForm(svc *corev1.Service, d Defaults) Form {
	exposed := isOn(svc, names.AnnotationExpose) || IsOurLoadBalancer(svc, d)
	grouped, egress := groupName(svc) != "", hasTarget(svc)
	switch {
	case grouped && egress && (!exposed || svc.Spec.Type == corev1.ServiceTypeExternalName):
		return FormGroupEgress
	case grouped && exposed:
		return FormGroupService
	case exposed:
		return FormService
	case egress:
		return FormEgress
	default:
		return FormNone
	}
}

// IsOurLoadBalancer reports whether the Service's load balancer status is the operator's to write.
func IsOurLoadBalancer(svc *corev1.Service, d Defaults) bool {
	if svc.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return false
	}
	if class := svc.Spec.LoadBalancerClass; class != nil {
		return *class == names.LoadBalancerClass
	}
	return d.DefaultLoadBalancer
}

// explainUnexposed warns once about a Service that has our settings but never
// asks to be served. One that has the expose annotation is either switched
// off on purpose or has been told about its value.
func (r *report) explainUnexposed(svc *corev1.Service) {
	if _, ok := svc.Annotations[names.AnnotationExpose]; ok || isOn(svc, names.AnnotationExposePods) {
		return
	}
	fix := fmt.Sprintf(`the Service is not exposed, so set annotation %s to "true" or spec.loadBalancerClass to %q`,
		names.AnnotationExpose, names.LoadBalancerClass)
	if svc.Spec.Type == corev1.ServiceTypeExternalName {
		fix = fmt.Sprintf("the Service has no target, so name one in annotation %s or %s",
			names.AnnotationTailnetFQDN, names.AnnotationTailnetIP)
	}
	for _, key := range slices.Sorted(maps.Keys(svc.Annotations)) {
		a := annotations[key]
		if slices.ContainsFunc(a.forms, isServiceForm) && !slices.Contains(a.forms, FormNone) && (a.on == "" || isOn(svc, key)) {
			r.warnf(ReasonIgnoredAnnotation, annotationField(key), "annotation %s has no effect: %s", key, fix)
			return
		}
	}
}

// serviceHostname refuses a default name that is too long. Such a Service has
// never been served, and cutting the name could give two Services the same one.
func (r *report) serviceHostname(svc *corev1.Service) string {
	given, ok := svc.Annotations[names.AnnotationHostname]
	if !ok {
		name := svc.Namespace + "-" + svc.Name
		if !isLabel(name) {
			r.invalidf("metadata.name", "the default hostname %q is not %s: choose one with annotation %s",
				clip(name), labelRule, names.AnnotationHostname)
		}
		return name
	}
	return r.annotatedHostname(given)
}

func (r *report) annotatedHostname(given string) string {
	name := strings.ToLower(given)
	if !isLabel(name) {
		r.invalidf(annotationField(names.AnnotationHostname),
			"annotation %s is %q: write %s, without the tailnet's domain", names.AnnotationHostname, clip(given), labelRule)
	}
	return name
}

func (r *report) forward(svc *corev1.Service, c Cluster, d Defaults) *towlinev1.Forward {
	forward := &towlinev1.Forward{ProxyProtocol: isOn(svc, names.AnnotationProxyProtocol)}
	forward.Access = r.pathlessGuard(svc).Access
	r.enforceSourceRanges(&forward.Guard, svc)
	r.refuseRequestGuards(&forward.Guard, svc)
	if svc.Spec.Type == corev1.ServiceTypeExternalName {
		r.forwardExternal(forward, svc, c, d.Tenants)
		return forward
	}

	dest := newDestination(svc, c)
	if err := newFence(c).checkEndpoints(dest); err != nil {
		r.addf(Error, ReasonRefNotPermitted, "spec", "%v", err)
		return forward
	}
	for _, port := range r.usablePorts(svc) {
		backend := dest.backend(port)
		to := towlinev1.ForwardPort{Protocol: port.Protocol, Port: port.Port, Addresses: backend.Addresses}
		if backend.NeedsEndpoints() {
			// Fewer endpoints, so that a Service of many ports still fits. They all keep the same Pods.
			limit := min(maxEndpoints, maxForwardEndpoints/len(svc.Spec.Ports))
			to.Affinity, to.NodeLocal, to.Endpoints = backend.Affinity, backend.NodeLocal, subset(backend.Endpoints, limit)
		}
		forward.Ports = append(forward.Ports, to)
	}
	ready := dest.hosts()
	forward.Down = len(ready) == 0 && !dest.global()

	switch ip, hasIP := dest.clusterIP(); {
	case !hasIP && !dest.headless():
		r.invalidf("spec.clusterIP", "the Service has no cluster IP: let Kubernetes assign one, or set spec.clusterIP to None")
	case r.form == FormGroupService:
		r.requirePorts(len(forward.Ports))
	case hasIP:
		forward.Hosts = []string{ip.String()}
	case len(svc.Spec.Ports) == 0:
		// Nothing filters ports on the way to a headless Service's Pods, so
		// all are opened only when the Service singles out none.
		forward.Hosts = ready
	}
	return forward
}

func (r *report) externalName(svc *corev1.Service) string {
	switch {
	case r.form == FormGroupService:
		r.invalidf("spec.type", "a ProxyGroup cannot expose a Service of type ExternalName: remove annotation %s to give it a device of its own",
			names.AnnotationProxyGroup)
	case svc.Spec.ExternalName == "":
		r.invalidf("spec.externalName", "spec.externalName is empty: set it to the DNS name to forward to")
	}
	return svc.Spec.ExternalName
}

func (r *report) requirePorts(count int) {
	if count == 0 {
		r.invalidf("spec.ports", "the Service has no TCP or UDP port, and a ProxyGroup forwards only declared ports: list them in spec.ports")
	}
}

// usablePorts gives the Service's TCP and UDP ports, each once and with its
// protocol filled in.
func (r *report) usablePorts(svc *corev1.Service) []corev1.ServicePort {
	var ports []corev1.ServicePort
	seen := map[corev1.ServicePort]bool{}
	for i, port := range svc.Spec.Ports {
		port.Protocol = protocolOf(port)
		switch k := (corev1.ServicePort{Protocol: port.Protocol, Port: port.Port}); {
		case !isPort(port.Port):
			r.invalidf(fmt.Sprintf("spec.ports[%d].port", i), "port %d is out of range: use 1 to 65535", port.Port)
		case port.Protocol != corev1.ProtocolTCP && port.Protocol != corev1.ProtocolUDP:
			r.warnf(ReasonUnsupportedProtocol, fmt.Sprintf("spec.ports[%d].protocol", i),
				"port %d is not forwarded, because its protocol is %q: use TCP or UDP", port.Port, port.Protocol)
		case !seen[k]:
			seen[k] = true
			ports = append(ports, port)
		}
	}
	return ports
}
