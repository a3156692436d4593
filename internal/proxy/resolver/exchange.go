package resolver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/miekg/dns"
	"tailscale.com/types/dnstype"
)

const (
	// exchangeTimeout is how long one server has for one try, and tries how often each is asked.
	exchangeTimeout = 3 * time.Second
	tries           = 2
	// familyPatience is how long one family's addresses wait for the other's.
	familyPatience = 300 * time.Millisecond
	// maxTTL bounds how long an answer is kept, and absenceTTL is how long the lack of one is.
	maxTTL, absenceTTL = 30 * time.Second, 2 * time.Second
	// udpSize fits into one packet of the tailnet.
	udpSize        = 1232
	dohContentType = "application/dns-message"
)

// server is a DNS server. With a url it is a peer that answers over HTTP, as exit nodes and app connectors do.
type server struct {
	addr netip.AddrPort
	url  string
}

// serverOf reports false for a resolver that is known only by name, such as a public one over HTTPS.
func serverOf(resolver *dnstype.Resolver) (server, bool) {
	if addr, ok := resolver.IPPort(); ok {
		return server{addr: addr}, true
	}
	parsed, err := url.Parse(resolver.Addr)
	if err != nil || parsed.Scheme != "http" {
		return server{}, false
	}
	addr, err := netip.ParseAddrPort(parsed.Host)
	return server{addr, resolver.Addr}, err == nil
}

// records are the addresses in an answer, of which there may be none, and how long they hold.
type records struct {
	addrs []netip.Addr
	ttl   time.Duration
}

// remembered asks the servers, unless they have answered lately or are being asked.
func (r *Resolver) remembered(ctx context.Context, name string, servers []server) ([]netip.Addr, error) {
	key := fmt.Sprint(name, servers)
	addrs, known := r.answers.Get(key)
	if !known {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case result := <-r.asking.DoChan(key, func() (any, error) {
			found, err := r.askBothFamilies(name, servers)
			if err == nil {
				r.answers.Add(key, found.addrs, found.ttl)
			}
			return found.addrs, err
		}):
			if addrs = result.Val; result.Err != nil {
				return nil, result.Err
			}
		}
	}
	if found := addrs.([]netip.Addr); len(found) > 0 {
		return found, nil
	}
	return nil, ErrNotFound
}

// askBothFamilies fails only without any address, as some servers never answer for IPv6.
func (r *Resolver) askBothFamilies(name string, servers []server) (records, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	type result struct {
		records
		err error
	}
	ask := func(kind uint16) <-chan result {
		out := make(chan result, 1)
		go func() {
			found, err := r.askAny(ctx, name, kind, servers)
			out <- result{found, err}
		}()
		return out
	}
	askedFour, askedSix := ask(dns.TypeA), ask(dns.TypeAAAA)
	four := <-askedFour
	if len(four.addrs) > 0 {
		defer time.AfterFunc(familyPatience, cancel).Stop()
	}
	six := <-askedSix
	all := records{addrs: slices.Concat(four.addrs, six.addrs), ttl: maxTTL}
	if len(all.addrs) == 0 {
		return records{ttl: absenceTTL}, cmp.Or(four.err, six.err)
	}
	for _, family := range []result{four, six} {
		if len(family.addrs) > 0 {
			all.ttl = min(all.ttl, family.ttl)
		}
	}
	return all, nil
}

func (r *Resolver) askAny(ctx context.Context, name string, kind uint16, servers []server) (found records, err error) {
	for _, s := range slices.Repeat(servers, tries) {
		question := new(dns.Msg).SetQuestion(dns.Fqdn(name), kind).SetEdns0(udpSize, false)
		var answer *dns.Msg
		if answer, err = r.exchange(ctx, s, question); err == nil {
			found, err = readAnswer(answer, kind)
		}
		if err == nil || ctx.Err() != nil {
			return found, err
		}
		err = fmt.Errorf("asking %s: %w", s.addr, err)
	}
	return records{}, err
}

// readAnswer takes the addresses wherever aliases have led: the server has followed those.
func readAnswer(answer *dns.Msg, kind uint16) (records, error) {
	if answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError {
		return records{}, errors.New("it answers " + dns.RcodeToString[answer.Rcode])
	}
	found := records{ttl: maxTTL}
	for _, record := range answer.Answer {
		var ip net.IP
		switch record := record.(type) {
		case *dns.A:
			ip = record.A
		case *dns.AAAA:
			ip = record.AAAA
		}
		found.ttl = min(found.ttl, time.Duration(record.Header().Ttl)*time.Second)
		if addr, ok := netip.AddrFromSlice(ip); ok && record.Header().Rrtype == kind {
			found.addrs = append(found.addrs, addr.Unmap())
		}
	}
	return found, nil
}

func (r *Resolver) exchange(ctx context.Context, s server, question *dns.Msg) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	if s.url != "" {
		return r.exchangeHTTP(ctx, s, question)
	}
	answer, err := r.exchangeOver(ctx, "udp", s, question)
	if answer != nil && answer.Truncated {
		return r.exchangeOver(ctx, "tcp", s, question)
	}
	return answer, err
}

func (r *Resolver) exchangeOver(ctx context.Context, network string, s server, question *dns.Msg) (*dns.Msg, error) {
	conn, err := r.tailnet.Dial(ctx, network, s.addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	client := dns.Client{Timeout: exchangeTimeout}
	answer, _, err := client.ExchangeWithConnContext(ctx, question, &dns.Conn{Conn: conn})
	return answer, err
}

func (r *Resolver) exchangeHTTP(ctx context.Context, s server, question *dns.Msg) (*dns.Msg, error) {
	packed, err := question.Pack()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", dohContentType)
	transport := &http.Transport{DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return r.tailnet.Dial(ctx, "tcp", s.addr) }}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers %d: the tailnet's policy must grant autogroup:internet", response.StatusCode)
	}
	if packed, err = io.ReadAll(io.LimitReader(response.Body, dns.MaxMsgSize)); err != nil {
		return nil, err
	}
	answer := new(dns.Msg)
	return answer, answer.Unpack(packed)
}
