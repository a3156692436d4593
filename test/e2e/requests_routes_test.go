package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/test/verifier"
)

// TestRequestGuardsOnRoutes_Slow has an app that believes only tokens for its own site, and a Pod that calls it directly.
func TestRequestGuardsOnRoutes_Slow(t *testing.T) {
	t.Parallel()
	s := newWorld(t, worldOptions{Prepare: func(w *world) error {
		return gatewayapi.Install(t.Context(), w.cluster, gatewayapi.Standard, "gatewayclasses", "gateways", "httproutes")
	}}).scene(t, "route-guards")
	const https = "{name: https, protocol: HTTPS, port: 443}"
	listener := s.listenAsApp("vault")
	s.apply(backend("web"), gatewayOf("vault", https), gatewayOf("other", https),
		routeOf("HTTPRoute", "vault", "vault", toPort("vault", 80),
			signsIdentity, "towline.dev/user-header: X-User", "towline.dev/max-body-size: 1Ki"),
		routeOf("HTTPRoute", "other", "other", toPort("web", 80), signsIdentity),
		routeOf("HTTPRoute", "scarce", "other", "rules: [{matches: [{path: {value: /scarce}}], backendRefs: [{name: web, port: 80}]}]",
			"towline.dev/rate-limit: 3/h"))
	site, keys := s.url("vault", ""), &corev1.ConfigMap{}
	s.awaitObject(keys, names.JWKSConfigMap, func() bool { return keys.Data["httproute.vault.json"] != "" })
	app := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		claims, err := verifier.Verify(keys.Data["httproute.vault.json"], r.Header.Get(names.HeaderAssertion), site)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		_ = r.ParseForm() // Only the body's size matters.
		_, _ = fmt.Fprint(w, claims["sub"], " ", r.Header.Get("X-User"))
	})}
	go func() { _ = app.Serve(listener) }()
	defer func() { _ = app.Close() }()

	s.awaitProgrammed("vault")
	user := &http.Client{Transport: s.laptop.Transport()}
	defer user.CloseIdleConnections()
	s.eventually(func(context.Context) error {
		if got := s.awaitExchange(user, site, nil); got.body != control.DefaultUser+" "+control.DefaultUser {
			return fmt.Errorf("the user gets %+v", got)
		}
		return nil
	})
	if got := s.awaitExchange(user, site, url.Values{"a": {strings.Repeat("x", 1024)}}); got.status != http.StatusRequestEntityTooLarge {
		t.Errorf("a large body gets %+v", got)
	}

	s.awaitProgrammed("other")
	s.clientPod("intruder")
	for what, token := range map[string]string{"no token": "", "another site's token": s.tokenFrom(s.url("other", ""))} {
		status := s.kubectl("exec", "intruder", "--", "curl", "--silent", "--output", "/dev/null", "--write-out", "%{http_code}",
			"--retry", "30", "--retry-connrefused", "--header", names.HeaderAssertion+": "+token,
			"--header", "Tailscale-User-Login: "+control.DefaultUser, "http://vault")
		if status != "401" {
			t.Errorf("a Pod with %s gets %s", what, status)
		}
	}

	s.awaitStatus(s.url("other", "/scarce"), http.StatusTooManyRequests)
	s.awaitApp(s.url("other", "/"), "web")
}
