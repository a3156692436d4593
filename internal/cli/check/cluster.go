package check

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

const (
	hostnameField = "metadata.annotations[" + names.AnnotationHostname + "]"
	groupField    = "metadata.annotations[" + names.AnnotationProxyGroup + "]"
)

// cluster is what one object's translation sees: the objects in the files, and
// a fitting stand-in for any other, since the real cluster may have it.
type cluster struct {
	checker   *Checker
	subject   *object
	groupType tsv1.ProxyGroupType

	assumedGroup, assumedClass string
	assumedServices            map[string]*corev1.Service
}

func find[T any](c *Checker, kind towlinev1.SourceKind, namespace, name string) *T {
	if o := c.byID[towlinev1.Source{Kind: kind, Namespace: namespace, Name: name}]; o != nil {
		value, _ := any(o.value).(*T)
		return value
	}
	return nil
}

func (v *cluster) translate() translate.Result {
	switch defaults := v.checker.options.Defaults; value := v.subject.value.(type) {
	case *corev1.Service:
		return translate.Service(value, v, defaults)
	case *networkingv1.Ingress:
		v.assumeServices(value)
		return translate.Ingress(value, v, defaults)
	case *gatewayv1.Gateway:
		return v.translateGateway(value)
	case *tsv1.Connector:
		return translate.Connector(value, defaults)
	case *towlinev1.TailnetEgress:
		return translate.TailnetEgress(value, nil, defaults)
	case *tsv1.ProxyGroup:
		return translate.APIServer(value, defaults)
	}
	return translate.Result{}
}

// reference is a place where an Ingress names a Service.
type reference struct {
	field string
	*networkingv1.IngressServiceBackend
}

func references(ing *networkingv1.Ingress) []reference {
	all := []reference{{"spec.defaultBackend.service", deref(ing.Spec.DefaultBackend).Service}}
	for field, path := range paths(ing) {
		all = append(all, reference{field + ".backend.service", path.Backend.Service})
	}
	return slices.DeleteFunc(all, func(r reference) bool { return r.IngressServiceBackend == nil || r.Name == "" })
}

// assumeServices gives each absent backend the ports that the Ingress asks of
// it. A named port gets a spare number, and is printed by its name.
func (v *cluster) assumeServices(ing *networkingv1.Ingress) {
	v.assumedServices = map[string]*corev1.Service{}
	refs, taken := references(ing), map[int32]bool{}
	for _, ref := range refs {
		taken[ref.Port.Number] = true
	}
	spare := int32(math.MaxUint16)
	for _, ref := range refs {
		if find[corev1.Service](v.checker, towlinev1.SourceService, ing.Namespace, ref.Name) != nil {
			continue
		}
		svc := v.assumedServices[ref.Name]
		if svc == nil {
			svc = &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: placeholderIP}}
			svc.Namespace, svc.Name = ing.Namespace, ref.Name
			v.assumedServices[ref.Name] = svc
		}
		port := corev1.ServicePort{Name: ref.Port.Name, Port: ref.Port.Number}
		if port.Name != "" {
			for taken[spare] {
				spare--
			}
			port.Port, taken[spare] = spare, true
		}
		svc.Spec.Ports = append(svc.Spec.Ports, port)
	}
}

func (v *cluster) Service(namespace, name string) *corev1.Service {
	if svc := find[corev1.Service](v.checker, towlinev1.SourceService, namespace, name); svc != nil {
		return svc
	}
	svc := v.assumedServices[name]
	if svc != nil && svc.Namespace != namespace {
		svc = nil
	}
	ports := authenticatorPorts(v.subject.value, namespace, name)
	if len(ports) == 0 {
		return svc
	}
	if svc == nil {
		v.checker.addOnce(v.subject, true, []translate.Finding{{Level: translate.Info, Reason: reasonAssumed, Field: "metadata.annotations",
			Message: fmt.Sprintf("the authenticator's Service %.300q is not among the files: namespace %.300q must have it", name, namespace)}})
	}
	svc = &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: placeholderIP, Ports: append(ports, deref(svc).Spec.Ports...)}}
	svc.Namespace, svc.Name = namespace, name
	return svc
}

// authenticatorPorts gives those of a Service that an object names for its authenticators.
func authenticatorPorts(obj metav1.Object, namespace, name string) (ports []corev1.ServicePort) {
	for _, service := range translate.AuthenticatorServices(obj) {
		if service.Namespace == namespace && service.Service == name {
			ports = append(ports, corev1.ServicePort{Port: service.Port})
		}
	}
	return ports
}

func (v *cluster) ProxyGroup(name string) *tsv1.ProxyGroup {
	if group := find[tsv1.ProxyGroup](v.checker, towlinev1.SourceProxyGroup, "", name); group != nil {
		return group
	}
	v.assumedGroup = name
	return &tsv1.ProxyGroup{Spec: tsv1.ProxyGroupSpec{Type: v.groupType}}
}

func (v *cluster) IngressClass(name string) *networkingv1.IngressClass {
	class := find[networkingv1.IngressClass](v.checker, "IngressClass", "", name)
	if class != nil || name != v.checker.options.Defaults.IngressClass {
		return class
	}
	v.assumedClass = name
	return &networkingv1.IngressClass{Spec: networkingv1.IngressClassSpec{Controller: names.IngressController}}
}

func (v *cluster) DNSSuffix(tailnet string) string {
	if tailnet != "" {
		return ""
	}
	return v.checker.options.Domain
}

func (v *cluster) noteAssumptions(form translate.Form) {
	c, o := v.checker, v.subject
	if v.assumedGroup != "" {
		c.addf(o, translate.Info, reasonAssumed, groupField,
			"ProxyGroup %.300q is not among the files: the cluster must have it, with type %s", v.assumedGroup, v.groupType)
	}
	if v.assumedClass != "" && !c.classNoted {
		c.classNoted = true
		c.addf(o, translate.Info, reasonAssumed, "spec.ingressClassName",
			"IngressClass %q is not among the files: Towline's chart creates it", v.assumedClass)
	}
	if ing, ok := o.value.(*networkingv1.Ingress); ok && form != translate.FormNone {
		noted := map[string]bool{}
		for _, ref := range references(ing) {
			if v.assumedServices[ref.Name] != nil && !noted[ref.Name] {
				noted[ref.Name] = true
				c.addf(o, translate.Info, reasonAssumed, ref.field+".name",
					"Service %.300q is not among the files, so its ports are not checked: namespace %q must have it", ref.Name, ing.Namespace)
			}
		}
	}
}
