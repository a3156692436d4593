package operator

import (
	"strings"
	"testing"
)

func TestClusterDomain(t *testing.T) {
	for search, want := range map[string]string{
		"ts.svc.k8s.corp svc.k8s.corp k8s.corp": "k8s.corp",
		"corp.example ts.svc.k8s.corp.":         "k8s.corp",
		"svc.corp.example":                      "cluster.local",
		"":                                      "cluster.local",
	} {
		if got := clusterDomain(strings.Fields(search), "ts"); got != want {
			t.Errorf("%q: got %q, want %q", search, got, want)
		}
	}
}
