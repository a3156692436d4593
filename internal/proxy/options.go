package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/serve"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
	"github.com/towline-k8s/towline/internal/wait"
)

// Variables that users of Tailscale's proxies set in a ProxyClass, and that mean the same here.
const (
	envWireGuardPort = wire.EnvWireGuardPort
	envHealthAddr    = "TS_LOCAL_ADDR_PORT"
	envACMEDirectory = "TS_DEBUG_ACME_DIRECTORY_URL"
	envNoLogs        = "TS_NO_LOGS_NO_SUPPORT"
)

// envDisableSpeedups lists the speed-ups of the data path that are switched off.
const envDisableSpeedups = "TOWLINE_DISABLE_SPEEDUPS"

// Options say which replica a proxy is.
type Options struct {
	Fleet string
	// Private is for a fleet whose devices serve one Exposure under their own names.
	Private bool
	// Pool is for a Pod of the pool.
	Pool bool
	// EgressGroup is for a ProxyGroup of type egress, or with Pool for the egress pool.
	EgressGroup bool
	// Redirect forwards undeclared egress ports too.
	Redirect bool
	// Kernel forwards through a TUN device and nftables where it can.
	Kernel bool
	// HealthPort replaces wire.HealthPort, unless it is zero.
	HealthPort uint16

	Pod, Namespace string
	PodUID         types.UID
	PodIPs         []netip.Addr
	// APIService is the cluster IP of the API server. It is invalid where Pods reach that by a name.
	APIService netip.AddrPort

	// Dir is a scratch directory.
	Dir         string
	HealthAddrs []string
	DebugAddr   string
	// WireGuardPort is zero for any port.
	WireGuardPort uint16
	// ACMEDirectory overrides the one in the config.
	ACMEDirectory   string
	NeverUploadLogs bool
	Disabled        tsinternal.Disabled
	Scale           wait.Scale

	// network is set only by tests.
	network serve.Network
}

// ReadEnv fills in the options that come from the environment.
func (o *Options) ReadEnv(getenv func(string) string) error {
	o.Pod, o.Namespace, o.PodUID = getenv(wire.EnvPodName), getenv(wire.EnvPodNamespace), types.UID(getenv(wire.EnvPodUID))
	if o.Pod == "" || o.Namespace == "" || o.PodUID == "" {
		return fmt.Errorf(
			"%s, %s and %s must be set: the proxy runs in Pods that the operator makes", wire.EnvPodName, wire.EnvPodNamespace, wire.EnvPodUID)
	}
	o.Dir = filepath.Join(os.TempDir(), "towline")
	o.DebugAddr = ":" + strconv.Itoa(wire.DebugPort)
	o.ACMEDirectory = getenv(envACMEDirectory)
	o.APIService, _ = netip.ParseAddrPort(net.JoinHostPort(getenv("KUBERNETES_SERVICE_HOST"), getenv("KUBERNETES_SERVICE_PORT")))

	var scaleErr error
	o.Scale, scaleErr = wait.Parse(getenv(wait.Env))
	return errors.Join(
		scaleErr,
		o.readPodIPs(getenv(wire.EnvPodIPs)),
		o.readHealthAddr(getenv(envHealthAddr)),
		o.readWireGuardPort(getenv(envWireGuardPort)),
		o.readNoLogs(getenv(envNoLogs)),
		o.readDisabled(getenv(envDisableSpeedups)),
	)
}

func (o *Options) readPodIPs(value string) error {
	for field := range strings.SplitSeq(value, ",") {
		ip, err := netip.ParseAddr(strings.TrimSpace(field))
		if err != nil {
			return fmt.Errorf("%s is %q: give the Pod's addresses, separated by commas", wire.EnvPodIPs, value)
		}
		o.PodIPs = append(o.PodIPs, ip)
	}
	return nil
}

// readHealthAddr adds to the usual port, on which the Pod's probes rely.
func (o *Options) readHealthAddr(value string) error {
	usual := cmp.Or(o.HealthPort, wire.HealthPort)
	o.HealthAddrs = []string{":" + strconv.Itoa(int(usual))}
	if value == "" {
		return nil
	}
	// $(POD_IP):port has no brackets around an IPv6 address.
	colon := strings.LastIndex(value, ":")
	port, err := strconv.ParseUint(value[colon+1:], 10, 16)
	if colon < 0 || err != nil {
		return fmt.Errorf("%s is %q: give an address and port, such as [::]:9002", envHealthAddr, value)
	}
	if uint16(port) != usual {
		o.HealthAddrs = append(o.HealthAddrs, net.JoinHostPort(strings.Trim(value[:colon], "[]"), value[colon+1:]))
	}
	return nil
}

func (o *Options) readWireGuardPort(value string) error {
	// The redirect rule spares only the usual port.
	if o.Redirect || value == "" {
		o.WireGuardPort = wire.WireGuardPort
		return nil
	}
	port, err := strconv.ParseUint(value, 10, 16)
	if err != nil {
		return fmt.Errorf("%s is %q: give a UDP port for WireGuard, from 0 to 65535", envWireGuardPort, value)
	}
	o.WireGuardPort = uint16(port)
	return nil
}

func (o *Options) readNoLogs(value string) (err error) {
	if value == "" {
		return nil
	}
	if o.NeverUploadLogs, err = strconv.ParseBool(value); err != nil {
		return fmt.Errorf("%s is %q: give true or false", envNoLogs, value)
	}
	return nil
}

func (o *Options) readDisabled(value string) (err error) {
	o.Disabled, err = tsinternal.ParseDisabled(value)
	if err != nil {
		return fmt.Errorf("%s: %w", envDisableSpeedups, err)
	}
	return nil
}
