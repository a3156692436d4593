package laptop

import (
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"

	"github.com/towline-k8s/towline/lab/sandbox"
)

var hosts atomic.Int32

// NewHost makes a machine without Tailscale that only this laptop can reach, such as one behind a
// subnet router. Each address is such as 192.168.1.10/24; the laptop takes the subnet's first. The
// host is closed with the laptop.
func (l *Laptop) NewHost(addresses ...netip.Prefix) (sandbox.Netns, error) {
	if len(addresses) == 0 {
		return sandbox.Netns{}, errors.New("a host needs an address, such as 192.168.1.10/24")
	}
	leaf, err := sandbox.NewLeaf(fmt.Sprintf("host%d", hosts.Add(1)), l.Netns, addresses...)
	if err != nil {
		return sandbox.Netns{}, err
	}
	l.cleanup.Add(leaf.Close)
	return leaf.Netns, nil
}
