package translate_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/translate"
)

func TestAnIngressFollowsAnExternalNameWithinTheFences(t *testing.T) {
	for _, tc := range []struct {
		name, resolved   string
		granted, limited bool
		want             string
	}{
		{name: "web.apps.svc.cluster.local.", want: "[10.96.0.1:8443]"},
		{name: "192.0.2.7", want: "[192.0.2.7:8443]"},
		{name: "sso.example.com", resolved: "192.0.2.9 2001:db8::1 192.0.2.8 10.96.9.9", want: "[192.0.2.8:8443 192.0.2.9:8443]"},
		{name: "sso.example.com", resolved: "2001:db8::1 192.0.2.8", want: "[[2001:db8::1]:8443]"},
		{name: "sso.example.com", want: "has no address"},
		{name: "sso.example.com", resolved: "127.0.0.1 fe80::1", want: "has no address"},
		{name: "sso.example.com", resolved: "10.244.9.9", want: "leads into namespace billing: have a ReferenceGrant"},
		{name: "sso.example.com", resolved: "10.244.8.8", want: "is inside the cluster"},
		{name: "db.billing.svc.cluster.local", resolved: "10.96.9.9", want: "leads into namespace billing: have a ReferenceGrant"},
		{name: "db.billing.svc.cluster.local", resolved: "10.96.9.9", granted: true, want: "[10.96.9.9:8443]"},
		{name: "192.0.2.7", limited: true, want: "has limits in the Helm value tenants"},
	} {
		c, d := withBilling(), defaults
		if c.resolved = strings.Fields(tc.resolved); tc.granted {
			c.grants = []gatewayv1.ReferenceGrant{grant("Service", namespace, "db")}
		}
		if tc.limited {
			d.Tenants = translate.Tenants{namespace: {AllowedTags: d.Tags}}
		}
		alias := newService("alias", nil)
		alias.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: tc.name}
		c.add(alias)
		result := translate.Ingress(&networkingv1.Ingress{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "login"},
			Spec: networkingv1.IngressSpec{IngressClassName: new("tailscale"), DefaultBackend: &networkingv1.IngressBackend{
				Service: &networkingv1.IngressServiceBackend{Name: "alias", Port: networkingv1.ServiceBackendPort{Number: 8443}},
			}},
		}, c, d)
		var got string
		for _, backend := range result.Asked.HTTP.Site.Backends {
			got = fmt.Sprint(backend.Addresses)
		}
		if got == "[]" {
			got = fmt.Sprint(result.Findings)
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}
