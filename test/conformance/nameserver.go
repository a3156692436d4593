package main

import "github.com/miekg/dns"

// serveNames stands in for the CoreDNS behind the suite's UDPRoute, of which any answer will do.
func serveNames() error {
	return dns.ListenAndServe(":53", "udp", dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		_ = w.WriteMsg(new(dns.Msg).SetReply(query)) // The suite asks again.
	}))
}
