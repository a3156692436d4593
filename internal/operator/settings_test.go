package operator

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func settingsWith(variables map[string]string) (Settings, error) {
	all := map[string]string{"OPERATOR_NAMESPACE": "tailscale", "PROXY_IMAGE": "towline:1", "CLIENT_ID_FILE": "/id", "CLIENT_SECRET_FILE": "/secret"}
	maps.Copy(all, variables)
	return ReadSettings(func(name string) string { return all[name] })
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	s, err := settingsWith(map[string]string{"PROXY_TAGS": " tag:a, tag:b ", "OPERATOR_LOGIN_SERVER": "https://control.example.com/", "OPERATOR_DEFAULT_LOAD_BALANCER": "True"})
	if err != nil || !slices.Equal(s.Defaults.Tags, []string{"tag:a", "tag:b"}) || s.LoginServer != "https://control.example.com" || !s.Defaults.DefaultLoadBalancer {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, value := range map[string]string{
		"PROXY_TAGS":                     "k8s",
		"PROXY_IMAGE":                    "tailscale/tailscale:latest",
		"OPERATOR_LOGGING":               "loud",
		"OPERATOR_LOGIN_SERVER":          "control.example.com",
		"OPERATOR_DEFAULT_LOAD_BALANCER": "yes please",
		"OPERATOR_OWNER_TAG":             "tag:k8s",
		"CLIENT_ID_FILE":                 "",
		"TOWLINE_WAIT_SCALE":             "0",
	} {
		if _, err := settingsWith(map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s=%q gives %v", name, value, err)
		}
	}
}

func TestTheIDIsMadeOnce(t *testing.T) {
	upstream := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "tailscale", Name: "operator"},
		Data:       map[string][]byte{"_current-profile": []byte("profile-1a2b"), "profile-1a2b": []byte(`{"Config":{"NodeID":"nUPSTREAM"}}`)},
	}
	for _, c := range []struct {
		value    string
		upstream bool
		prefix   string
	}{{"nGIVEN", true, "nGIVEN"}, {"", true, "nUPSTREAM"}, {"", false, "towline-"}} {
		cluster := fake.NewClientBuilder()
		if c.upstream {
			cluster.WithObjects(upstream.DeepCopy())
		}
		api := cluster.Build()
		s, _ := settingsWith(map[string]string{"OPERATOR_ID": c.value})
		first, err := loadID(t.Context(), api, s)
		if err != nil || !strings.HasPrefix(first, c.prefix) {
			t.Errorf("%+v gives %q, %v", c, first, err)
		}
		s.Fleets.OperatorID = "nLATER"
		if again, err := loadID(t.Context(), api, s); err != nil || again != first {
			t.Errorf("the ID went from %q to %q: %v", first, again, err)
		}
	}
}
