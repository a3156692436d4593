package clusterdns

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

const ttl = 5

// Cluster is where the records come from.
type Cluster interface {
	// Service returns nil if there is none.
	Service(namespace, name string) *corev1.Service
	// EndpointSlices returns those of one Service.
	EndpointSlices(namespace, service string) []*discoveryv1.EndpointSlice
}

// entry is what a name stands for: addresses, or another name.
type entry struct {
	addrs []string
	alias string
}

// lookup finds <service>.<namespace>.svc.<domain>, with or without a Pod's hostname in front.
func lookup(cluster Cluster, domain, name string) (entry, bool) {
	rest, ok := strings.CutSuffix(dns.CanonicalName(name), ".svc."+domain)
	parts := strings.Split(rest, ".")
	if !ok || len(parts) < 2 || len(parts) > 3 {
		return entry{}, false
	}
	var hostname string
	if len(parts) == 3 {
		hostname, parts = parts[0], parts[1:]
	}
	svc := cluster.Service(parts[1], parts[0])
	switch {
	case svc == nil:
		return entry{}, false
	case svc.Spec.Type == corev1.ServiceTypeExternalName:
		return entry{alias: dns.Fqdn(svc.Spec.ExternalName)}, hostname == ""
	case svc.Spec.ClusterIP != corev1.ClusterIPNone && hostname == "":
		return entry{addrs: svc.Spec.ClusterIPs}, true
	}
	addrs := readyAddresses(cluster.EndpointSlices(svc.Namespace, svc.Name), hostname)
	return entry{addrs: addrs}, len(addrs) > 0
}

// readyAddresses returns all ready endpoints, or only those called hostname.
func readyAddresses(endpointSlices []*discoveryv1.EndpointSlice, hostname string) []string {
	dashed := strings.NewReplacer(".", "-", ":", "-")
	var addrs []string
	for _, slice := range endpointSlices {
		for _, endpoint := range slice.Endpoints {
			if !ptr.Deref(endpoint.Conditions.Ready, true) {
				continue
			}
			for _, addr := range endpoint.Addresses {
				if hostname == "" || hostname == cmp.Or(ptr.Deref(endpoint.Hostname, ""), dashed.Replace(addr)) {
					addrs = append(addrs, addr)
				}
			}
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

func (e entry) records(name string, qtype uint16) []dns.RR {
	header := dns.RR_Header{Name: name, Rrtype: qtype, Class: dns.ClassINET, Ttl: ttl}
	if e.alias != "" {
		header.Rrtype = dns.TypeCNAME
		return []dns.RR{&dns.CNAME{Hdr: header, Target: e.alias}}
	}
	var records []dns.RR
	for _, text := range e.addrs {
		addr, _ := netip.ParseAddr(text) // the zero Addr is of neither family
		switch {
		case addr.Is4() && qtype == dns.TypeA:
			records = append(records, &dns.A{Hdr: header, A: addr.AsSlice()})
		case addr.Is6() && qtype == dns.TypeAAAA:
			records = append(records, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	return records
}
