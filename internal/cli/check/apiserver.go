package check

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

// placeholderIP stands for the cluster IP that a Service will get. It is never printed.
const placeholderIP = "192.0.2.1"

// defaultService fills in what the API server would.
func defaultService(svc *corev1.Service) {
	spec := &svc.Spec
	spec.Type = cmp.Or(spec.Type, corev1.ServiceTypeClusterIP)
	if len(spec.ClusterIPs) > 0 {
		spec.ClusterIP = cmp.Or(spec.ClusterIP, spec.ClusterIPs[0])
	}
	if spec.Type != corev1.ServiceTypeExternalName {
		spec.ClusterIP = cmp.Or(spec.ClusterIP, placeholderIP)
	}
	for i := range spec.Ports {
		spec.Ports[i].Protocol = cmp.Or(spec.Ports[i].Protocol, corev1.ProtocolTCP)
	}
}

func (c *Checker) refusef(o *object, field, format string, args ...any) {
	c.addf(o, translate.Error, reasonRefused, field, format, args...)
}

func (c *Checker) validateMetadata(o *object) {
	if err := apivalidation.ValidateAnnotationsSize(o.value.GetAnnotations()); err != nil {
		c.refusef(o, "metadata.annotations", "%v: shorten them", err)
	}
	if name := cmp.Or(o.id.Name, strings.TrimSuffix(o.value.GetGenerateName(), "-")); len(validation.IsDNS1123Subdomain(name)) > 0 {
		c.refusef(o, "metadata.name", "metadata.name is %.300q: write lower-case letters, digits and inner dashes", name)
	}
	if namespace := o.id.Namespace; namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		c.refusef(o, "metadata.namespace", "metadata.namespace is %.300q: write up to 63 lower-case letters, digits and inner dashes", namespace)
	}
}

// validate repeats those checks of the API server on which a prediction rests.
func (c *Checker) validate(o *object, form translate.Form) {
	switch v := o.value.(type) {
	case *corev1.Service:
		oneOf(c, o, "spec.type", v.Spec.Type,
			corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName)
		if v.Spec.LoadBalancerClass != nil && v.Spec.Type != corev1.ServiceTypeLoadBalancer {
			c.refusef(o, "spec.loadBalancerClass", "spec.loadBalancerClass needs a load balancer: set spec.type to LoadBalancer")
		}
	case *networkingv1.Ingress:
		if form == translate.FormNone {
			c.explainOtherClass(o, deref(v.Spec.IngressClassName))
			return
		}
		for field, path := range paths(v) {
			oneOf(c, o, field+".pathType", deref(path.PathType),
				networkingv1.PathTypePrefix, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific)
		}
	case *towlinev1.TailnetEgress:
		c.checkServiceNames(o)
	case *tsv1.ProxyGroup:
		oneOf(c, o, "spec.type", v.Spec.Type, tsv1.ProxyGroupTypeIngress, tsv1.ProxyGroupTypeEgress, tsv1.ProxyGroupTypeKubeAPIServer)
		if err := translate.CheckTags(v.Spec.Tags); err != nil {
			c.refusef(o, "spec.tags", "spec.tags: %v", err)
		}
		if !names.FitsFleet(v.Name) {
			c.addf(o, translate.Error, reasonDiffers, "metadata.name",
				"a ProxyGroup's name has at most %d characters and no dot: rename it", names.MaxFleet)
		}
	}
}

// explainOtherClass speaks up about an Ingress that is not served only if it seems meant to be.
func (c *Checker) explainOtherClass(o *object, class string) {
	const field = "spec.ingressClassName"
	ours := c.options.Defaults.IngressClass
	if class != "" && len(validation.IsDNS1123Subdomain(class)) > 0 {
		c.refusef(o, field, "%s is %.300q, which no IngressClass can be named: write %q to serve it on the tailnet", field, class, ours)
		return
	}
	if hasOurAnnotations(o.value) && !translate.Misspells(class, ours) {
		c.addf(o, translate.Warning, translate.ReasonOtherClass, field,
			"it has annotations for the tailnet, but its class is %q, so it is not served: set %s to %q, or pass --ingress-class",
			class, field, ours)
	}
}

func oneOf[T ~string](c *Checker, o *object, field string, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		c.refusef(o, field, "%s is %.300q: write one of %q", field, value, allowed)
	}
}

// paths yields each path of an Ingress with its field.
func paths(ing *networkingv1.Ingress) iter.Seq2[string, networkingv1.HTTPIngressPath] {
	return func(yield func(string, networkingv1.HTTPIngressPath) bool) {
		for i, rule := range ing.Spec.Rules {
			for j, path := range deref(rule.HTTP).Paths {
				if !yield(fmt.Sprintf("spec.rules[%d].http.paths[%d]", i, j), path) {
					return
				}
			}
		}
	}
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// checkServiceNames reports what else in the files needs a name that a TailnetEgress gives its Services.
func (c *Checker) checkServiceNames(o *object) {
	proxy := names.ProxyService(o.id.Name)
	for _, id := range []towlinev1.Source{
		{Kind: towlinev1.SourceService, Name: o.id.Name}, {Kind: towlinev1.SourceService, Name: proxy}, {Kind: o.id.Kind, Name: proxy},
	} {
		if id.Namespace = o.id.Namespace; c.byID[id] != nil {
			c.addf(o, translate.Error, reasonNameTaken, "metadata.name",
				"it needs a Service named %q, and so does %s (%s): choose another name", id.Name, id, c.byID[id].at(""))
		}
	}
}
