package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/verifier"
)

const signsIdentity = `towline.dev/sign-identity: "true"`

// TestRequestGuards has a private site on a group, and a site with one public path. Both sign.
func TestRequestGuards(t *testing.T) {
	s := newRoutedScene(t, "guards")
	s.apply(backend("web"), group("guards", "ingress", 2), ingress("guards-private", toService("web"), on("guards"), signsIdentity),
		ingress("guards-hooks", toService("web"), signsIdentity,
			"towline.dev/funnel-paths: /hooks", "towline.dev/funnel-rate-limit: 30/h", "towline.dev/max-body-size: 1Ki"))
	s.sideBySide(2, parts{
		"signed identity": func(s *scene) {
			s.checkSignedIdentity("guards-private", s.url("guards-private", ""))
			s.checkSitesApart("guards-private", "guards-hooks")
			s.checkKeyRotation("guards-private")
		},
		"a public path": func(s *scene) { s.checkPublicPath("guards-hooks") },
	})
}

func (h headscaleScene) checkSigning() {
	h.apply(ingress("signed", toService("web"), on(headscaleGroup), signsIdentity))
	h.checkSignedIdentity("signed", strings.TrimSuffix(inZone("signed"), "/"))
	h.remove(&networkingv1.Ingress{}, "signed")
}

func (s *scene) tokenFrom(site string) string {
	s.t.Helper()
	return s.awaitApp(site+"/", "web").Headers.Get(names.HeaderAssertion)
}

// publishedKeys gives the JWKS beside an Ingress.
func (s *scene) publishedKeys(name string) string {
	s.t.Helper()
	cm, key := &corev1.ConfigMap{}, "ingress."+name+".json"
	s.awaitObject(cm, "towline-jwks", func() bool { return cm.Data[key] != "" })
	return cm.Data[key]
}

func (s *scene) checkSignedIdentity(name, site string) {
	reply := s.awaitApp(site+"/", "web")
	served, err := s.laptop.Get(s.t.Context(), site+"/.well-known/towline/jwks.json")
	check(s.t, err)
	for _, jwks := range []string{served, s.publishedKeys(name)} {
		claims, err := verifier.Verify(jwks, reply.Headers.Get("Towline-Assertion"), site)
		if err != nil || claims["sub"] != reply.Headers.Get("Tailscale-User-Login") || claims["device"] != s.laptop.FQDN {
			s.t.Errorf("the token says %v: %v", claims, err)
		}
	}
}

func (s *scene) signingKeysOf(name string) (secret, fleet string) {
	s.t.Helper()
	e := s.exposure(towlinev1.SourceIngress, name, func(e *towlinev1.Exposure) bool {
		return e.Status.SigningKeys != nil && onEveryReplica(e)
	})
	return e.Status.SigningKeys.Secret, e.Spec.Fleet
}

func (s *scene) checkSitesApart(name, other string) {
	site, jwks := s.url(name, ""), s.publishedKeys(name)
	for caller, token := range map[string]string{"a Pod without a token": "", "another site's backend": s.tokenFrom(s.url(other, ""))} {
		if _, err := verifier.Verify(jwks, token, site); err == nil {
			s.t.Errorf("%s is believed", caller)
		}
	}
	secret, own := s.signingKeysOf(name)
	_, foreign := s.signingKeysOf(other)
	for _, c := range []struct {
		fleet, verb string
		allowed     bool
	}{{own, "get", true}, {own, "update", false}, {foreign, "get", false}} {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + s.cluster.Namespace + ":" + c.fleet,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: s.cluster.Namespace, Resource: "secrets", Name: secret, Verb: c.verb},
		}}
		if check(s.t, s.cluster.Client.Create(s.t.Context(), review)); review.Status.Allowed != c.allowed {
			s.t.Errorf("fleet %s may %s the keys: %t", c.fleet, c.verb, review.Status.Allowed)
		}
	}
}

// checkKeyRotation is an app that fetched the keys once, before the rotation.
func (s *scene) checkKeyRotation(name string) {
	site, cached := s.url(name, ""), s.publishedKeys(name)
	earlier := s.tokenFrom(site)
	secret, _ := s.signingKeysOf(name)
	s.setAnnotation(&corev1.Secret{}, s.ours(secret), names.AnnotationRotated, "")
	s.eventually(func(ctx context.Context) error {
		reply, err := s.fetch(ctx, site+"/")
		if err != nil {
			// A 503 means that the proxy could not sign. A lost connection says nothing of the keys.
			if strings.Contains(err.Error(), ": 503 ") {
				s.t.Errorf("a request is refused during the rotation: %v", err)
			}
			return err
		}
		token := reply.Headers.Get(names.HeaderAssertion)
		if _, err := verifier.Verify(cached, token, site); err != nil {
			s.t.Errorf("a token is refused during the rotation: %v", err)
		}
		if key, _, _ := strings.Cut(token, "."); strings.HasPrefix(earlier, key) {
			return fmt.Errorf("the token's header is still %q", key)
		}
		return nil
	})
	if _, err := verifier.Verify(s.publishedKeys(name), earlier, site); err != nil || s.publishedKeys(name) == cached {
		s.t.Errorf("after the rotation, the ConfigMap is unchanged or refuses an earlier token: %v", err)
	}
}

// exchanged is an answer, read whole.
type exchanged struct {
	status int
	header http.Header
	body   string
}

// awaitExchange sends a request until there is any answer. With a body it is a chunked POST.
func (s *scene) awaitExchange(client *http.Client, target string, form url.Values) (got exchanged) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
		if err != nil {
			return err
		}
		if form != nil {
			req.Method, req.Body = http.MethodPost, io.NopCloser(strings.NewReader(form.Encode()))
			req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		got = exchanged{resp.StatusCode, resp.Header, string(body)}
		return err
	})
	return got
}

func (s *scene) checkPublicPath(name string) {
	relay, err := theLab.NewClient(s.t.Context(), lab.ClientOptions{Tailnet: s.tailnet, Tags: []string{control.FunnelRelayTag}})
	check(s.t, err)
	defer func() { _ = relay.Close() }()
	visitor := func(address string) *http.Client {
		transport := s.laptop.Transport()
		s.t.Cleanup(transport.CloseIdleConnections)
		transport.DialContext = func(ctx context.Context, _, target string) (net.Conn, error) {
			return s.tailnet.DialFunnel(ctx, relay.DialContext, target, netip.AddrPortFrom(netip.MustParseAddr(address), 40000))
		}
		return &http.Client{Transport: transport}
	}
	flooder, other, hooks := visitor("198.51.100.7"), visitor("198.51.100.8"), s.url(name, "/hooks")
	s.awaitIngressStatus(name, name, 443)
	s.awaitApp(s.url(name, "/admin"), "web")

	statuses := map[int]int{}
	for range 100 {
		got := s.awaitExchange(flooder, hooks, nil)
		if statuses[got.status]++; got.status == http.StatusTooManyRequests && got.header.Get("Retry-After") == "" {
			s.t.Fatalf("a refusal has %v", got.header)
		}
	}
	if statuses[http.StatusOK] == 0 || statuses[http.StatusTooManyRequests] < 60 {
		s.t.Errorf("the flood gets %v", statuses)
	}
	if got := s.awaitExchange(other, hooks, nil); got.status != http.StatusOK || strings.Contains(got.body, names.HeaderAssertion) {
		s.t.Errorf("another address gets %+v", got)
	}
	for _, path := range []string{"/admin", "/hooks/../admin", "/hooks/%2e%2e/admin"} {
		if got := s.awaitExchange(other, s.url(name, path), nil); got.status != http.StatusNotFound {
			s.t.Errorf("the internet gets %+v for %s", got, path)
		}
	}
	if got := s.awaitExchange(other, hooks, url.Values{"a": {strings.Repeat("x", 1024)}}); got.status != http.StatusRequestEntityTooLarge {
		s.t.Errorf("a large body gets %+v", got)
	}
}
