package control

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	"github.com/towline-k8s/towline/lab/control/model"
)

// FunnelRelayTag is the tag of a device that stands in for Funnel's relays.
const FunnelRelayTag = model.FunnelRelayTag

// DialFunc opens a connection from some device, as tsnet.Server.Dial does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// DialFunnel opens a connection as a visitor from the internet would: to target
// ("name:port"), from the public address visitor. relay must dial from a device
// with [FunnelRelayTag]. The caller speaks TLS on the result.
func (s *Server) DialFunnel(ctx context.Context, relay DialFunc, target string, visitor netip.AddrPort) (net.Conn, error) {
	name, _, err := net.SplitHostPort(target)
	if err != nil {
		return nil, fmt.Errorf("funnel target: %w", err)
	}
	device, ok := s.DeviceNamed(name)
	if !ok || !device.Hostinfo.IngressEnabled() {
		return nil, fmt.Errorf("no device called %s has Funnel turned on", name)
	}
	peerAPI, ok := device.PeerAPI()
	if !ok {
		return nil, fmt.Errorf("%s has not announced its PeerAPI", name)
	}
	conn, err := relay(ctx, "tcp", peerAPI.String())
	if err != nil {
		return nil, fmt.Errorf("dialling the PeerAPI of %s: %w", name, err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := handOver(ctx, conn, peerAPI, target, visitor); err != nil {
		return nil, errors.Join(fmt.Errorf("handing a Funnel connection to %s: %w", name, err), conn.Close())
	}
	return conn, nil
}

func handOver(ctx context.Context, conn net.Conn, peerAPI netip.AddrPort, target string, visitor netip.AddrPort) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+peerAPI.String()+"/v0/ingress", nil)
	if err != nil {
		return err
	}
	req.Header.Set("Tailscale-Ingress-Src", visitor.String())
	req.Header.Set("Tailscale-Ingress-Target", target)
	if err := req.Write(conn); err != nil {
		return err
	}
	// In TLS the client speaks first, so the buffer cannot swallow any of it.
	reply, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusSwitchingProtocols {
		return fmt.Errorf("the device answered %s", reply.Status)
	}
	return nil
}
