package authority

import (
	"net"
	"sync"

	"github.com/miekg/dns"
)

// zone answers Pebble's TXT look-ups, which it makes over TCP.
type zone struct {
	addr   string
	server *dns.Server

	mu      sync.Mutex
	records map[string][]string
}

func startZone() (*zone, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	z := &zone{addr: ln.Addr().String(), records: map[string][]string{}}
	started := make(chan error, 2)
	z.server = &dns.Server{Listener: ln, Handler: z, NotifyStartedFunc: func() { started <- nil }}
	go func() { started <- z.server.ActivateAndServe() }()
	return z, <-started
}

func (z *zone) close() error { return z.server.Shutdown() }

func (z *zone) add(name, value string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	name = dns.CanonicalName(name)
	z.records[name] = append(z.records[name], value)
}

func (z *zone) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative = true
	z.mu.Lock()
	for _, q := range query.Question {
		if q.Qtype != dns.TypeTXT {
			continue
		}
		for _, value := range z.records[dns.CanonicalName(q.Name)] {
			header := dns.RR_Header{Name: q.Name, Rrtype: dns.TypeTXT, Class: dns.ClassINET}
			reply.Answer = append(reply.Answer, &dns.TXT{Hdr: header, Txt: []string{value}})
		}
	}
	z.mu.Unlock()
	_ = w.WriteMsg(reply) // Pebble reports a missing answer as a failed challenge
}
