package serve

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/cluster"
	"github.com/towline-k8s/towline/internal/proxy/health"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/ping"
	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
	"github.com/towline-k8s/towline/internal/proxy/wide"
	"github.com/towline-k8s/towline/internal/wait"
)

const pingTimeout = 3 * time.Second

// Host is what a Device gets from its process. It is the same for all devices of that process.
type Host struct {
	Cluster *cluster.Client
	PodUID  types.UID
	PodIPs  []netip.Addr
	// ACMEDirectory overrides the one in a device's config.
	ACMEDirectory   string
	NeverUploadLogs bool
	Disabled        tsinternal.Disabled
	// Budget bounds the buffers of all devices' connections together.
	Budget  *tcp.Budget
	Scale   wait.Scale
	Network Network
	// Wide is nil but in the egress pool.
	Wide *wide.Hub
	// Fenced ends when a device has called Fence: the Pod was given up for lost, and may run none.
	Fenced context.Context
	Fence  func()
}

// Options say which device a Device is. Of the functions, only OnState may be nil.
type Options struct {
	// Replica names the device, and so its state Secret and report.
	Replica string
	// Private is for a device that serves one Exposure under its own name, and has its config in the state Secret.
	Private bool
	// Dir is a scratch directory for this device alone.
	Dir string
	// WireGuardPort is zero for any port.
	WireGuardPort uint16
	// Redirect forwards undeclared egress ports too.
	Redirect bool
	Datapath Datapath

	// AroundStart is as in node.Options.
	AroundStart func(start func())
	// OnConfig is given each config, before the device logs in with it.
	OnConfig func(wire.Config)
	// OnState is given each version of the state Secret.
	OnState func(*corev1.Secret)
	// OnHealth is given the device's health, on one goroutine, whenever that may have changed.
	OnHealth func(health.State)
	// OnStuck is called if the device has not stopped StopTimeout after its traffic ended.
	OnStuck func()
}

// Network is how a device reaches the world outside the tailnet. Its zero value is for production.
// Tests, whose whole world is loopback, replace parts of it.
type Network struct {
	Permit func(netip.Addr) bool
	Dial   func(context.Context, l4.Network, netip.AddrPort) (net.Conn, error)
	Ping   func(netip.Addr) error
	ACME   *http.Client
}

func (n Network) withDefaults(flows *l4.Engine) Network {
	if n.Dial == nil {
		n.Dial = flows.Dial
	}
	if n.Ping == nil {
		n.Ping = func(dst netip.Addr) error { return ping.Echo(dst, pingTimeout) }
	}
	return n
}
