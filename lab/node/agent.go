// Package node stands in for the kubelet, the network plugin and cluster DNS. It runs each Pod from
// its spec, as processes in a network namespace of their own with bubblewrap for the file system,
// and needs neither a container engine nor cgroups.
//
// The caller must be root, or mapped root in a user namespace that owns the network namespaces.
package node

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"k8s.io/apimachinery/pkg/labels"
)

// Agent runs the Pods of one cluster.
type Agent struct{}

// Start registers the Nodes, serves DNS and runs Pods until Close. ctx bounds only the start.
func Start(ctx context.Context, cfg Config) (*Agent, error) {
	if _, err := cfg.withDefaults(); err != nil {
		return nil, err
	}
	return nil, errors.ErrUnsupported
}

// Close kills every container and waits for them. The logs stay in the work directory.
func (a *Agent) Close() error { return errors.ErrUnsupported }

// SetImage adds or replaces an entry of Config.Images. Pods that wait for it start.
func (a *Agent) SetImage(name string, image Image) {}

// SetFaults applies faults to the Pods that match, until undo is called. An empty namespace or a
// nil selector matches all.
func (a *Agent) SetFaults(namespace string, selector labels.Selector, faults Faults) (undo func()) {
	return func() {}
}

// SetStubZone makes cluster DNS pass questions under zone to server. The zero server removes it.
func (a *Agent) SetStubZone(zone string, server netip.AddrPort) {}

// Logs returns the output of all containers of all Pods that ever had this name.
func (a *Agent) Logs(namespace, pod string) (string, error) { return "", errors.ErrUnsupported }

// PID returns the process ID of a running container. An empty container means the Pod's first.
func (a *Agent) PID(namespace, pod, container string) (int, error) { return 0, errors.ErrUnsupported }

// Kill sends SIGKILL to a container, which then restarts as its Pod's policy says.
func (a *Agent) Kill(namespace, pod, container string) error { return errors.ErrUnsupported }

// KillAndHold is Kill, but the container stays down until release is called.
func (a *Agent) KillAndHold(namespace, pod, container string) (release func(), err error) {
	return nil, errors.ErrUnsupported
}

// Network returns a running Pod's view of the network, so that a test can act as that Pod.
func (a *Agent) Network(namespace, pod string) (*PodNetwork, error) {
	return nil, errors.ErrUnsupported
}

// PodNetwork makes connections from inside a Pod.
type PodNetwork struct{}

// DialContext connects over TCP or UDP, resolving names with the Pod's DNS and search list.
func (n *PodNetwork) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

// LookupHost resolves a name with the Pod's DNS and search list.
func (n *PodNetwork) LookupHost(ctx context.Context, host string) ([]netip.Addr, error) {
	return nil, errors.ErrUnsupported
}

// Resolver asks the Pod's nameserver from inside the Pod. Give it rooted names, which end in a dot.
func (n *PodNetwork) Resolver() *net.Resolver { return nil }

// Do runs f on a thread in the Pod's network namespace. Sockets that f opens stay there.
func (n *PodNetwork) Do(f func() error) error { return errors.ErrUnsupported }
