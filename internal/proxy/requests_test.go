package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/signing"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

func (w *world) guardedSite(guard towlinev1.RequestGuard) *towlinev1.HTTP {
	return &towlinev1.HTTP{Funnel: true, Site: towlinev1.NewSite(towlinev1.Listener{
		Protocol: towlinev1.ListenHTTPS, Port: 443, Guard: towlinev1.Guard{RequestGuard: guard}, Rules: rulesOf(w.site("wiki")),
	})}
}

func (w *world) visitor(relay *laptop, source string) *http.Client {
	return w.browserVia(func(ctx context.Context, _, target string) (net.Conn, error) {
		return w.control.DialFunnel(ctx, relay.dial, target, netip.MustParseAddrPort(source))
	})
}

func TestASiteServesOnlyOnceItCanSignAndFollowsItsKeys(t *testing.T) {
	w := newWorld(t)
	p, user := w.newPod("wiki", 0, true).start(), w.newLaptop("laptop")
	e := w.expose("wiki", towlinev1.ExposureSpec{Fleet: "wiki", Device: &towlinev1.Device{},
		HTTP: w.guardedSite(towlinev1.RequestGuard{SignedFor: []towlinev1.ObjectRef{{Name: "wiki"}}})})
	p.awaitProblem(e, reason.SigningKeysUnavailable)
	device := p.awaitRunning()
	browser, url := user.browser(netip.MustParseAddr(device.Addresses[0])), "https://"+device.FQDN
	w.awaitStatus(browser, url, http.StatusServiceUnavailable)

	secret, keys := &corev1.Secret{ObjectMeta: w.meta("keys")}, must.Get(signing.New())
	w.create(secret)
	for range 2 {
		w.edit(secret, func() { w.check(keys.WriteTo(secret)) })
		e.Status.SigningKeys = &towlinev1.SigningKeys{Secret: secret.Name, Hash: signing.Hash(secret)}
		w.check(api.Client.Status().Update(t.Context(), e))
		w.awaitPage(browser, url+names.JWKSPath, string(must.Get(signing.JWKS(keys))))
		w.awaitPage(browser, url, "wiki:"+control.DefaultUser)
		p.awaitServing(e)
		keys = must.Get(keys.Rotate())
	}
}

func TestFunnelOpensOnlyOutsideThePoolAndLimitsEachAddress(t *testing.T) {
	w := newWorld(t)
	host, relay := w.newPoolPod(0).start(), w.newLaptop("relay", control.FunnelRelayTag)
	daily := &towlinev1.Rate{Requests: 20, Period: metav1.Duration{Duration: 24 * time.Hour}}
	wiki := w.newPooled("wiki", towlinev1.ExposureSpec{HTTP: w.guardedSite(towlinev1.RequestGuard{FunnelRate: daily})})
	wiki.assign(host, "")
	url, flooder := "https://"+wiki.awaitServing(wiki.exposure).Device.FQDN, w.visitor(relay, "192.0.2.7:4000")
	if got, err := fetch(flooder, url); err == nil {
		t.Errorf("the pool answered the internet with %+v", got)
	}

	wiki.assign(host, "first")
	wiki.await("it is released", func(r wire.Report) bool { return r.Released == "first" })
	w.edit(wiki.exposure, func() { wire.Assignment{}.WriteTo(&wiki.exposure.ObjectMeta) })
	wiki.start().awaitServing(wiki.exposure)
	w.awaitPage(flooder, url, "wiki:?1")
	w.awaitStatus(flooder, url, http.StatusTooManyRequests)
	w.awaitPage(w.visitor(relay, "192.0.2.8:4000"), url, "wiki:?1")
	got, err := fetch(flooder, url)
	w.check(errors.Join(err, expect(got.status == http.StatusTooManyRequests, got)))
}
