package resolver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"

	"github.com/towline-k8s/towline/test/must"
)

// tailnet leads every address in 10.0.0.0/8 to one DNS server on loopback, and port 8080 to the same over HTTP.
type tailnet struct {
	config tailcfg.DNSConfig
	exit   []*dnstype.Resolver
	// servers has the real addresses, by network.
	servers map[string]string

	mu    sync.Mutex
	asked []string
}

func (*tailnet) Routed(addr netip.Addr) bool {
	return netip.MustParsePrefix("10.0.0.0/8").Contains(addr)
}
func (n *tailnet) DNS() (string, tailcfg.DNSConfig) { return "tail.example", n.config }

func (*tailnet) Resolve(name string) []netip.Addr {
	if name == "db.tail.example" {
		return []netip.Addr{netip.MustParseAddr("100.64.0.1")}
	}
	return nil
}

func (n *tailnet) Dial(_ context.Context, network string, to netip.AddrPort) (net.Conn, error) {
	n.mu.Lock()
	n.asked = append(n.asked, to.String())
	n.mu.Unlock()
	switch to.Port() {
	case 1:
		return nil, errors.New("it is down")
	case 8080:
		return net.Dial(network, n.servers["http"])
	}
	return net.Dial(network, n.servers[network])
}

// answer goes by the first label.
func answer(question *dns.Msg, stream bool) *dns.Msg {
	asked, out := question.Question[0], new(dns.Msg).SetReply(question)
	add := func(format string) {
		out.Answer = append(out.Answer, must.Get(dns.NewRR(fmt.Sprintf(format, asked.Name))))
	}
	switch label, _, _ := strings.Cut(asked.Name, "."); {
	case label == "none":
		out.Rcode = dns.RcodeNameError
	case label == "broken", label == "nosix" && asked.Qtype == dns.TypeAAAA:
		out.Rcode = dns.RcodeServerFailure
	case label == "large" && !stream:
		out.Truncated = true
	case label == "six" && asked.Qtype == dns.TypeAAAA:
		add("%s 60 AAAA 2001:db8::1")
	case label == "six" || asked.Qtype != dns.TypeA:
	case label == "alias":
		add("%s 60 CNAME other.example.")
		add("other.%s 0 A 192.0.2.2")
	default:
		add("%s 60 A 192.0.2.1")
	}
	return out
}

func newTailnet(t *testing.T) (*tailnet, *Resolver) {
	packets, stream := must.Get(net.ListenPacket("udp", "127.0.0.1:0")), must.Get(net.Listen("tcp", "127.0.0.1:0"))
	for _, server := range []*dns.Server{{PacketConn: packets}, {Listener: stream}} {
		started := make(chan struct{})
		server.NotifyStartedFunc = func() { close(started) }
		server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, r *dns.Msg) { _ = w.WriteMsg(answer(r, server.Listener != nil)) })
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { must.Succeed(t, server.Shutdown()) })
	}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		question := new(dns.Msg)
		if r.URL.Path != "/dns-query" || question.Unpack(must.Get(io.ReadAll(r.Body))) != nil {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = w.Write(must.Get(answer(question, true).Pack()))
	}))
	t.Cleanup(web.Close)
	n := &tailnet{
		servers: map[string]string{"udp": packets.LocalAddr().String(), "tcp": stream.Addr().String(), "http": web.Listener.Addr().String()},
		config: tailcfg.DNSConfig{Domains: []string{"tail.example", "corp.example"}, Resolvers: at("192.0.2.53"),
			Routes: map[string][]*dnstype.Resolver{
				"example.":         at("10.0.0.9"),
				"corp.example.":    at("10.0.0.1"),
				"eu.corp.example":  at("10.0.0.2:1", "10.0.0.3"),
				"far.corp.example": at("192.0.2.53", "https://dns.example/query"),
				"records.example":  nil,
				"app.example":      at("http://10.0.0.4:8080/dns-query"),
			}},
	}
	return n, New(n, func() []*dnstype.Resolver { return n.exit })
}

func at(addrs ...string) (resolvers []*dnstype.Resolver) {
	for _, addr := range addrs {
		resolvers = append(resolvers, &dnstype.Resolver{Addr: addr})
	}
	return resolvers
}

// expect looks a name up. asked is the server that must have been dialled last, if any.
func (n *tailnet) expect(t *testing.T, r *Resolver, name, want, asked string) {
	t.Helper()
	n.asked = []string{""}
	found, err := r.Lookup(t.Context(), name)
	if got := fmt.Sprint(found, err); !strings.Contains(got, want) || n.asked[len(n.asked)-1] != asked {
		t.Errorf("%s: got %s from %q, want %s from %q", name, got, n.asked, want, asked)
	}
}

func TestEachNameIsAskedOfItsOwnServers(t *testing.T) {
	n, r := newTailnet(t)
	for _, c := range [][3]string{
		{"DB.tail.example.", "{db.tail.example [100.64.0.1] false}", ""},
		{"db", "{db.tail.example [100.64.0.1] false}", ""},
		{"10-1-2-3-via-7", "[fd7a:115c:a1e0:b1a:0:7:a01:203]", ""},
		{"gone.tail.example", ErrNotFound.Error(), ""},
		{"x.records.example", ErrNotFound.Error(), ""},
		{"wiki", "{wiki.corp.example [192.0.2.1] false}", "10.0.0.1:53"},
		{"wiki.corp.example", "[192.0.2.1]", ""}, // It is remembered.
		{"wiki.notcorp.example", "[192.0.2.1]", "10.0.0.9:53"},
		{"wiki.eu.corp.example", "[192.0.2.1]", "10.0.0.3:53"},
		{"wiki.app.example", "[192.0.2.1] false", "10.0.0.4:8080"},
		{"alias.corp.example", "{alias.corp.example [192.0.2.2]", "10.0.0.1:53"},
		{"alias.corp.example", "[192.0.2.2]", "10.0.0.1:53"}, // Its TTL is zero.
		{"large.corp.example", "[192.0.2.1]", "10.0.0.1:53"},
		{"six.corp.example", "[2001:db8::1]", "10.0.0.1:53"},
		{"nosix.corp.example", "[192.0.2.1]", "10.0.0.1:53"},
		{"none.corp.example", ErrNotFound.Error(), "10.0.0.1:53"},
		{"broken.corp.example", "asking 10.0.0.1:53: it answers SERVFAIL", "10.0.0.1:53"},
		{"wiki.far.corp.example", ErrNoServer.Error(), ""},
		{"kubernetes.default.svc.cluster.local", ErrNoServer.Error(), ""},
		{`a\.corp.example`, "neither an address nor a host name", ""},
		{"", "neither an address nor a host name", ""},
	} {
		n.expect(t, r, c[0], c[1], c[2])
	}
}

func TestOtherNamesArePublic(t *testing.T) {
	n, r := newTailnet(t)
	n.config.Resolvers = at("10.0.0.5")
	n.expect(t, r, "a.test", "[192.0.2.1] true", "10.0.0.5:53")
	n.exit = at("http://10.0.0.6:8080/dns-query")
	n.expect(t, r, "a.test", "[192.0.2.1] true", "10.0.0.6:8080")
	n.expect(t, r, "a.corp.example", "[192.0.2.1] false", "10.0.0.1:53")
	n.exit = at("http://10.0.0.6:8080/denied")
	n.expect(t, r, "a.test", "autogroup:internet", "10.0.0.6:8080")
	n.config.Resolvers[0].UseWithExitNode = true
	n.expect(t, r, "b.test", "[192.0.2.1] true", "10.0.0.5:53")
}

// FuzzHostname holds that a name which is accepted is the same name on the wire.
func FuzzHostname(f *testing.F) {
	for _, seed := range []string{"db.example", `a\046b.example`, "a..b", "_srv.example", strings.Repeat("a.", 126) + "a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if !isHostname(name) {
			return
		}
		read := new(dns.Msg)
		must.Succeed(t, read.Unpack(must.Get(new(dns.Msg).SetQuestion(name+".", dns.TypeA).Pack())))
		if got := read.Question[0].Name; got != name+"." {
			t.Errorf("%q is sent as %q", name, got)
		}
	})
}
