package controllers_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/test/internal/manifests"
)

func TestPublicKeysComeAndGoBesideTheirObjects(t *testing.T) {
	s, prefix := newScene(t, "signing")
	first, second, ing := prefix+"-a", prefix+"-b", &networkingv1.Ingress{}
	signing := func(name string) string {
		return manifests.Ingress(name, manifests.ToService("web"), names.AnnotationSignIdentity+`: "true"`)
	}
	awaitEntries := func(count int) (cm *corev1.ConfigMap) {
		t.Helper()
		cm = &corev1.ConfigMap{}
		s.AwaitObject(cm, names.JWKSConfigMap, func() bool { return len(cm.Data) == count })
		return cm
	}
	s.Apply(manifests.AppService("web"), readyEndpoint("web"),
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: towline-jwks}, data: {mine: kept}}", signing(first))
	s.AwaitEvent(ing, first, "SigningKeysNotPublished", "is not the operator's")
	if cm := awaitEntries(1); cm.Data["mine"] != "kept" || len(cm.Labels) > 0 {
		t.Errorf("the user's ConfigMap has become %+v", cm)
	}

	s.Remove(&corev1.ConfigMap{}, names.JWKSConfigMap)
	s.Apply(signing(second))
	data := awaitEntries(2).Data
	a, b := data["ingress."+first+".json"], data["ingress."+second+".json"]
	if a == b || !strings.Contains(a, "ES256") || strings.Contains(a, `"d"`) {
		t.Errorf("the keys are %v", data)
	}

	e := s.Exposure(towlinev1.SourceIngress, first, func(e *towlinev1.Exposure) bool { return e.Status.SigningKeys != nil })
	s.SetAnnotation(ing, first, names.AnnotationSignIdentity, "")
	awaitEntries(1)
	s.AwaitGone(&corev1.Secret{}, ours(e.Status.SigningKeys.Secret))
	s.Remove(ing, second)
	s.AwaitGone(&corev1.ConfigMap{}, names.JWKSConfigMap)
}
