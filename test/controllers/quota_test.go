package controllers_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

func TestObjectsWarnOfTheQuotaOfServices(t *testing.T) {
	home, name := newScene(t, "quota")
	s := home.connectedTailnet()
	for i := range 9 {
		must.Get(s.tailnet.PutService(control.ServiceSpec{Name: fmt.Sprint("svc:other-", i), Ports: []string{"tcp:22"}}))
	}
	expose := func(app string) {
		s.Apply(readyEndpoint(name+app), manifests.AppService(name+app, exposed, manifests.On(name)))
	}
	s.Apply(manifests.Group(name, "ingress", 1, "tailnet: "+name))
	expose("-last")
	s.AwaitCondition(&corev1.Service{}, name+"-last", tsv1.ConditionIngressSvcConfigured, true)
	s.AwaitEvent(&corev1.Service{}, name+"-last", "Warning ServiceQuotaNear", "10 of its 10")

	expose("-more")
	s.AwaitEvent(&corev1.Service{}, name+"-more", "Warning ServiceQuotaReached", "limit of 10", "one name")
	must.Succeed(t, s.tailnet.DeleteService("svc:other-0"))
	s.AwaitCondition(&corev1.Service{}, name+"-more", tsv1.ConditionIngressSvcConfigured, true)

	s.SetAnnotation(&tsv1.Tailnet{}, name, "towline.dev/service-quota", "100")
	s.Exposure(towlinev1.SourceService, name+"-last", func(e *towlinev1.Exposure) bool { return e.Ready() && e.Status.Problem == nil })
}
