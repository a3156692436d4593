package upstream

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
)

func TestLogsAreUploadedOnlyIfUpstreamsWere(t *testing.T) {
	proxy := func(env ...corev1.EnvVar) metav1.Object {
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "ts-web", Labels: render.Parent{Type: names.ParentService}.Labels()}}
		set.Spec.Template.Spec.Containers = []corev1.Container{{Env: env}}
		return set
	}
	quiet, adopted := proxy(corev1.EnvVar{Name: "TS_NO_LOGS_NO_SUPPORT", Value: "1"}), proxy()
	adopted.GetLabels()[names.LabelFleet] = "ts-web"
	for name, c := range map[string]struct {
		children []metav1.Object
		want     bool
	}{
		"no proxies":                 {[]metav1.Object{&appsv1.StatefulSet{}, &corev1.Secret{}}, false},
		"only Towline's":             {[]metav1.Object{adopted}, false},
		"upstream's default":         {[]metav1.Object{proxy()}, true},
		"all opted out":              {[]metav1.Object{quiet}, false},
		"one opted out by its class": {[]metav1.Object{quiet, proxy()}, true},
		"one opted out by a flag": {
			[]metav1.Object{proxy(), proxy(corev1.EnvVar{Name: "TS_TAILSCALED_EXTRA_ARGS", Value: "--verbose=1 --no-logs-no-support"})}, false},
		"one has its own log server": {
			[]metav1.Object{proxy(), proxy(corev1.EnvVar{Name: "TS_LOG_TARGET", Value: "https://logs.example"})}, false},
	} {
		if got := UploadsLogs(c.children); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
