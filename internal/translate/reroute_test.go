package translate_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/translate"
)

func TestAnEarlierIdentityKeepsOnlyTheWaysInThatAreStillAsked(t *testing.T) {
	routing := &towlinev1.Routing{Listeners: []towlinev1.Listener{{Port: 443}}}
	for _, c := range []struct {
		open  bool
		asked string
		want  bool
	}{{true, "true", true}, {true, "", false}, {false, "true", false}} {
		site := &towlinev1.HTTP{Funnel: c.open, OnPodIP: c.open}
		gw := &metav1.ObjectMeta{Annotations: map[string]string{names.AnnotationFunnel: c.asked, names.AnnotationClusterTraffic: c.asked}}
		if translate.Reroute(site, gw, routing); site.Funnel != c.want || site.OnPodIP != c.want || len(site.Listeners()) != 1 {
			t.Errorf("%+v: got %+v", c, site)
		}
	}
}
