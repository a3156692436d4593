package e2e_test

import (
	"net/http"
	"testing"
	"time"

	networkingv1 "k8s.io/api/networking/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/lab/authority"
)

func TestOneCertificateServesEveryForm_Slow(t *testing.T) {
	t.Parallel()
	const name = "lasting"
	s, ing := newWorld(t, worldOptions{Values: []string{poolValues(1)}}).scene(t, "certificates"), &networkingv1.Ingress{}
	s.apply(poolClass(wire.DatapathUserspace), backend("web"), group("edge", "ingress", 1))

	t.Log("a retry ends the authority's wait")
	theLab.Authority.Refuse(authority.Refusal{Name: s.fqdn(name), Status: http.StatusTooManyRequests, RetryAfter: time.Hour, Times: 1})
	s.apply(ingress(name, toService("web")))
	s.awaitEvent(ing, name, "Warning CertificateRateLimited")
	s.setAnnotation(ing, name, names.AnnotationRetryCertificate, "1")
	s.awaitApp(s.url(name, "/"), "web")

	for _, form := range []struct {
		annotations []string
		pooled      bool
	}{{nil, true}, {[]string{`tailscale.com/proxy-class: ""`}, false}, {[]string{on("edge")}, false}} {
		s.remove(ing, name)
		s.apply(ingress(name, toService("web"), form.annotations...))
		e := s.exposure(towlinev1.SourceIngress, name, onEveryReplica)
		s.awaitApp(s.url(name, "/"), "web")
		if orders := theLab.Authority.Orders(s.fqdn(name)); len(orders) != 2 || (wire.AssignmentOf(e).Pod != ownPod) != form.pooled {
			t.Fatalf("as %+v, it runs in %+v after the orders %+v", form, wire.AssignmentOf(e), orders)
		}
	}
}
