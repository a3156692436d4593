package model

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/towline-k8s/towline/test/must"
)

func TestAPolicyFileBecomesGrants(t *testing.T) {
	file := must.Get(ParsePolicyFile([]byte(`{
		// Comments and trailing commas are allowed.
		"grants": [{"src": ["group:ops"], "dst": ["tag:k8s"], "ip": ["443"]},],
		"acls": [{"action": "accept", "src": ["*"], "dst": ["tag:db:5432,6432"]}],
		"nodeAttrs": [{"target": ["tag:k8s"], "attr": ["funnel"]}],
	}`)))
	want := Policy{Funnel: []string{"tag:k8s"}, Grants: []Grant{
		{Src: []string{"group:ops"}, Dst: []string{"tag:k8s"}, Ports: []string{"443"}},
		{Src: []string{"*"}, Dst: []string{"tag:db"}, Ports: []string{"5432", "6432"}},
	}}
	if diff := cmp.Diff(want, must.Get(file.policy())); diff != "" {
		t.Error(diff)
	}
	if _, err := ParsePolicyFile([]byte(`{"grant": []}`)); err == nil || !strings.Contains(err.Error(), `"grant"`) {
		t.Errorf("a misspelt field gives %v", err)
	}
}
