package operator

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/install/settings"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/must"
)

func TestTheIDIsMadeOnce(t *testing.T) {
	upstream := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "tailscale", Name: "operator"},
		Data:       map[string][]byte{"_current-profile": []byte("profile-1a2b"), "profile-1a2b": []byte(`{"Config":{"NodeID":"nUPSTREAM"}}`)},
	}
	for _, c := range []struct {
		value, secret string
		upstream      bool
		prefix        string
	}{{"nGIVEN", "", true, "nGIVEN"}, {"", "", true, "nUPSTREAM"}, {"", "renamed", true, "nUPSTREAM"}, {"", "", false, "towline-"}} {
		cluster := fake.NewClientBuilder()
		if c.upstream {
			cluster.WithObjects(upstream.DeepCopy())
		}
		api := cluster.Build()
		variables := map[string]string{"OPERATOR_NAMESPACE": "tailscale", "OPERATOR_ID": c.value, "OPERATOR_SECRET": c.secret}
		s, _ := settings.Read(func(name string) string { return variables[name] })
		err := loadID(t.Context(), api, &s)
		first := s.Fleets.OperatorID
		if err != nil || !strings.HasPrefix(first, c.prefix) {
			t.Errorf("%+v gives %q, %v", c, first, err)
		}
		if s.UpstreamSecret != upstream.Name {
			t.Errorf("%+v: the API server proxy would look for its device in Secret %s", c, s.UpstreamSecret)
		}
		s.Fleets.OperatorID = "nLATER"
		if err := loadID(t.Context(), api, &s); err != nil || s.Fleets.OperatorID != first {
			t.Errorf("the ID went from %q to %q: %v", first, s.Fleets.OperatorID, err)
		}
	}
}

func TestLogUploadIsInheritedAtATakeover(t *testing.T) {
	type start struct {
		variable, value string
		// upstream says whether a proxy of Tailscale's waits to be adopted.
		upstream, want bool
	}
	const upload = "OPERATOR_LOG_UPLOAD"
	for name, starts := range map[string][]start{
		"a takeover":         {{upstream: true, want: true}, {want: true}, {upload, "false", false, false}},
		"a new install":      {{}, {}, {upload, "true", false, true}},
		"after a trial":      {{}, {upstream: true, want: true}, {want: true}},
		"the user said no":   {{upload, "false", true, false}, {}},
		"upstream's said no": {{"TS_NO_LOGS_NO_SUPPORT", "true", true, false}, {}},
	} {
		api := fake.NewClientBuilder().Build()
		for i, start := range starts {
			set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "tailscale", Name: "ts-web",
				Labels: render.Parent{Type: names.ParentService}.Labels()}}
			if start.upstream {
				must.Succeed(t, api.Create(t.Context(), set))
			}
			variables := map[string]string{"OPERATOR_NAMESPACE": "tailscale", start.variable: start.value}
			s, _ := settings.Read(func(name string) string { return variables[name] })
			if must.Succeed(t, loadID(t.Context(), api, &s)); s.Fleets.LogUpload != start.want {
				t.Errorf("%s, start %d: logs are uploaded: %v", name, i+1, s.Fleets.LogUpload)
			}
			if start.upstream {
				must.Succeed(t, api.Delete(t.Context(), set))
			}
		}
	}
}

func TestAProxyThatAnEarlierTakeoverLeftStartsNoUpload(t *testing.T) {
	named := func(name string, day int, labels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "tailscale", Name: name, Labels: labels,
			CreationTimestamp: metav1.Date(2026, 1, day, 0, 0, 0, 0, time.UTC)}
	}
	for made, want := range map[int]bool{1: false, 3: true} {
		api := fake.NewClientBuilder().WithObjects(
			&corev1.Secret{ObjectMeta: named(names.IDSecret, 2, nil), Data: map[string][]byte{"id": []byte("us")}},
			&appsv1.StatefulSet{ObjectMeta: named("ours", 2, map[string]string{names.LabelManaged: "true", names.LabelFleet: "ours"})},
			&appsv1.StatefulSet{ObjectMeta: named("ts-web", made, render.Parent{Type: names.ParentService}.Labels())},
		).Build()
		s, _ := settings.Read(func(name string) string { return map[string]string{"OPERATOR_NAMESPACE": "tailscale"}[name] })
		if must.Succeed(t, loadID(t.Context(), api, &s)); s.Fleets.LogUpload != want {
			t.Errorf("with an ID of day 2 and Tailscale's proxy of day %d, logs are uploaded: %v", made, s.Fleets.LogUpload)
		}
	}
}
