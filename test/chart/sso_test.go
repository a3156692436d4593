package chart

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
)

func TestSingleSignOnWritesSecretsOnlyWhereAskedAndReadsNone(t *testing.T) {
	const role = "tailscale-operator-oidc-secrets"
	without := rights(t, render(t, "{installCRDs: false, readTLSSecrets: false}"), "tailscale-operator")
	listed := render(t, "{installCRDs: false, readTLSSecrets: false, singleSignOn: {proxyGroup: sso, namespaces: [shop]}}")
	if got := rights(t, listed, role); !slices.Equal(got, []string{"secrets create", "secrets update"}) {
		t.Errorf("the role has %q", got)
	}
	if binding := get[rbacv1.RoleBinding](t, listed, "RoleBinding/"+role); binding.Namespace != "shop" {
		t.Errorf("the role is bound in %q", binding.Namespace)
	}
	if _, everywhere := listed["ClusterRoleBinding/"+role]; everywhere || !slices.Equal(rights(t, listed, "tailscale-operator"), without) {
		t.Error("the operator gains a right in every namespace")
	}
	all := render(t, `{installCRDs: false, singleSignOn: {proxyGroup: sso, namespaces: ["*"]}}`)
	get[rbacv1.ClusterRoleBinding](t, all, "ClusterRoleBinding/"+role)
	for _, values := range []string{
		`{installCRDs: false, singleSignOn: {namespaces: ["*"]}}`,
		`{installCRDs: false, watchNamespaces: [tailscale], singleSignOn: {proxyGroup: sso, namespaces: ["*"]}}`,
	} {
		if _, everywhere := render(t, values)["ClusterRoleBinding/"+role]; everywhere {
			t.Errorf("%s binds the role in every namespace", values)
		}
	}
}
