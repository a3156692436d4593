package controllers_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

// singleSignOn is in the world's values. Only one test may make its group.
const singleSignOn = `singleSignOn: {proxyGroup: issuer, hostname: issuer-login, namespaces: ["*"]}`

func (s scene) awaitClient(name string, ready bool, texts ...string) {
	s.T.Helper()
	s.AwaitCondition(&towlinev1.OIDCClient{}, name, towlinev1.ConditionReady, ready, texts...)
}

func (s scene) mayReadIssuerKeys(account string, want bool) {
	s.T.Helper()
	s.Eventually(func(ctx context.Context) error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + lab.Namespace + ":" + account,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: lab.Namespace, Verb: "get", Resource: "secrets", Name: sso.Name},
		}}
		if err := s.Client.Create(ctx, review); err != nil || review.Status.Allowed == want {
			return err
		}
		return fmt.Errorf("%s may read the keys: %t", account, !want)
	})
}

func TestOIDCClientsGetTheirSecrets(t *testing.T) {
	s, name := newScene(t, "sso")
	const redirect = `redirectURIs: ["https://wiki.example.com/callback"]`
	s.Apply(manifests.OIDCClient("wiki", redirect), manifests.Group(name, "ingress", 1), manifests.AppService("web"),
		manifests.Ingress("issuer-login", manifests.ToService("web"), manifests.On(name)))
	s.awaitClient("wiki", false, "IssuerNotReady", `no ProxyGroup "issuer"`)
	s.AwaitEvent(&networkingv1.Ingress{}, "issuer-login", "kept for single sign-on")

	s.Apply(manifests.Group("issuer", "ingress", 2))
	s.awaitClient("wiki", true)
	s.AwaitCondition(&tsv1.ProxyGroup{}, "issuer", towlinev1.ConditionIssuerReady, true)
	first := &corev1.Secret{}
	s.Get(first, "wiki-oidc")
	if got := string(first.Data["issuer"]) + " " + string(first.Data["client-id"]); len(first.Data) != 3 ||
		got != "https://issuer-login."+s.tailnet.Domain()+" wiki."+name {
		t.Errorf("the Secret has %q in %d keys", got, len(first.Data))
	}
	s.mayReadIssuerKeys("issuer", true)
	s.AwaitCondition(&tsv1.ProxyGroup{}, name, tsv1.ConditionProxyGroupReady, true)
	s.mayReadIssuerKeys(name, false)
	s.Remove(&networkingv1.Ingress{}, "issuer-login")

	t.Log("no client takes a Secret that is not its own")
	s.Apply(manifests.Secret(name, "precious", "password: mine"), manifests.OIDCClient("greedy", redirect+", secretName: precious"),
		manifests.OIDCClient("wiki2", redirect+", secretName: wiki-oidc"))
	s.awaitClient("greedy", false, "NameInUse", "Secret precious")
	s.awaitClient("wiki2", false, "NameInUse", "Secret wiki-oidc")
	precious, again := &corev1.Secret{}, &corev1.Secret{}
	s.Get(precious, "precious")
	if s.Get(again, "wiki-oidc"); string(precious.Data["password"]) != "mine" || again.ResourceVersion != first.ResourceVersion {
		t.Error("a Secret has changed")
	}
	must.Succeed(t, s.Client.Delete(t.Context(), precious))
	s.awaitClient("greedy", true)

	t.Log("a deleted Secret comes back the same, and a client that is made again has a new one")
	same := func() bool { return string(again.Data["client-secret"]) == string(first.Data["client-secret"]) }
	must.Succeed(t, s.Client.Delete(t.Context(), first))
	s.AwaitObject(again, "wiki-oidc", func() bool { return again.UID != first.UID && same() })
	s.Remove(&towlinev1.OIDCClient{}, "wiki2")
	s.Remove(&towlinev1.OIDCClient{}, "wiki")
	s.Apply(manifests.OIDCClient("wiki", `redirectURIs: ["https://*.example.com/", "https://wiki.example.com/new"]`))
	s.AwaitObject(again, "wiki-oidc", func() bool {
		if same() { // This is the garbage collector's job, and a failure is tried again.
			_ = s.Client.Delete(t.Context(), again, client.Preconditions{UID: &again.UID})
			return false
		}
		return true
	})
	s.awaitClient("wiki", false, "InvalidOIDCClient", "wildcard")
	e := &towlinev1.Exposure{}
	s.AwaitObject(e, ours("shared.issuer-login"), func() bool {
		c := e.Spec.Issuer().Client("wiki." + name)
		return c != nil && strings.Join(c.RedirectURIs, " ") == "https://wiki.example.com/new"
	})

	t.Log("keys that cannot be read are reported, and left as they are")
	s.Patch(&corev1.Secret{}, ours(sso.Name), `{"stringData": {"keys.json": "{"}}`)
	s.awaitClient("greedy", false, "IssuerKeysUnavailable", "restore it")
	must.Succeed(t, s.Client.Delete(t.Context(), render.IssuerKeys(lab.Namespace)))
	s.awaitClient("greedy", true)

	s.Remove(&tsv1.ProxyGroup{}, "issuer")
	s.awaitClient("greedy", false, "IssuerNotReady")
	s.AwaitGone(&rbacv1.RoleBinding{}, ours(sso.Name))
	s.awaitNoTrace("issuer-login")
}
