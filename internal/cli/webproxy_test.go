package cli

import (
	"net/url"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/towline-k8s/towline/test/must"
)

func TestOnlyWhatIsOutsideTheClusterTakesTheWebProxy(t *testing.T) {
	for _, c := range []struct {
		apiServer, exempt, host string
		proxied                 bool
	}{
		{"10.96.0.1", "", "10.96.0.1:443", false},
		{"fd00:10::1", "", "[fd00:10::1]:443", false},
		{"10.96.0.1", "", "headscale.infra.svc", false},
		{"10.96.0.1", "", "headscale.infra.svc.cluster.local:8080", false},
		{"10.96.0.1", "", "control.example.com", true},
		{"10.96.0.1", ".example.com", "control.example.com", false},
		{"10.96.0.1", "*", "control.example.com", false},
		{"api.example.com", "", "api.example.com", true},
		{"near.example.com", "", "near.example.com", false},
	} {
		for name, value := range map[string]string{
			"HTTPS_PROXY": "http://office.example.com:3128", "KUBERNETES_SERVICE_HOST": c.apiServer, "NO_PROXY": "", "no_proxy": c.exempt,
			"KUBERNETES_SERVICE_PORT": "443",
		} {
			t.Setenv(name, value)
		}
		must.Succeed(t, bypassWebProxy(func(address string) bool { return address == "near.example.com:443" }))
		if via := must.Get(httpproxy.FromEnvironment().ProxyFunc()(&url.URL{Scheme: "https", Host: c.host})); (via != nil) != c.proxied {
			t.Errorf("%+v: goes through %v", c, via)
		}
	}
}
