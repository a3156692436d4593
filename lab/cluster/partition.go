package cluster

import (
	"crypto/rand"
	"fmt"
	"net/netip"
)

// partitionRules see addresses as the Pod does, outside all address translation.
const partitionRules = `table ip %[1]s {
	chain sent {
		type filter hook prerouting priority raw
		ip saddr %[2]s ip daddr != %[3]s drop
	}
	chain received {
		type filter hook postrouting priority srcnat + 10
		ip daddr %[2]s ip saddr != %[3]s drop
	}
}`

// Partition silently drops the packets between a Pod's IPv4 address and everything but the Nodes,
// until heal is called. So its probes pass, while the API server, the control plane and its peers
// do not answer.
func (c *Cluster) Partition(pod netip.Addr) (heal func() error, err error) {
	return c.confine(pod, c.Network.Uplinks[0])
}

// CutUplink is Partition for all but the cluster, as when a NAT gateway fails. The API server and other Pods still answer.
func (c *Cluster) CutUplink(pod netip.Addr) (heal func() error, err error) {
	return c.confine(pod, netip.PrefixFrom(c.Network.Uplinks[0].Addr(), 16))
}

func (c *Cluster) confine(pod netip.Addr, to netip.Prefix) (heal func() error, err error) {
	table := "partition_" + rand.Text()
	if err := c.Netns.Nft(fmt.Sprintf(partitionRules, table, pod, to)); err != nil {
		return nil, fmt.Errorf("cut %s off: %w", pod, err)
	}
	return func() error { return c.Netns.Nft("delete table ip " + table) }, nil
}
