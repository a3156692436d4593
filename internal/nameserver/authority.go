package nameserver

import (
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// idleTime is how long a flow is kept open for its next query.
const idleTime = 5 * time.Second

// Authority answers for one whole zone, whose names change one at a time.
type Authority struct {
	apex string

	mu    sync.RWMutex
	names zone
	// owned has the name of each owner.
	owned map[string]string
}

// NewAuthority returns an Authority for a zone that has no names yet.
func NewAuthority(apex string) *Authority {
	apex = dns.CanonicalName(apex)
	return &Authority{apex: apex, names: zone{apex: nil}, owned: map[string]string{}}
}

// Set replaces an owner's record. An invalid address only removes it.
func (a *Authority) Set(owner, name string, addr netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.names, a.owned[owner])
	delete(a.owned, owner)
	if addr.IsValid() {
		a.owned[owner] = dns.CanonicalName(name)
		a.names[a.owned[owner]] = []netip.Addr{addr}
	}
}

// ServeConn answers the queries of one TCP connection or UDP flow, and closes it.
func (a *Authority) ServeConn(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	framed := &dns.Conn{Conn: conn, UDPSize: maxUDP}
	for conn.SetDeadline(time.Now().Add(idleTime)) == nil {
		query, err := framed.ReadMsg()
		if err != nil || query.Response || framed.WriteMsg(a.answer(query)) != nil {
			return
		}
	}
}

func (a *Authority) answer(query *dns.Msg) *dns.Msg {
	a.mu.RLock()
	defer a.mu.RUnlock()
	reply := a.names.answer(query)
	if reply.Rcode != dns.RcodeFormatError && !dns.IsSubDomain(a.apex, dns.CanonicalName(query.Question[0].Name)) {
		reply.Rcode, reply.Authoritative, reply.Answer = dns.RcodeRefused, false, nil
	}
	return reply
}
