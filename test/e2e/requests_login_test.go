package e2e_test

import (
	"context"
	"crypto/sha1" //nolint:gosec // An htpasswd file has it.
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
)

// passwordLogin is oauth2-proxy with one user in an htpasswd file. It asks no provider.
const passwordLogin = `
apiVersion: v1
kind: Pod
metadata: {name: login, labels: {app: login}}
spec:
  volumes: [{name: users, configMap: {name: users}}]
  containers:
    - name: app
      image: password-login
      args: [--htpasswd-file=/users/htpasswd, --client-id=none, --client-secret=none, --email-domain=example.com, --provider=github,
        --cookie-secret=tttttttttttttttttttttttttttttttt, "--http-address=:8080", --reverse-proxy, --set-xauthrequest]
      volumeMounts: [{name: users, mountPath: /users}]
      readinessProbe: {periodSeconds: 1, tcpSocket: {port: 8080}}`

// TestOAuth2ProxyAuthenticates_Slow serves an Ingress that was written for ingress-nginx.
func TestOAuth2ProxyAuthenticates_Slow(t *testing.T) {
	const name, nginx = "login-orders", "nginx.ingress.kubernetes.io/"
	program, err := programs.OAuth2Proxy.Path(t.Context())
	check(t, err)
	s, ing := newRoutedScene(t, "login"), &networkingv1.Ingress{}
	s.cluster.Agent.SetImage("password-login", node.Image{Program: program, User: 65532})
	s.apply(backend("web"), ingress(name,
		toService("web")+", rules: [{http: {paths: [{path: /oauth2, pathType: Prefix, backend: {service: {name: login, port: {number: 80}}}}]}}]",
		nginx+"auth-url: 'http://login.login.svc.cluster.local/oauth2/auth'", nginx+"auth-response-headers: X-Auth-Request-User",
		nginx+"auth-signin: 'https://$host/oauth2/sign_in?rd=$escaped_request_uri'", "towline.dev/auth-skip-paths: /oauth2"))
	orders := s.url(name, "/orders?page=2")
	s.awaitStatus(orders, http.StatusForbidden)
	s.awaitEvent(ing, name, "Warning InvalidGuard", `no Service "login"`)

	hash := sha1.Sum([]byte("swordfish")) //nolint:gosec // See the import.
	s.apply(passwordLogin, appService("login"), fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: users}, data: {htpasswd: %q}}",
		"ana:{SHA}"+base64.StdEncoding.EncodeToString(hash[:])))
	jar, err := cookiejar.New(nil)
	check(t, err)
	browser := &http.Client{Transport: s.laptop.Transport(), Jar: jar}
	defer browser.CloseIdleConnections()
	s.eventually(func(context.Context) error {
		if got := s.awaitExchange(browser, orders, nil); !strings.Contains(got.body, `name="rd" value="/orders?page=2"`) {
			return fmt.Errorf("before the login: %+v", got)
		}
		return nil
	})
	for _, password := range []string{"wrong", "swordfish"} {
		got := s.awaitExchange(browser, s.url(name, "/oauth2/sign_in"),
			url.Values{"username": {"ana"}, "password": {password}, "rd": {"/orders"}})
		if strings.Contains(got.body, `"X-Auth-Request-User":["ana"]`) != (password == "swordfish") {
			t.Errorf("with the password %s: %+v", password, got)
		}
	}

	s.remove(&corev1.Pod{}, "login")
	s.awaitStatus(orders, http.StatusServiceUnavailable)
	s.awaitEvent(ing, name, "Warning NoReadyBackend", `"login"`)
}
