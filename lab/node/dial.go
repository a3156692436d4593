package node

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/towline-k8s/towline/lab/node/clusterdns"
	"github.com/towline-k8s/towline/lab/node/podnet"
	"github.com/towline-k8s/towline/lab/node/podspec"
)

// PodNetwork makes connections from inside a Pod.
type PodNetwork struct {
	pod        *podnet.Pod
	resolvConf *dns.ClientConfig
	nameserver netip.AddrPort
}

// Network returns a running Pod's view of the network, so that a test can act as that Pod.
func (a *Agent) Network(namespace, pod string) (*PodNetwork, error) {
	w, err := a.worker(namespace, pod)
	if err != nil {
		return nil, err
	}
	network := w.currentNetwork()
	if network == nil {
		return nil, fmt.Errorf("the network of Pod %s/%s is not up", namespace, pod)
	}
	conf, err := dns.ClientConfigFromReader(strings.NewReader(podspec.ResolvConf(w.currentPod(), a.cfg.ClusterDNS, a.cfg.ClusterDomain)))
	if err != nil {
		return nil, fmt.Errorf("reading the Pod's resolv.conf: %w", err)
	}
	server, err := netip.ParseAddr(conf.Servers[0]) // the API server insists on one
	if err != nil {
		return nil, fmt.Errorf("reading the Pod's nameserver: %w", err)
	}
	return &PodNetwork{pod: network, resolvConf: conf, nameserver: netip.AddrPortFrom(server, 53)}, nil
}

// Do runs f on a thread in the Pod's network namespace. Sockets that f opens stay there.
func (n *PodNetwork) Do(f func() error) error { return n.pod.Do(f) }

// DialContext connects over TCP or UDP, resolving names with the Pod's DNS and search list. It tries
// a name's addresses in turn, those of the Pod's primary family first.
func (n *PodNetwork) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, network, service)
	if err != nil {
		return nil, err
	}
	addrs, err := n.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool {
		return addr.Is4() && strings.HasSuffix(network, "6") || addr.Is6() && strings.HasSuffix(network, "4")
	})
	firstErr := error(&net.AddrError{Err: "no suitable address found", Addr: host})
	for i, addr := range addrs {
		conn, err := n.pod.Dial(ctx, network, netip.AddrPortFrom(addr, uint16(port)))
		if err == nil {
			return conn, nil
		}
		if i == 0 {
			firstErr = err
		}
	}
	return nil, firstErr
}

// LookupHost resolves a name with the Pod's DNS and search list. Its errors are *net.DNSError.
func (n *PodNetwork) LookupHost(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	if host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	for _, name := range n.resolvConf.NameList(host) {
		addrs, err := n.lookupRooted(ctx, name)
		if err != nil {
			return nil, &net.DNSError{UnwrapErr: err, Err: err.Error(), Name: host, Server: n.nameserver.String(), IsTemporary: true}
		}
		if len(addrs) > 0 {
			return addrs, nil
		}
	}
	return nil, &net.DNSError{Err: "no such host", Name: host, Server: n.nameserver.String(), IsNotFound: true}
}

func (n *PodNetwork) lookupRooted(ctx context.Context, name string) ([]netip.Addr, error) {
	qtypes := []uint16{dns.TypeA, dns.TypeAAAA}
	if n.pod.Addrs[0].Is6() {
		slices.Reverse(qtypes)
	}
	var addrs []netip.Addr
	for _, qtype := range qtypes {
		reply, err := clusterdns.Ask(ctx, n.pod.Dial, n.nameserver, name, qtype)
		if err != nil {
			return nil, err
		}
		if reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError {
			return nil, fmt.Errorf("the nameserver answered %s", dns.RcodeToString[reply.Rcode])
		}
		for _, record := range reply.Answer {
			var ip net.IP
			switch record := record.(type) {
			case *dns.A:
				ip = record.A
			case *dns.AAAA:
				ip = record.AAAA
			}
			if addr, ok := netip.AddrFromSlice(ip); ok {
				addrs = append(addrs, addr.Unmap())
			}
		}
	}
	return addrs, nil
}

// Resolver asks the Pod's nameserver from inside the Pod. Give it rooted names, which end in a dot:
// a net.Resolver knows only the machine's search list.
func (n *PodNetwork) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return n.pod.Dial(ctx, network, n.nameserver)
	}}
}
