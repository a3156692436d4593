// Package clusterdns answers for Services and their Pods, as CoreDNS does. It asks no other server,
// except for the stub zones that it is given.
package clusterdns

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
)

const (
	maxAliases  = 8
	stubTimeout = 2 * time.Second
)

// DialFunc connects to a nameserver.
type DialFunc func(ctx context.Context, network string, to netip.AddrPort) (net.Conn, error)

// Handler is a dns.Handler for one cluster.
type Handler struct {
	cluster Cluster
	domain  string
	dial    DialFunc

	mu    sync.RWMutex
	stubs map[string]netip.AddrPort
}

// NewHandler answers for cluster under domain, and reaches stub zones' servers through dial.
func NewHandler(cluster Cluster, domain string, dial DialFunc) *Handler {
	return &Handler{cluster: cluster, domain: dns.CanonicalName(domain), dial: dial, stubs: map[string]netip.AddrPort{}}
}

// SetStubZone passes questions under zone to server. The zero server removes the zone.
func (h *Handler) SetStubZone(zone string, server netip.AddrPort) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if server.IsValid() {
		h.stubs[dns.CanonicalName(zone)] = server
	} else {
		delete(h.stubs, dns.CanonicalName(zone))
	}
}

// ServeDNS implements dns.Handler.
func (h *Handler) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative, reply.RecursionAvailable = true, true
	reply.Rcode = dns.RcodeFormatError
	if len(query.Question) == 1 {
		reply.Answer, reply.Rcode = h.resolve(query.Question[0].Name, query.Question[0].Qtype)
	}
	size := dns.MinMsgSize
	if opt := query.IsEdns0(); opt != nil {
		size = int(opt.UDPSize())
		reply.SetEdns0(opt.UDPSize(), false)
	}
	if w.LocalAddr().Network() == "udp" {
		reply.Truncate(size)
	}
	_ = w.WriteMsg(reply) // a client that hears nothing asks again
}

func (h *Handler) resolve(name string, qtype uint16) (answer []dns.RR, rcode int) {
	for range maxAliases {
		if server, ok := h.stubFor(name); ok {
			ctx, cancel := context.WithTimeout(context.Background(), stubTimeout)
			reply, err := Ask(ctx, h.dial, server, name, qtype)
			cancel()
			if err != nil {
				return nil, dns.RcodeServerFailure
			}
			return append(answer, reply.Answer...), reply.Rcode
		}
		found, ok := lookup(h.cluster, h.domain, name)
		if !ok {
			return answer, dns.RcodeNameError
		}
		answer = append(answer, found.records(name, qtype)...)
		if found.alias == "" || qtype == dns.TypeCNAME {
			return answer, dns.RcodeSuccess
		}
		name = found.alias
	}
	return nil, dns.RcodeServerFailure
}

// stubFor returns the server of the longest stub zone that holds name.
func (h *Handler) stubFor(name string) (netip.AddrPort, bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	name = dns.CanonicalName(name)
	for _, start := range dns.Split(name) {
		if server, ok := h.stubs[name[start:]]; ok {
			return server, true
		}
	}
	return netip.AddrPort{}, false
}

// Ask puts one question to server over UDP, and again over TCP if the answer did not fit.
func Ask(ctx context.Context, dial DialFunc, server netip.AddrPort, name string, qtype uint16) (*dns.Msg, error) {
	exchange := func(network string) (*dns.Msg, error) {
		conn, err := dial(ctx, network, server)
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close() }()
		client := dns.Client{Timeout: 5 * time.Second}
		reply, _, err := client.ExchangeWithConnContext(ctx, new(dns.Msg).SetQuestion(name, qtype), &dns.Conn{Conn: conn})
		return reply, err
	}
	reply, err := exchange("udp")
	if err == nil && reply.Truncated {
		return exchange("tcp")
	}
	return reply, err
}
