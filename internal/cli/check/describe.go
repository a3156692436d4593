package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// Detail is one fact about how an object is served.
type Detail struct {
	Label string `json:"label"`
	Text  string `json:"text"`
}

type details []Detail

func (d *details) addIf(present bool, label, format string, args ...any) {
	if present {
		*d = append(*d, Detail{label, fmt.Sprintf(format, args...)})
	}
}

// addRoute adds a rule's line, with the callers that it is for.
func (d *details) addRoute(text string, rule towlinev1.Rule) {
	if rule.Access != nil {
		text += ", only for " + describeAccess(rule.Access)
	}
	for _, detail := range describeRequestGuard(rule.RequestGuard) {
		text += ", " + detail.Text
	}
	d.add("route", text)
}

func (d *details) add(label, text string) { d.addIf(text != "", label, "%s", text) }

func (v *cluster) describe(spec *towlinev1.ExposureSpec) []Detail {
	var d details
	scheme := ""
	if spec.HTTP != nil && spec.Source.Kind != towlinev1.SourceGateway {
		scheme = "https://"
	}
	for _, hostname := range hostnames(spec) {
		d.add("name", scheme+hostname+"."+cmp.Or(v.DNSSuffix(spec.Tailnet), "<tailnet>"))
	}
	d.add("tailnet", spec.Tailnet)
	if device := spec.Device; device != nil {
		d.addIf(len(device.Hostnames) == 1, "proxy", "a device of its own")
		d.addIf(len(device.Hostnames) != 1, "proxy", "%d devices of its own", len(device.Hostnames))
		d.add("class", device.ProxyClass)
		d.add("tags", strings.Join(device.Tags, ", "))
	} else {
		d.add("proxy", "ProxyGroup "+spec.Fleet)
		d.add("address", deref(spec.Shared).Address)
		d.add("tags", strings.Join(deref(spec.Shared).Tags, ", "))
	}
	if spec.Forward != nil {
		svc := v.Service(spec.Source.Namespace, spec.Source.Name)
		d.addIf(svc.Spec.Type == corev1.ServiceTypeExternalName, "target", "%s", svc.Spec.ExternalName)
	}
	return append(d, v.describeTraffic(spec)...)
}

// Traffic describes an Exposure's routes, ports and guards.
func Traffic(spec *towlinev1.ExposureSpec) []Detail {
	return new(cluster).describeTraffic(spec.DeepCopy())
}

func (v *cluster) describeTraffic(spec *towlinev1.ExposureSpec) (d details) {
	switch {
	case spec.HTTP != nil && spec.Source.Kind == towlinev1.SourceGateway:
		describeGateway(&d, spec.HTTP)
	case spec.HTTP != nil:
		v.describeHTTP(&d, spec.HTTP)
	case spec.Forward != nil:
		describeForward(&d, spec)
	case spec.Egress != nil:
		d.add("target", cmp.Or(spec.Egress.FQDN, spec.Egress.IP))
		for _, port := range spec.Egress.Ports {
			d.addIf(port.PodPort == 0, "port", "%d/%s", port.Port, port.Protocol)
			d.addIf(port.PodPort != 0, "port", "%d/%s, on Pod port %d", port.Port, port.Protocol, port.PodPort)
		}
	case spec.WideEgress != nil:
		describeWideEgress(&d, spec.Source, spec.WideEgress)
	case spec.Router != nil:
		d.addIf(spec.Router.ExitNode, "role", "exit node")
		d.addIf(spec.Router.AppConnector, "role", "app connector")
		for _, route := range spec.Router.Routes {
			d.add("route", route)
		}
	}
	return d
}

func (v *cluster) describeHTTP(d *details, http *towlinev1.HTTP) {
	d.addFunnel(http)
	d.addIf(http.PlainMode() == towlinev1.PlainServe, "port 80", "serves the routes")
	d.addIf(http.PlainMode() == towlinev1.PlainRedirect, "port 80", "redirects to HTTPS")
	d.addIf(http.APIServer != "", "route", "/ -> the Kubernetes API (%s)", http.APIServer)
	for _, client := range deref(http.Issuer).Clients {
		d.add("client", client.ID)
	}
	for _, host := range http.Domains {
		d.add("domain", "https://"+host)
	}
	v.describeRouting(d, http.Listeners())
}

func (v *cluster) describeBackend(backend towlinev1.Backend) string {
	if backend.Port == 0 {
		return "not served"
	}
	port := strconv.Itoa(int(backend.Port))
	for _, assumed := range deref(v.assumedServices[backend.Service]).Spec.Ports {
		if assumed.Port == backend.Port {
			port = cmp.Or(assumed.Name, port)
		}
	}
	return strings.ToLower(cmp.Or(string(backend.Protocol), "http")) + "://" + backend.Service + ":" + port
}

func describeForward(d *details, spec *towlinev1.ExposureSpec) {
	for _, port := range spec.Forward.Ports {
		d.add("port", fmt.Sprintf("%d/%s", port.Port, port.Protocol))
	}
	d.addIf(len(spec.Forward.Ports) == 0, "port", "every TCP and UDP port")
	d.addGuard(spec.Forward.Guard)
	d.addIf(spec.Forward.ProxyProtocol, "header", "PROXY protocol v2")
}

func describeWideEgress(d *details, source towlinev1.Source, wide *towlinev1.WideEgress) {
	for _, target := range wide.To {
		d.add("target", target.String())
	}
	d.add("exit node", wide.ExitNode)
	for _, port := range wide.Ports {
		d.add("port", fmt.Sprintf("%d/%s", port.Port, port.Protocol))
	}
	d.addIf(len(wide.Ports) == 0, "port", "every TCP and UDP port")
	byName := func(target towlinev1.EgressTarget) bool { return target.CIDR == "" }
	d.addIf(len(wide.Ports) > 0 && slices.ContainsFunc(wide.To, byName), "reach at", "<peer>.%s.%s.svc", source.Name, source.Namespace)
	d.addIf(true, "reach at", "%s.%s.svc:%d (SOCKS5 or HTTP proxy)", names.ProxyService(source.Name), source.Namespace, names.ProxyServicePort)
}
