package probe

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

type arrangement func(*testing.T, model, *Probe)

func inject(f control.Fault) arrangement {
	return func(_ *testing.T, m model, _ *Probe) { m.Inject(f) }
}

// from matches the nth call that a fault is asked about, and all later ones.
func from(n int) func(control.Call) bool {
	return func(control.Call) bool { n--; return n <= 0 }
}

// never is for a model that withholds what is waited for.
func never(arrange arrangement) arrangement {
	return func(t *testing.T, m model, p *Probe) {
		p.window = 100 * time.Millisecond
		arrange(t, m, p)
	}
}

func grant(attribute tailcfg.NodeCapability) arrangement {
	return func(t *testing.T, m model, _ *Probe) {
		must.Succeed(t, m.EditPolicy(func(p *control.Policy) {
			p.NodeAttrs = append(p.NodeAttrs, control.NodeAttr{Targets: []string{"tag:k8s"}, Caps: tailcfg.NodeCapMap{attribute: nil}})
		}))
	}
}

// resolverWith answers on loopback, with a record at ts.net if there is an issuer.
func resolverWith(issuer string) arrangement {
	return func(t *testing.T, _ model, p *Probe) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must.Succeed(t, err)
		server := &dns.Server{Listener: listener, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
			answer := new(dns.Msg).SetReply(question)
			if name := question.Question[0].Name; name == "ts.net." && issuer != "" {
				header := dns.RR_Header{Name: name, Rrtype: dns.TypeCAA, Class: dns.ClassINET}
				answer.Answer = []dns.RR{&dns.CAA{Hdr: header, Tag: "issue", Value: issuer}}
			}
			_ = w.WriteMsg(answer) // The client has gone.
		})}
		go func() { _ = server.ActivateAndServe() }() // It ends with the listener.
		t.Cleanup(func() { _ = listener.Close() })
		p.Resolver = netip.MustParseAddrPort(listener.Addr().String())
	}
}

func TestEachQuestionTakesEitherAnswer(t *testing.T) {
	limited := func(path string, n int) arrangement {
		return inject(control.Fault{Path: path, When: from(n), Times: 1, Status: http.StatusTooManyRequests, RetryAfter: time.Second})
	}
	body := func(path, body string) arrangement {
		return inject(control.Fault{Method: "GET", Path: path, Body: body})
	}
	manual := func(_ *testing.T, m model, _ *Probe) {
		m.SetServiceApproval(control.Everywhere, control.ManualApproval)
		m.SetCertMode(control.Everywhere, control.CertWhenAdvertised)
	}
	noHTTPS := func(_ *testing.T, m model, _ *Probe) { m.SetHTTPS(control.Everywhere, false) }
	omit := func(field string) arrangement {
		return func(_ *testing.T, m model, _ *Probe) { m.SetDialect(control.Dialect{Omit: []string{field}}) }
	}
	for _, c := range []struct {
		ask     func(*Probe, context.Context) (string, error)
		arrange arrangement
		// want begins with the outcome. Each * stands for any text.
		want string
	}{
		{(*Probe).keysByScope, nil, "settled: all=true is answered with 200"},
		{(*Probe).keysByScope, inject(control.Fault{Path: "/keys", Status: 403}), "settled: *403"},
		{(*Probe).keysByScope, inject(control.Fault{Path: "/oauth/token", Body: `{"access_token":"wide","scope":"all"}`}), `open: *one with "all"`},
		{(*Probe).noKeys, body("/keys", `{"keys":[]}`), "settled: *an empty list"},
		{(*Probe).noKeys, body("/keys", `{"keys":null}`), "settled: *null"},
		{(*Probe).noKeys, body("/keys", `{}`), "settled: *absent"},
		{(*Probe).noServicesListed, nil, "settled: the field vipServices"},
		{(*Probe).noServicesListed, body("/vip-services", `{"vipServices":[{"name":"svc:a"}]}`), "open: *not empty"},
		{(*Probe).routesByScope, nil, "settled: yes"},
		{(*Probe).routesByScope, never(omit("advertisedRoutes")), "settled: no"},
		{(*Probe).knownRegistrations, nil, "open: no limit was met by 60"},
		{(*Probe).knownRegistrations, limited("/machine/register", 5), `settled: yes: after 3 logins*429*Retry-After "1"`},
		{(*Probe).newRegistrations, nil, "open: no limit was met by 20"},
		{(*Probe).newRegistrations, limited("/machine/register", 5), "settled: after 4 new devices*429"},
		{(*Probe).serviceQuota, nil, "settled: with 10 Services the next is refused*limit"},
		{(*Probe).serviceQuota, inject(control.Fault{Method: "PUT", When: from(4), Status: 402, Message: "pay"}), `settled: with 3 Services*402 "pay"`},
		{(*Probe).serviceQuota, inject(control.Fault{Method: "PUT", When: from(4), Status: 503}), "open: *may pass"},
		{(*Probe).listingTime, nil, "open: *fewer than 1000 devices"},
		{(*Probe).listingTime, body("/devices", `{"devices":[{}`+strings.Repeat(",{}", 999)+"]}"), "settled: *for 1000 devices"},
		{(*Probe).rateLimit, nil, "open: no limit was met by 300"},
		{(*Probe).rateLimit, limited("/device/*", 8), "settled: after 7 reads*429"},
		{(*Probe).nameBeforeAdvertising, nil, "settled: yes"},
		{(*Probe).nameBeforeAdvertising, never(manual), "settled: no*after the host advertises"},
		{(*Probe).nameBeforeAdvertising, noHTTPS, "open: *no certificates"},
		{(*Probe).hostWithoutApproval, nil, "settled: yes: it goes"},
		{(*Probe).hostWithoutApproval, never(manual), "settled: yes: it comes only with the approval"},
		{(*Probe).hostWithoutApproval, never(inject(control.Fault{Path: "/approved", Status: 200})), "settled: no"},
		{(*Probe).repeatedRecord, nil, "settled: no"},
		{(*Probe).repeatedRecord, inject(control.Fault{Path: "/set-dns", When: from(2), Status: 500, Message: "exists"}), `settled: yes, with 500 "exists"`},
		{(*Probe).repeatedRecord, inject(control.Fault{Path: "/set-dns", Status: 500}), "open: the first record"},
		{(*Probe).presenceLag, nil, "settled: it shows online*and offline"},
		{(*Probe).presenceLag, omit("connectedToControl"), "settled: the API never says"},
		{(*Probe).serviceClash, nil, "settled: Towline recognises it*name exists"},
		{(*Probe).deviceClash, nil, "settled: it is not refused"},
		{(*Probe).deviceClash, inject(control.Fault{Path: "/name", Status: 400, Message: "name is taken"}), "settled: Towline recognises it"},
		{(*Probe).deviceClash, inject(control.Fault{Path: "/name", Status: 400, Message: "occupied"}), "settled: Towline recognises it*occupied"},
		{(*Probe).serviceClash, inject(control.Fault{Path: "/svc:*", Status: 400, Message: "occupied"}), "settled: Towline does not*occupied"},
		{(*Probe).peerRelays, nil, "open: *only traffic"},
		{(*Probe).peerRelays, grant(tailcfg.NodeAttrDisableRelayServer), "settled: *forbids"},
		{(*Probe).funnel, nil, "open: *may use it"},
		{(*Probe).tailnetLock, nil, "open: it is off"},
		{(*Probe).caa, nil, "open: *pass --resolver"},
		{(*Probe).caa, resolverWith(""), "settled: no record"},
		{(*Probe).caa, resolverWith("letsencrypt.org; validationmethods=dns-01"), "settled: the records allow"},
		{(*Probe).caa, resolverWith("ca.example"), "settled: the records do not"},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			m := startModel(t)
			m.options.UseQuota, m.options.ProvokeLimits = true, true
			p := connect(t, m.options)
			if c.arrange != nil {
				c.arrange(t, m, p)
			}
			result := p.askPart(t.Context(), part{ask: c.ask})
			got := string(result.Outcome) + ": " + result.Detail
			if !matches(got, c.want) || strings.Contains(got, "private-net") {
				t.Errorf("got %s", got)
			}
			m.wantContents(t, nil)
		})
	}
}

func matches(text, pattern string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")).MatchString(text)
}
