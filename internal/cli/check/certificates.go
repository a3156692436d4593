package check

import (
	"slices"
	"time"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/translate"
)

// noteOrder lists a served object that will order its first certificate from Let's Encrypt, or has within the week.
// One with the operator's finalizer counts as having got it when it was made.
func (c *Checker) noteOrder(o *object, spec *towlinev1.ExposureSpec) {
	site, old := spec.HTTP, time.Since(o.value.GetCreationTimestamp().Time) > install.NewNamesPeriod
	switch {
	case site == nil, !site.ServesOwnName(), old && slices.ContainsFunc(o.value.GetFinalizers(), names.IsOurKey):
	case c.options.Headscale != nil && spec.Tailnet == "", c.usesStaging(spec):
	case len(site.TLSSecrets) > 0 && len(site.Domains) == 0: // Such a Secret can only be meant for the tailnet name.
	default:
		c.orders[spec.Tailnet] = append(c.orders[spec.Tailnet], o)
	}
}

func (c *Checker) usesStaging(spec *towlinev1.ExposureSpec) bool {
	name := c.options.Defaults.ProxyClass
	if spec.Device != nil {
		name = spec.Device.ProxyClass
	} else if group := find[tsv1.ProxyGroup](c, towlinev1.SourceProxyGroup, "", spec.Fleet); group != nil && group.Spec.ProxyClass != "" {
		name = group.Spec.ProxyClass
	}
	class := find[tsv1.ProxyClass](c, "ProxyClass", "", name)
	return class != nil && class.Spec.UseLetsEncryptStagingEnvironment
}

// warnOfOrders warns once for each tailnet whose new certificates come near the weekly limit, or pass it.
func (c *Checker) warnOfOrders() {
	for _, objects := range c.orders {
		if len(objects) >= install.NewNamesWarning {
			o := objects[install.NewNamesWarning-1]
			c.addf(o, translate.Warning, string(reason.CertificateLimitNear), nameField(o),
				"this and %d other objects each need a new certificate within one week. %s", len(objects)-1, install.NewNamesLimit)
		}
	}
}
