package translate_test

import (
	"strings"
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/translate"
)

func TestLimit(t *testing.T) {
	hosted, headscale := tailnet.Capabilities{Services: true, Funnel: true, AppConnectors: true}, tailnet.Capabilities{Product: "Headscale"}
	funnel := translate.Result{Form: translate.FormIngress, Spec: &towlinev1.ExposureSpec{HTTP: &towlinev1.HTTP{Funnel: true}}}
	if got := translate.Limit(funnel, headscale); got.Spec.HTTP.Funnel || len(got.Findings) != 1 || got.Findings[0].Level != translate.Warning {
		t.Errorf("Funnel on Headscale gives %+v", got)
	}
	if got := translate.Limit(funnel, hosted); !got.Spec.HTTP.Funnel || len(got.Findings) > 0 {
		t.Errorf("Funnel on Tailscale gives %+v", got)
	}
	apps := translate.Result{Form: translate.FormConnector, Spec: &towlinev1.ExposureSpec{Router: &towlinev1.Router{AppConnector: true}}}
	if got := translate.Limit(apps, headscale); got.Spec != nil || got.Err() == nil {
		t.Errorf("an app connector on Headscale gives %+v", got)
	}
	pinned := translate.Result{Form: translate.FormGroupService, Spec: &towlinev1.ExposureSpec{Shared: &towlinev1.Shared{Address: "100.100.0.7"}}}
	if got := translate.Limit(pinned, hosted); got.Spec.Shared.Address != "" || len(got.Findings) != 1 {
		t.Errorf("a pinned address on Tailscale gives %+v", got)
	}
}

func TestPinnedAddress(t *testing.T) {
	for address, valid := range map[string]bool{"100.100.0.7": true, "100.100.0.7/32": false, "10.0.0.7": false, "fd7a:115c:a1e0::7": false} {
		svc := newService("web", map[string]string{names.AnnotationExpose: "true", names.AnnotationProxyGroup: "in", names.AnnotationAddress: address})
		c := newCluster()
		c.addReady(svc)
		got := translate.Service(svc, c, defaults)
		if valid && (got.Spec == nil || got.Spec.Shared.Address != address) || !valid && (got.Err() == nil || !strings.Contains(got.Err().Message, names.AnnotationAddress)) {
			t.Errorf("%s gives %+v", address, got)
		}
	}
}
