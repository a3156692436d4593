package controllers_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

// furtherTailnet starts a control server, and gives the scene as seen from it.
func (s scene) furtherTailnet() scene {
	s.T.Helper()
	server, err := control.Start(control.Options{Domain: s.Namespace + ".ts.net"})
	must.Succeed(s.T, err)
	s.T.Cleanup(func() { must.Succeed(s.T, server.Close()) })
	theWorld.proxies.know(server)
	s.tailnet = server
	return s
}

// tailnetResource is a Tailnet for the scene's control server. It and its Secret are named after the scene.
func (s scene) tailnetResource() string { return manifests.Tailnet(s.Namespace, s.tailnet.URL()) }

func (s scene) storeTailnetSecret(fields string) {
	s.T.Helper()
	s.Apply(manifests.Secret(lab.Namespace, s.Namespace, fields))
}

// connectedTailnet is furtherTailnet with its Tailnet, whose credential has the scopes or else the usual ones.
func (s scene) connectedTailnet(scopes ...string) scene {
	s.T.Helper()
	s = s.furtherTailnet()
	s.storeTailnetSecret(manifests.OAuthFields(s.tailnet.AddCredential(control.Credential{Scopes: scopes})))
	s.Apply(s.tailnetResource())
	return s
}

func (s scene) awaitTailnet(ready bool, texts ...string) {
	s.T.Helper()
	s.AwaitCondition(&tsv1.Tailnet{}, s.Namespace, tsv1.ConditionTailnetReady, ready, texts...)
}

func TestTailnetConditions(t *testing.T) {
	home, name := newScene(t, "checked")
	s := home.furtherTailnet()
	groupSays := func(texts ...string) {
		s.AwaitCondition(&tsv1.ProxyGroup{}, name, tsv1.ConditionProxyGroupReady, false,
			append(texts, tsv1.ReasonProxyGroupTailnetUnavailable)...)
	}
	s.Apply(manifests.Group(name, "ingress", 1, "tailnet: "+name))
	groupSays(fmt.Sprintf("Tailnet %q does not exist", name))
	s.Apply(s.tailnetResource())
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
	s.storeTailnetSecret(manifests.OAuthFields(narrow))
	s.awaitTailnet(false, tsv1.ReasonInvalidOAuth, `scope "services"`)
	var pods corev1.PodList
	must.Succeed(t, s.Client.List(t.Context(), &pods, client.MatchingLabels{names.LabelFleet: name}))
	if _, strayed := home.tailnet.DeviceNamed(name + "-0"); strayed || len(pods.Items) > 0 {
		t.Error("the group runs without its tailnet")
	}

	t.Log("a fix in the control plane is noticed")
	narrow.Scopes = nil
	s.tailnet.AddCredential(narrow)
	s.tailnet.RevokeTokens(narrow.ClientID)
	s.awaitTailnet(true, tsv1.ReasonTailnetValid)
	s.AwaitCondition(&tsv1.ProxyGroup{}, name, tsv1.ConditionProxyGroupReady, true)

	t.Log("workload identity beats the client secret, and one token serves many exchanges")
	offered := make(chan string, 1000)
	identity := s.tailnet.AddCredential(control.Credential{CheckJWT: func(jwt string) error {
		offered <- jwt
		return checkIdentityToken(jwt, "the-tailnet", operatorAccount)
	}})
	s.storeTailnetSecret("audience: the-tailnet, client_id: " + identity.ClientID)
	s.Eventually(func(context.Context) error {
		if len(offered) < 2 {
			s.tailnet.RevokeTokens(identity.ClientID)
			return fmt.Errorf("%d exchanges", len(offered))
		}
		return nil
	})
	if first, second := <-offered, <-offered; first != second {
		t.Error("each exchange requests a new token")
	}
	s.awaitDoctor("proxygroup/"+name, true, "ok +credentials +Tailnet "+name+": Tailscale accepts")
	s.tailnet.RevokeCredential(narrow.ClientID)
	s.Remove(&tsv1.ProxyGroup{}, name)
	if devices := s.tailnet.Devices(); len(devices) > 0 {
		t.Errorf("left behind: %+v", devices)
	}

	t.Log("nothing holds a Secret or a Tailnet that is not in use")
	s.Remove(&corev1.Secret{}, ours(name))
	s.awaitTailnet(false, tsv1.ReasonInvalidSecret)
	s.Remove(&tsv1.Tailnet{}, name)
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
	home, name := newScene(t, "holding")
	s := home.furtherTailnet()
	connector := func(keep bool) string {
		return fmt.Sprintf(`{apiVersion: tailscale.com/v1alpha1, kind: Connector,
  metadata: {name: %[1]s, annotations: {towline.dev/keep-device: "%[2]t"}},
  spec: {tailnet: %[1]s, hostname: %[1]s, exitNode: true}}`, name, keep)
	}
	joined := func() {
		s.Eventually(func(ctx context.Context) error {
			var c tsv1.Connector
			if err := s.Client.Get(ctx, s.Key(&c, name), &c); err != nil || len(c.Status.TailnetIPs) == 0 {
				return fmt.Errorf("the Connector has status %+v (%w)", c.Status, err)
			}
			return nil
		})
	}
	s.storeTailnetSecret(manifests.OAuthFields(s.tailnet.AddCredential(control.Credential{})))
	s.Apply(s.tailnetResource(), connector(true))
	joined()
	resource := &tsv1.Tailnet{}
	s.AwaitObject(resource, name, func() bool { return len(resource.Finalizers) > 0 })
	s.beginRemoval(&tsv1.Tailnet{}, name)
	s.awaitTailnet(true, "Connector "+name)
	s.Remove(&tsv1.Connector{}, name)
	s.awaitTailnet(true, fmt.Sprintf("the kept device %q", name))

	s.Apply(connector(false))
	joined()
	s.Remove(&tsv1.Connector{}, name)
	s.AwaitGone(&tsv1.Tailnet{}, name)
	s.Remove(&corev1.Secret{}, ours(name))
	if devices := s.tailnet.Devices(); len(devices) > 0 {
		t.Errorf("left behind: %+v", devices)
	}
}
