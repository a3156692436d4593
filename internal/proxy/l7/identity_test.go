package l7

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/towline-k8s/towline/test/must"
)

func showHeaders(w http.ResponseWriter, r *http.Request) { _ = json.NewEncoder(w).Encode(r.Header) }

func shownHeaders(t *testing.T, a answer) (h http.Header) {
	must.Succeed(t, json.Unmarshal([]byte(a.body), &h))
	return h
}

func identifies(id Identity) func(context.Context, netip.AddrPort) (Identity, error) {
	return func(context.Context, netip.AddrPort) (Identity, error) { return id, nil }
}

func TestBackendSeesOnlyTheProxysWordOnTheCaller(t *testing.T) {
	site := startSite(t, startProxy(t, Options{}), everything(at(startBackend(t, showHeaders))))
	ana := identifies(Identity{Login: "ana@example.com", Name: "Añа\r\nX: y", ProfilePic: "https://example.com/a.png"})
	for name, tc := range map[string]struct {
		arrival Arrival
		want    http.Header
	}{
		"user": {Arrival{Identify: ana}, http.Header{
			"Tailscale-User-Login":       {"ana@example.com"},
			"Tailscale-User-Name":        {"=?utf-8?q?A=C3=B1=D0=B0=0D=0AX:_y?="},
			"Tailscale-User-Profile-Pic": {"https://example.com/a.png"},
			"Tailscale-Headers-Info":     {"https://tailscale.com/s/serve-headers"},
		}},
		"tagged":  {Arrival{Identify: identifies(Identity{Login: "tagged-devices", Tags: []string{"tag:ci"}})}, nil},
		"cluster": {Arrival{Origin: FromCluster, Identify: ana}, nil},
		"funnel": {Arrival{TLS: true, Origin: FromFunnel, Identify: ana, Source: netip.MustParseAddrPort("[::ffff:203.0.113.9]:4000")},
			http.Header{
				"Tailscale-Funnel-Request": {"?1"},
				"X-Forwarded-For":          {"203.0.113.9"},
				"X-Real-Ip":                {"203.0.113.9"},
				"X-Forwarded-Proto":        {"https"},
			}},
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, open(t, site, tc.arrival))
			if tc.arrival.TLS {
				c = tls.Client(c, clientTLS())
			}
			got := shownHeaders(t, sendRaw(t, c, "GET / HTTP/1.1", "Host: web.example",
				"Connection: Tailscale-User-Login, Tailscale-Funnel-Request, X-Forwarded-For, Upgrade", "Upgrade: h2c",
				"tailscale-user-login: other", "Tailscale_User_Name: other", "TAILSCALE.USER.PROFILE.PIC: other",
				"Tailscale_Funnel-Request: ?0", "Tailscale-Headers-Info: other", "Tailscale-App-Capabilities: {}",
				"X-Forwarded-For: 192.0.2.1", "X_Forwarded_Proto: https", "X-Forwarded-Port: 1", "Forwarded: for=192.0.2.1",
				"Tailscale-Webhook-Signature: kept"))
			want := http.Header{"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {"web.example"}, "Tailscale-Webhook-Signature": {"kept"}}
			want.Set("X-Real-IP", "127.0.0.1")
			want.Set("X-Forwarded-Proto", "http")
			maps.Copy(want, tc.want)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestIdentityIsKeptUntilTheTailnetChanges(t *testing.T) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		p := startProxy(t, Options{})
		var lookups atomic.Int64
		c := kind.connect(t, startSite(t, p, everything(at(startBackend(t, showHeaders)))), Arrival{
			Identify: func(context.Context, netip.AddrPort) (Identity, error) {
				if n := lookups.Add(1); n != 2 {
					return Identity{Login: strconv.FormatInt(n, 10)}, nil
				}
				return Identity{}, errors.New("no such peer")
			},
		})
		var got []string
		for i := range 5 {
			if i == 2 {
				p.TailnetChanged()
			}
			got = append(got, shownHeaders(t, c.send(t, http.MethodGet, "/", nil)).Get("Tailscale-User-Login"))
		}
		if diff := cmp.Diff([]string{"1", "1", "", "3", "3"}, got); diff != "" {
			t.Error(diff)
		}
	})
}
