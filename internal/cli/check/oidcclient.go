package check

import (
	"cmp"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/translate"
)

// checkClient is check for an OIDCClient, which has no Exposure of its own.
func (c *Checker) checkClient(o *object, client *towlinev1.OIDCClient) {
	for _, f := range translate.OIDCClient(client, c.options.Defaults).Findings {
		c.addf(o, f.Level, f.Reason, f.Field, "%s", f.Message)
	}
	for _, earlier := range c.objects[:slices.Index(c.objects, o)] {
		other, ok := earlier.value.(*towlinev1.OIDCClient)
		if ok && other.Namespace == client.Namespace && other.SecretName() == client.SecretName() {
			c.addf(o, translate.Error, string(reason.NameInUse), "spec.secretName",
				"%s (%s) makes the Secret %q too, and only the first gets it: set another spec.secretName",
				earlier.id, earlier.at(""), other.SecretName())
		}
	}
	if o.failed {
		return
	}
	var d details
	d.add("client", client.ClientID())
	d.add("secret", client.SecretName())
	for _, uri := range client.Spec.RedirectURIs {
		d.add("redirect", uri)
	}
	allowed := slices.Clone(deref(client.Spec.Allow).Users)
	for _, group := range deref(client.Spec.Allow).Groups {
		allowed = append(allowed, "the group "+group)
	}
	d.add("users", cmp.Or(strings.Join(allowed, ", "), "all who reach the issuer"))
	c.report.Served = append(c.report.Served, Served{Position: o.at(""), Object: o.id.String(), Details: d})
}
