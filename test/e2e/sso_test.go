package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/tailcfg"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/internal/stage"
)

const (
	staffGrant = `{"groups": ["staff"], "claims": {"team": "docs", "sub": "forged"}}`
	otherUser  = "bob@example.com"
)

// signOn is a scene in which single sign-on is on. The laptop's user is granted staffGrant.
type signOn struct {
	*scene
	// domain has the shared addresses' names, and group serves the apps.
	domain, group string
	// other belongs to otherUser.
	other *lab.Client
}

// singleSignOnValues also withholds the right to read Secrets, which the clients' do without.
func singleSignOnValues(namespace string) string {
	return fmt.Sprintf("{readTLSSecrets: false, singleSignOn: {proxyGroup: issuer, namespaces: [%s]}}", namespace)
}

func TestSingleSignOn_Slow(t *testing.T) {
	t.Parallel()
	needSignOnPrograms(t)
	const namespace = "wiki"
	s := newWorld(t, worldOptions{Values: []string{singleSignOnValues(namespace)}, Prepare: func(w *world) error {
		w.scene(t, namespace)
		return w.tailnet.AddGrants(control.Grant{Src: []string{control.DefaultUser}, Dst: []string{"svc:login"},
			Caps: tailcfg.PeerCapMap{sso.Capability: {staffGrant}}})
	}}).scene(t, namespace)
	s.apply(group("edge", "ingress", 1))
	other, err := theLab.NewClient(t.Context(), lab.ClientOptions{Tailnet: s.tailnet, User: otherUser})
	check(t, err)
	signOn{s, s.tailnet.Domain(), "edge", other}.run()

	t.Log("a backup has the keys, and an uninstall leaves neither them nor the apps' Secrets")
	_, err = prints(s.typed(t.Context(), "backup"), 0, `"name": *"towline.sso"`)
	check(t, err)
	_, err = prints(s.typed(t.Context(), "uninstall", "--yes"), 0, "OIDCClient")
	check(t, err)
	s.awaitGone(&corev1.Secret{}, "apache-oidc")
	s.awaitGone(&corev1.Secret{}, s.ours(sso.Name))
}

func TestSingleSignOnOnHeadscale_Slow(t *testing.T) {
	t.Parallel()
	needSignOnPrograms(t)
	h := newHeadscaleScene(t,
		headscale.Capability{Name: sso.Capability, Value: staffGrant, From: control.DefaultUser, To: headscaleRange.String()})
	check(t, h.cluster.Install(t.Context(), append(h.values, singleSignOnValues(h.ns))...))
	key, err := h.server.NewUser(t.Context(), otherUser)
	check(t, err)
	other, err := theLab.NewClient(t.Context(), lab.ClientOptions{LoginServer: h.server.URL, AuthKey: key, Trust: h.server.CA})
	check(t, err)
	signOn{h.scene, headscaleZone, headscaleGroup, other}.run()
}

func (s signOn) at(hostname, path string) string {
	return "https://" + hostname + "." + s.domain + path
}

func (s signOn) run() {
	s.t.Cleanup(func() { _ = s.other.Close() })
	s.apply(group("issuer", "ingress", 2), group("out", "egress", 1), dnsConfig("dns"),
		manifests.OIDCClient("apache", fmt.Sprintf("redirectURIs: [%q], allow: {groups: [staff]}", s.at("apache", "/callback"))),
		manifests.OIDCClient("gate", fmt.Sprintf("redirectURIs: [%q], allow: {users: [%s]}",
			s.at("gate", "/oauth2/callback"), control.DefaultUser)),
		ingress("apache", toService("apache"), on(s.group)), ingress("gate", toService("gate"), on(s.group)),
		appService("apache"), appService("gate"))
	for _, name := range []string{"apache", "gate"} {
		s.awaitCondition(&towlinev1.OIDCClient{}, name, towlinev1.ConditionReady, true)
	}
	secret := &corev1.Secret{}
	s.get(secret, "apache-oidc")
	if _, private := secret.Data["ca.crt"]; private != (s.tailnet == nil) || string(secret.Data["issuer"]) != s.at("login", "") {
		s.t.Fatalf("the Secret has the issuer %s, and a CA: %t", secret.Data["issuer"], private)
	}
	s.leadPodsToIssuer()
	s.startApps(secret)

	s.t.Log("each app logs the user in, and not the other")
	browser := s.browser("login", "apache", "gate")
	for page, want := range map[string][]string{
		s.at("apache", "/index.html"):                     {"user=" + control.DefaultUser, "groups=staff", "team=docs"},
		s.at("gate", "/oauth2/start?rd=/oauth2/userinfo"): {`"email":"` + control.DefaultUser, `"groups":["staff"]`},
	} {
		if shown := browser.open(s.laptop, page); !stage.ContainsAll(shown, want) || strings.Contains(shown, "forged") {
			s.t.Errorf("%s shows %s, want %q", page, shown, want)
		}
		if shown := browser.open(s.other, page); !strings.Contains(shown, otherUser+", with the groups [], may not log in") {
			s.t.Errorf("%s shows the other user %s", page, shown)
		}
	}
	if out, _ := s.curlFromPod(s.t.Context(), s.loginURL(secret)); !strings.Contains(out, "is tagged") {
		s.t.Errorf("a Pod that logs in gets %q", out)
	}
	_, err := prints(s.typed(s.t.Context(), "status", "-n", s.ns), 0, `(?i)oidcclient\W+apache\s.*Serving`)
	check(s.t, err)
	_, err = prints(s.typed(s.t.Context(), "doctor", "-n", s.ns, "oidcclient/apache"), 0, "OIDCClient "+s.ns+"/apache")
	check(s.t, err)

	s.t.Log("a code outlasts either replica, and works once")
	for _, pod := range []string{"issuer-0", "issuer-1"} {
		s.redeemWithout(pod, secret)
	}
}

func (s signOn) issuer(accept func(*towlinev1.Exposure) bool) *towlinev1.Exposure {
	s.t.Helper()
	e := &towlinev1.Exposure{}
	s.awaitObject(e, s.ours("shared.login"), func() bool { return accept(e) })
	return e
}

// leadPodsToIssuer follows docs/guides/single-sign-on.md.
func (s signOn) leadPodsToIssuer() {
	status := s.issuer(onEveryReplica).Status
	target := status.FQDN
	if status.Routed {
		target = status.Addresses[0]
	}
	s.apply(egressTo("login", target, []string{"443"}, on("out")))
	config := &tsv1.DNSConfig{}
	s.awaitCondition(config, "dns", tsv1.ConditionNameserverReady, true)
	s.cluster.Agent.SetStubZone(s.domain, netip.AddrPortFrom(netip.MustParseAddr(config.Status.Nameserver.IP), 53))
	s.clientPod("client")
	s.eventually(func(ctx context.Context) error {
		_, err := s.curlFromPod(ctx, s.at("login", "/keys"))
		return err
	})
}

// curlFromPod leaves it to the apps to verify the certificate.
func (s signOn) curlFromPod(ctx context.Context, url string) (string, error) {
	return s.cluster.Agent.Exec(ctx, s.ns, "client", "", "curl", "--silent", "--show-error", "--insecure", "--max-time", "10", url)
}

func (s signOn) loginURL(secret *corev1.Secret) string {
	return s.at("login", "/authorize?") + url.Values{"client_id": {string(secret.Data["client-id"])},
		"redirect_uri": {s.at("apache", "/callback")}, "response_type": {"code"}, "scope": {"openid"}}.Encode()
}

// redeemWithout takes a code, ends a replica, and redeems the code twice.
func (s signOn) redeemWithout(pod string, secret *corev1.Secret) {
	s.issuer(onEveryReplica)
	form := url.Values{"grant_type": {"authorization_code"}, "redirect_uri": {s.at("apache", "/callback")},
		"client_id": {string(secret.Data["client-id"])}, "client_secret": {string(secret.Data["client-secret"])}}
	s.eventually(func(ctx context.Context) error {
		answer, _, err := s.send(ctx, http.MethodGet, s.loginURL(secret), nil)
		if err != nil {
			return err
		}
		back, err := answer.Location()
		if err == nil {
			form.Set("code", back.Query().Get("code"))
		}
		return err
	})
	release, err := s.cluster.Agent.KillAndHold(s.cluster.Namespace, pod, "")
	check(s.t, err)
	defer release()
	s.issuer(func(e *towlinev1.Exposure) bool { return e.Status.Serving == 1 })
	s.eventually(func(ctx context.Context) error {
		_, err := s.laptop.Get(ctx, s.at("login", "/keys"))
		return err
	})
	for _, want := range []string{"", "the code has been used"} {
		var reply struct {
			IDToken string `json:"id_token"`
			Error   string `json:"error_description"`
		}
		s.eventually(func(ctx context.Context) error {
			answer, body, err := s.send(ctx, http.MethodPost, s.at("login", "/token"), form)
			if err != nil {
				return err
			}
			if answer.StatusCode == http.StatusServiceUnavailable {
				return fmt.Errorf("the issuer answers %s", body)
			}
			return json.Unmarshal(body, &reply)
		})
		if reply.Error != want || (reply.IDToken != "") != (want == "") {
			s.t.Errorf("without %s, the error is %q, want %q", pod, reply.Error, want)
		}
	}
}

func (s signOn) send(ctx context.Context, method, url string, form url.Values) (*http.Response, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	answer, err := s.laptop.HTTP.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	return answer, body, err
}
