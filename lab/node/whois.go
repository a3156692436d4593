package node

import (
	"net/netip"
	"slices"
)

// PodAt names the Pod that has an address, or gives "". It needs no API server.
func (a *Agent) PodAt(addr netip.Addr) string {
	for _, w := range a.allWorkers() {
		if network := w.currentNetwork(); network != nil && slices.Contains(network.Addrs, addr) {
			return w.currentPod().Name
		}
	}
	return ""
}
