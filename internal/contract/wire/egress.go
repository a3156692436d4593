package wire

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// PathPreStop is on HealthPort. It answers once cluster traffic has left an egress group's Pod.
const PathPreStop = "/internal-egress-services-preshutdown"

// A standalone egress proxy passes its Pod's ports on to the target, so it
// keeps its own listeners on ports that no target is likely to use.
const (
	// EgressWireGuardPort is its UDP port for WireGuard.
	EgressWireGuardPort = WireGuardPort
	// EgressAdminPort is the TCP port that stands in for HealthPort.
	EgressAdminPort = 41642
)

// PodHeader names the header in which an answer from PathHealth gives the
// Pod's address of addr's family.
func PodHeader(addr netip.Addr) string {
	if addr.Is4() {
		return "Pod-IPv4"
	}
	return "Pod-IPv6"
}

// EgressHealthPort is the port of an egress Service that leads to HealthPort:
// the same number, or the next one that the user's ports leave free.
func EgressHealthPort(ports []towlinev1.EgressPort) int32 {
	port := int32(HealthPort)
	for slices.ContainsFunc(ports, func(p towlinev1.EgressPort) bool { return p.Port == port }) {
		port++
	}
	return port
}

// EgressHealthAddress gives the host and port at which cluster traffic for an
// Exposure's Service reaches HealthPort. Only egress through a group or the egress pool has one.
func EgressHealthAddress(e *towlinev1.Exposure) string {
	if e.Spec.WideEgress != nil && e.Status.ClusterName != "" {
		return net.JoinHostPort(e.Status.ClusterName, strconv.Itoa(HealthPort))
	}
	if e.Spec.Egress == nil || e.Spec.Device != nil || e.Status.ClusterName == "" {
		return ""
	}
	return net.JoinHostPort(e.Status.ClusterName, strconv.Itoa(int(EgressHealthPort(e.Spec.Egress.Ports))))
}

// EgressHealthTransport asks such addresses. Each request has a connection of
// its own, so that kube-proxy picks an endpoint anew. Names skip the search
// list, which would cost six more DNS queries for each request.
var EgressHealthTransport http.RoundTripper = &http.Transport{
	DisableKeepAlives: true,
	DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, port, err := net.SplitHostPort(address); err == nil && net.ParseIP(host) == nil {
			address = net.JoinHostPort(host+".", port)
		}
		// The transport lets a dial outlive its request.
		dialer := net.Dialer{Timeout: EgressHealthTimeout}
		return dialer.DialContext(ctx, network, address)
	},
}

// EgressHealthTimeout bounds one such request.
const EgressHealthTimeout = 3 * time.Second
