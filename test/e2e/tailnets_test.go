package e2e_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
)

// furtherTailnet starts a control server, and gives the scene as seen from it, without a laptop.
func (s *scene) furtherTailnet() *scene {
	s.t.Helper()
	server, err := theLab.NewTailnet(control.Options{Domain: s.ns + ".ts.net"})
	check(s.t, err)
	return &scene{&world{cluster: s.cluster, tailnet: server}, s.t, s.ns}
}

// tailnetResource is a Tailnet for the scene's control server. It and its Secret are named after the scene.
func (s *scene) tailnetResource() string {
	return fmt.Sprintf("{apiVersion: tailscale.com/v1alpha1, kind: Tailnet, metadata: {name: %[1]s}, spec: {loginUrl: %[2]q, credentials: {secretName: %[1]s}}}",
		s.ns, s.cluster.LoginServer(s.tailnet))
}

func (s *scene) storeTailnetSecret(fields string) {
	s.t.Helper()
	check(s.t, s.cluster.Apply(s.t.Context(), fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {%s}}", s.ns, s.cluster.Namespace, fields)))
}

func oauthFields(c control.Credential) string {
	return fmt.Sprintf(`client_id: "%s\n", client_secret: "%s\n"`, c.ClientID, c.Secret)
}

func (s *scene) awaitTailnet(ready bool, texts ...string) {
	s.t.Helper()
	s.awaitCondition(&tsv1.Tailnet{}, s.ns, tsv1.ConditionTailnetReady, ready, texts...)
}

func TestTailnetsSideBySide(t *testing.T) {
	home := newScene(t, "partner")
	far := home.furtherTailnet()
	credential := far.tailnet.AddCredential(control.Credential{})
	manifest, err := os.ReadFile("../../examples/tailnet/tailnet.yaml")
	check(t, err)
	check(t, home.cluster.Apply(t.Context(), strings.NewReplacer("CLIENT_ID", credential.ClientID, "CLIENT_SECRET", credential.Secret,
		`loginUrl: ""`, "loginUrl: "+home.cluster.LoginServer(far.tailnet)).Replace(string(manifest))))
	exposed := func(group string) []string {
		return []string{`tailscale.com/expose: "true"`, "tailscale.com/hostname: partner-web", on(group)}
	}
	home.apply(group("partner-home", "ingress", 1), backend("near", exposed("partner-home")...), backend("far", exposed("partner-ingress")...))
	far.laptop, err = theLab.NewClient(t.Context(), lab.ClientOptions{Tailnet: far.tailnet})
	check(t, err)
	t.Cleanup(func() { _ = far.laptop.Close() })
	home.awaitApp("http://"+home.fqdn("partner-web"), "near")
	far.awaitApp("http://"+far.fqdn("partner-web"), "far")

	// publish exposes the near app under a new name on the home tailnet.
	publish := func(name string) {
		home.apply(strings.Replace(appService("near", `tailscale.com/expose: "true"`, on("partner-home")), "name: near", "name: "+name, 1))
		home.awaitApp("http://"+home.fqdn("partner-"+name), "near")
	}

	t.Log("a tailnet that hangs, with more work for it than the operator has workers")
	const workers = 16
	hang := far.tailnet.Inject(control.Fault{ClientID: credential.ClientID, Delay: time.Hour})
	var stuck []string
	for i := range workers + 4 {
		stuck = append(stuck, appService(fmt.Sprint("stuck-", i), `tailscale.com/expose: "true"`, on("partner-ingress")))
	}
	home.apply(stuck...)
	home.awaitCondition(&corev1.Service{}, "stuck-19", tsv1.ConditionIngressSvcConfigured, false, "control plane")
	publish("beside-hang")
	if held := hang.Hits(); held == 0 || held >= workers {
		t.Errorf("%d calls went to the hanging server", held)
	}
	hang.Remove()

	t.Log("a tailnet that refuses")
	refuse := far.tailnet.Inject(control.Fault{ClientID: credential.ClientID, Status: http.StatusServiceUnavailable, Message: "down for repairs"})
	far.awaitTailnet(false, tsv1.ReasonInvalidOAuth, "down for repairs")
	publish("beside-refusal")
	far.awaitApp("http://"+far.fqdn("partner-web"), "far")
	home.awaitCondition(&corev1.Service{}, "far", tsv1.ConditionIngressSvcConfigured, true)
	refuse.Remove()
	far.awaitTailnet(true)
	far.sharedAddress("partner-stuck-19", func(control.Service) bool { return true })

	t.Log("everything is deleted at once, credentials first")
	home.kubectl("delete", "-n", home.cluster.Namespace, "--wait=false", "secret/partner-oauth", "tailnet/partner")
	far.awaitTailnet(true, "the Tailnet is deleted once", `Secret "partner-oauth" is deleted once`, "ProxyGroup partner-ingress", "Service partner/far")
	home.awaitEvent(&tsv1.Tailnet{}, "partner", "TailnetInUse")
	home.get(&corev1.Secret{}, home.ours("partner-oauth"))
	home.kubectl("delete", "--wait=false", "services", "--all")
	home.kubectl("delete", "--wait=false", "proxygroup/partner-ingress")
	home.awaitGone(&tsv1.Tailnet{}, "partner")
	home.awaitGone(&corev1.Secret{}, home.ours("partner-oauth"))
	if devices, services := far.tailnet.Devices(), far.tailnet.Services(); len(devices) != 1 || len(services) != 0 {
		t.Errorf("the tailnet keeps more than its laptop: %+v and %+v", devices, services)
	}
}

func TestTailnetConditions(t *testing.T) {
	home := newScene(t, "checked")
	s := home.furtherTailnet()
	groupSays := func(texts ...string) {
		s.awaitCondition(&tsv1.ProxyGroup{}, "checked", tsv1.ConditionProxyGroupReady, false, append(texts, tsv1.ReasonProxyGroupTailnetUnavailable)...)
	}
	s.apply(group("checked", "ingress", 1, "tailnet: checked"))
	groupSays(`Tailnet "checked" does not exist`)
	s.apply(s.tailnetResource())
	s.awaitTailnet(false, tsv1.ReasonInvalidSecret, "does not exist in namespace")
	groupSays("does not exist in namespace")
	s.storeTailnetSecret("client_secret: x")
	s.awaitTailnet(false, tsv1.ReasonInvalidSecret, "no client_id")
	s.storeTailnetSecret(`client_id: x, client_secret: " "`)
	s.awaitTailnet(false, tsv1.ReasonInvalidSecret, "add client_secret")
	s.storeTailnetSecret("client_id: x, client_secret: wrong")
	s.awaitTailnet(false, tsv1.ReasonInvalidOAuth, "check the OAuth client")
	groupSays("check the OAuth client")
	narrow := s.tailnet.AddCredential(control.Credential{Scopes: []string{control.ScopeAuthKeys, control.ScopeDevices}})
	s.storeTailnetSecret(oauthFields(narrow))
	s.awaitTailnet(false, tsv1.ReasonInvalidOAuth, `scope "services"`)
	if _, strayed := home.tailnet.DeviceNamed("checked-0"); strayed || len(s.pods("checked")) > 0 {
		t.Error("the group runs without its tailnet")
	}

	t.Log("a fix in the control plane is noticed")
	narrow.Scopes = nil
	s.tailnet.AddCredential(narrow)
	s.tailnet.RevokeTokens(narrow.ClientID)
	s.awaitTailnet(true, tsv1.ReasonTailnetValid)
	s.awaitCondition(&tsv1.ProxyGroup{}, "checked", tsv1.ConditionProxyGroupReady, true)

	t.Log("workload identity beats the client secret, and one token serves many exchanges")
	offered := make(chan string, 1000)
	identity := s.tailnet.AddCredential(control.Credential{CheckJWT: func(jwt string) error {
		offered <- jwt
		return checkIdentityToken(jwt, "the-tailnet", "system:serviceaccount:"+s.cluster.Namespace+":operator")
	}})
	s.storeTailnetSecret("audience: the-tailnet, client_id: " + identity.ClientID)
	s.eventually(func(context.Context) error {
		if len(offered) < 2 {
			s.tailnet.RevokeTokens(identity.ClientID)
			return fmt.Errorf("%d exchanges", len(offered))
		}
		return nil
	})
	if first, second := <-offered, <-offered; first != second {
		t.Error("each exchange requests a new token")
	}
	s.awaitPrinted("doctor proxygroup/checked", 0, "ok +credentials +Tailnet checked: Tailscale accepts")
	s.tailnet.RevokeCredential(narrow.ClientID)
	s.remove(&tsv1.ProxyGroup{}, "checked")
	if devices := s.tailnet.Devices(); len(devices) > 0 {
		t.Errorf("left behind: %+v", devices)
	}

	t.Log("nothing holds a Secret or a Tailnet that is not in use")
	s.remove(&corev1.Secret{}, s.ours("checked"))
	s.awaitTailnet(false, tsv1.ReasonInvalidSecret)
	s.remove(&tsv1.Tailnet{}, "checked")
}

func checkIdentityToken(jwt, audience, subject string) error {
	var claims struct {
		Aud []string
		Sub string
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(jwt, ".")[1])
	if err == nil {
		err = json.Unmarshal(payload, &claims)
	}
	if err == nil && (!slices.Equal(claims.Aud, []string{audience}) || claims.Sub != subject) {
		err = fmt.Errorf("unexpected claims %+v", claims)
	}
	return err
}

func TestTailnetIsHeldByAKeptDevice(t *testing.T) {
	s := newScene(t, "holding").furtherTailnet()
	connector := func(keep bool) string {
		return fmt.Sprintf(`{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: holding, annotations: {towline.dev/keep-device: "%t"}},
  spec: {tailnet: holding, hostname: holding, exitNode: true}}`, keep)
	}
	joined := func() {
		s.eventually(func(ctx context.Context) error {
			var c tsv1.Connector
			if err := s.cluster.Client.Get(ctx, s.key(&c, "holding"), &c); err != nil || len(c.Status.TailnetIPs) == 0 {
				return fmt.Errorf("the Connector has status %+v (%w)", c.Status, err)
			}
			return nil
		})
	}
	s.storeTailnetSecret(oauthFields(s.tailnet.AddCredential(control.Credential{})))
	s.apply(s.tailnetResource(), connector(true))
	joined()
	s.kubectl("delete", "--wait=false", "tailnet/holding")
	s.awaitTailnet(true, "Connector holding")
	s.remove(&tsv1.Connector{}, "holding")
	s.awaitTailnet(true, `the kept device "holding"`)

	s.apply(connector(false))
	joined()
	s.remove(&tsv1.Connector{}, "holding")
	s.awaitGone(&tsv1.Tailnet{}, "holding")
	s.remove(&corev1.Secret{}, s.ours("holding"))
	if devices := s.tailnet.Devices(); len(devices) > 0 {
		t.Errorf("left behind: %+v", devices)
	}
}
