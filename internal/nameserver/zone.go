package nameserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

// maxUDP is the size of answer that is advertised, chosen to avoid fragments.
const maxUDP = 1232

// zone maps names, in lower case and with the final dot, to their addresses.
type zone map[string][]netip.Addr

// parseZone reads wire.Records. It leaves out bad records and names them in
// the error. The zone is nil only if the whole text is unusable.
func parseZone(text string) (zone, error) {
	z := zone{}
	if text == "" {
		return z, nil
	}
	var records wire.Records
	if err := json.Unmarshal([]byte(text), &records); err != nil {
		return nil, fmt.Errorf("reading %s: %w", wire.RecordsKey, err)
	}
	if records.Version != wire.RecordsVersion {
		return nil, fmt.Errorf("%s has version %q, not %s", wire.RecordsKey, records.Version, wire.RecordsVersion)
	}
	return z, errors.Join(z.add(records.IP4, netip.Addr.Is4), z.add(records.IP6, netip.Addr.Is6))
}

// addParents makes the names above a name exist, with no address. NXDOMAIN for one would deny all below it.
func (z zone) addParents(name string) {
	for _, start := range dns.Split(name) {
		if _, known := z[name[start:]]; !known {
			z[name[start:]] = nil
		}
	}
}

func (z zone) add(records map[string][]string, inFamily func(netip.Addr) bool) error {
	var errs []error
	for name, addresses := range records {
		if !wellFormed(name) {
			errs = append(errs, fmt.Errorf("%q is not a DNS name", name))
			continue
		}
		key := dns.CanonicalName(name)
		for _, text := range addresses {
			addr, err := netip.ParseAddr(text)
			if err != nil || !inFamily(addr) {
				errs = append(errs, fmt.Errorf("%q of %s is not an address of its list's family", text, name))
				continue
			}
			z[key] = append(z[key], addr)
			z.addParents(key)
		}
	}
	return errors.Join(errs...)
}

// wellFormed refuses escapes, which stand for bytes that no host name has.
func wellFormed(name string) bool {
	_, ok := dns.IsDomainName(name)
	return ok && !strings.Contains(name, `\`)
}

func (z zone) answer(query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative, reply.Compress = true, true
	if query.IsEdns0() != nil {
		reply.SetEdns0(maxUDP, false)
	}
	if len(query.Question) != 1 || !wellFormed(query.Question[0].Name) {
		reply.Rcode = dns.RcodeFormatError
		return reply
	}
	q := query.Question[0]
	addrs, known := z[dns.CanonicalName(q.Name)]
	switch {
	case query.Opcode != dns.OpcodeQuery || q.Qclass != dns.ClassINET || q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR:
		reply.Rcode = dns.RcodeNotImplemented
	case !known:
		reply.Rcode = dns.RcodeNameError
	default:
		reply.Answer = addressRecords(q, addrs)
	}
	return reply
}

func addressRecords(q dns.Question, addrs []netip.Addr) []dns.RR {
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET}
	var records []dns.RR
	for _, addr := range addrs {
		switch {
		case addr.Is4() && q.Qtype == dns.TypeA:
			records = append(records, &dns.A{Hdr: header, A: addr.AsSlice()})
		case addr.Is6() && q.Qtype == dns.TypeAAAA:
			records = append(records, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	return records
}
