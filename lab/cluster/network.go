package cluster

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
	"sync"

	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/sandbox"
)

// Family says which IP versions a cluster has.
type Family int

// The families. A dual-stack cluster prefers IPv4.
const (
	IPv4 Family = iota
	IPv6
	DualStack
)

func (f Family) String() string { return [...]string{"IPv4", "IPv6", "DualStack"}[f] }

const (
	nodeCount     = 3
	apiServerPort = 6443
	// serviceTable is the hub's routing table for cluster IPs. Only the hub's own sockets consult
	// it, so that tests can use a cluster IP and other hosts cannot.
	serviceTable = 100
)

// Network holds a cluster's addresses. Each list has an entry per family, the preferred one first.
type Network struct {
	// Uplinks are the subnets between the hub and the Nodes.
	Uplinks, Pods, Services []netip.Prefix
	Nodes                   []node.Node
	DNS                     netip.Addr

	index int
}

// newNetwork gives cluster n its ranges out of 10.n.0.0/16 and fd00:n::/32.
func newNetwork(index int, family Family, realNodes bool) (Network, error) {
	if index > 255 {
		return Network{}, fmt.Errorf("no addresses are left for cluster %d: split the tests into two packages", index)
	}
	if realNodes && family != IPv4 {
		return Network{}, fmt.Errorf("real nodes have IPv4 only, not %s", family)
	}
	n := Network{index: index}
	add := func(uplink, pods, services string) {
		prefix := func(format string) netip.Prefix { return netip.MustParsePrefix(fmt.Sprintf(format, index)) }
		n.Uplinks = append(n.Uplinks, prefix(uplink))
		n.Pods = append(n.Pods, prefix(pods))
		n.Services = append(n.Services, prefix(services))
	}
	if family != IPv6 {
		add("10.%d.0.0/24", "10.%d.64.0/18", "10.%d.128.0/17")
	}
	if family != IPv4 {
		add("fd00:%d::/64", "fd00:%d:1::/64", "fd00:%d:2::/112")
	}
	for i := 1; i <= nodeCount; i++ {
		member := node.Node{Name: fmt.Sprintf("node-%d", i)}
		for _, uplink := range n.Uplinks {
			member.Addresses = append(member.Addresses, host(uplink, 10+i))
		}
		n.Nodes = append(n.Nodes, member)
	}
	n.DNS = host(n.Uplinks[0], 53)
	if realNodes {
		n.DNS = host(n.Services[0], 10)
		for i := range n.Nodes {
			n.Nodes[i].Addresses = []netip.Addr{netip.AddrFrom4([4]byte{10, byte(index), byte(i + 1), 2})}
		}
	}
	return n, nil
}

// nodePods is the part of Pods that belongs to the real node Nodes[i].
func (n Network) nodePods(i int) netip.Prefix {
	return netip.PrefixFrom(host(n.Pods[0], (i+1)<<12), 20)
}

// apiServer has the address of the first modelled Node.
func (n Network) apiServer() netip.AddrPort {
	return netip.AddrPortFrom(host(n.Uplinks[0], 11), apiServerPort)
}

func (n Network) apiService() netip.AddrPort { return netip.AddrPortFrom(host(n.Services[0], 1), 443) }

// connect makes the control plane's namespace and the routes between it and the hub.
func (c *Cluster) connect() error {
	n := c.Network
	var addresses []netip.Prefix
	var hubRoutes, nodeRoutes []string
	for i, uplink := range n.Uplinks {
		via := host(uplink, 11)
		addresses = append(addresses, netip.PrefixFrom(via, uplink.Bits()))
		for _, member := range n.Nodes {
			if address := member.Addresses[i]; !uplink.Contains(address) {
				hubRoutes = append(hubRoutes, fmt.Sprintf("route add %s via %s", address, via))
			} else if address != via {
				addresses = append(addresses, netip.PrefixFrom(address, uplink.Bits()))
			}
		}
		hubRoutes = append(hubRoutes,
			fmt.Sprintf("route add %s via %s", n.Pods[i], via),
			// A path MTU that the hub's own sockets learn sticks to their route. On the
			// one above, it would also stop the WireGuard packets that the hub forwards.
			fmt.Sprintf("route add %s via %s table %d", n.Pods[i], via, serviceTable),
			fmt.Sprintf("route add %s via %s table %d", n.Services[i], via, serviceTable),
		)
		// Or a packet for a Pod that is gone would bounce between here and the hub.
		nodeRoutes = append(nodeRoutes, fmt.Sprintf("route add unreachable %s metric 9999", n.Pods[i]))
	}
	leaf, err := sandbox.NewLeaf(c.Name, sandbox.Hub, addresses...)
	if err != nil {
		return err
	}
	c.Netns = leaf.Netns
	c.cleanup.Add(leaf.Close)
	if err := sandbox.Hub.IP(hubRoutes...); err != nil {
		return err
	}
	if err := addServiceRules(); err != nil {
		return err
	}
	return c.Netns.IP(nodeRoutes...)
}

// AdmitClients lets machines outside the cluster reach its API server. The hub refuses all other TCP between hosts.
func (c *Cluster) AdmitClients() error {
	server, family := c.Network.apiServer(), "ip"
	if server.Addr().Is6() {
		family = "ip6"
	}
	return sandbox.Hub.Nft(fmt.Sprintf(`insert rule inet lab forward %[1]s daddr %[2]s tcp dport %[3]d accept
insert rule inet lab forward %[1]s saddr %[2]s tcp sport %[3]d accept`, family, server.Addr(), server.Port()))
}

var addServiceRules = sync.OnceValue(func() error {
	for _, family := range []string{"-4", "-6"} {
		rule := exec.Command("ip", family, "rule", "add", "iif", "lo", "table", strconv.Itoa(serviceTable))
		if _, err := sandbox.Output(rule); err != nil {
			return err
		}
	}
	return nil
})

// host returns the nth address of a subnet.
func host(subnet netip.Prefix, n int) netip.Addr {
	address := subnet.Addr()
	for range n {
		address = address.Next()
	}
	return address
}

func commaList(prefixes []netip.Prefix) string {
	var words []string
	for _, prefix := range prefixes {
		words = append(words, prefix.String())
	}
	return strings.Join(words, ",")
}
