package nameserver_test

import (
	"net"
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"github.com/towline-k8s/towline/internal/nameserver"
)

func TestAuthority(t *testing.T) {
	zone, addr := nameserver.NewAuthority("k8s.example.com"), netip.MustParseAddr("100.100.0.7")
	zone.Set("a", "old.k8s.example.com", addr)
	zone.Set("a", "web.k8s.example.com", addr)
	zone.Set("b", "gone.k8s.example.com", addr)
	zone.Set("b", "", netip.Addr{})
	zone.Set("c", "web.example.org", addr)
	client, server := net.Pipe()
	defer func() { _ = client.Close() }()
	go zone.ServeConn(server)

	for _, test := range []struct {
		name           string
		qtype          uint16
		rcode, answers int
	}{
		{"WEB.k8s.example.com.", dns.TypeA, dns.RcodeSuccess, 1},
		{"web.k8s.example.com.", dns.TypeAAAA, dns.RcodeSuccess, 0},
		{"web.k8s.example.com.", dns.TypeHTTPS, dns.RcodeSuccess, 0},
		{"k8s.example.com.", dns.TypeA, dns.RcodeSuccess, 0},
		{"old.k8s.example.com.", dns.TypeA, dns.RcodeNameError, 0},
		{"gone.k8s.example.com.", dns.TypeHTTPS, dns.RcodeNameError, 0},
		{"web.example.org.", dns.TypeA, dns.RcodeRefused, 0},
	} {
		reply, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(test.name, test.qtype), &dns.Conn{Conn: client})
		if err != nil || reply.Rcode != test.rcode || len(reply.Answer) != test.answers {
			t.Errorf("%+v got %v: %v", test, reply, err)
		}
	}
}
