package source

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/translate"
)

func TestWhichFormsNeedTheSameName(t *testing.T) {
	devices := towlinev1.ExposureSpec{Device: &towlinev1.Device{Hostnames: []string{"db", "web"}}}
	for _, tt := range []struct {
		name  string
		other towlinev1.ExposureSpec
		want  bool
	}{
		{"a shared address of that name", towlinev1.ExposureSpec{Shared: &towlinev1.Shared{Hostname: "web"}}, true},
		{"another name", towlinev1.ExposureSpec{Shared: &towlinev1.Shared{Hostname: "wiki"}}, false},
		{"another tailnet", towlinev1.ExposureSpec{Tailnet: "b", Shared: &towlinev1.Shared{Hostname: "web"}}, false},
		{"egress through a group", towlinev1.ExposureSpec{}, false},
	} {
		if shareName(devices, tt.other) != tt.want || shareName(tt.other, devices) != tt.want {
			t.Errorf("%s: want %t", tt.name, tt.want)
		}
	}
}

func TestADeviceIsKeptOnlyWhenNothingReplacesIt(t *testing.T) {
	for _, tt := range []struct {
		annotation string
		form       translate.Form
		want       bool
	}{
		{"true", translate.FormNone, true},
		{"true", translate.FormGroupService, false},
		{"false", translate.FormNone, false},
		{"", translate.FormNone, false},
	} {
		svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{names.AnnotationKeepDevice: tt.annotation}}}
		if got := *keepsDevice(svc, outcome{Result: translate.Result{Form: tt.form}}); got != tt.want {
			t.Errorf("%+v: got %t", tt, got)
		}
	}
}

func TestAKeptDeviceStaysInItsNamespace(t *testing.T) {
	in := func(namespace, name string) string {
		return keptName(towlinev1.ExposureSpec{Source: towlinev1.Source{Namespace: namespace, Name: name}, Device: &towlinev1.Device{Hostnames: []string{"web"}}})
	}
	if in("shop", "old") != in("shop", "new") || in("shop", "old") == in("rival", "old") {
		t.Errorf("the names are %q, %q and %q", in("shop", "old"), in("shop", "new"), in("rival", "old"))
	}
}

func TestABlockedObjectKeepsWhatServesIt(t *testing.T) {
	leaving := &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Name: "leaving", DeletionTimestamp: new(metav1.Now())}}
	leaving.Status.Problem = &towlinev1.Problem{Reason: "ControlPlaneUnavailable"}
	older, newer := &towlinev1.Exposure{}, &towlinev1.Exposure{}
	o := outcome{blocked: &towlinev1.Problem{Reason: "Replacing", Severity: towlinev1.Waiting}}
	o.keepServing([]*towlinev1.Exposure{leaving, older, newer})
	if o.current != older || !slices.Equal(o.retired, []*towlinev1.Exposure{leaving}) {
		t.Errorf("the oldest is current: %t; retired are %v", o.current == older, o.retired)
	}
	if got := o.problem(); got != leaving.Status.Problem {
		t.Errorf("the object shows %+v, want why the cleanup fails", got)
	}
}
