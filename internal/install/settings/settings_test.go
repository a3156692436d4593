package settings

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func settingsWith(variables map[string]string) (Settings, error) {
	all := map[string]string{"OPERATOR_NAMESPACE": "tailscale", "PROXY_IMAGE": "towline:1",
		"CLIENT_ID_FILE": "/id", "CLIENT_SECRET_FILE": "/secret"}
	maps.Copy(all, variables)
	return Read(func(name string) string { return all[name] })
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	s, err := settingsWith(map[string]string{"PROXY_TAGS": " tag:a, tag:b ",
		"OPERATOR_LOGIN_SERVER": "https://control.example.com/", "OPERATOR_DEFAULT_LOAD_BALANCER": "True"})
	if err != nil || !slices.Equal(s.Defaults.Tags, []string{"tag:a", "tag:b"}) ||
		s.LoginServer != "https://control.example.com" || !s.Defaults.DefaultLoadBalancer {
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
		"NAMESERVER_RESOURCES":           "limits: {memory: lots}",
		"TOWLINE_WAIT_SCALE":             "0",
	} {
		if _, err := settingsWith(map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s=%q gives %v", name, value, err)
		}
	}
}
