package lab

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	"tailscale.com/net/connectproxy"
	"tailscale.com/types/logger"

	"github.com/towline-k8s/towline/lab/control"
)

// NewVisitor makes a caller on the internet, with a public address, that reaches the first tailnet only
// through Funnel. A program in the hub is that caller when https_proxy is the URL that NewVisitor returns.
func (l *Lab) NewVisitor(ctx context.Context, address netip.Addr) (proxyURL string, err error) {
	relay, err := l.NewClient(ctx, ClientOptions{Hostname: "funnel-relay", Tags: []string{control.FunnelRelayTag}})
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", netip.AddrPortFrom(InternetIPv4, 0).String())
	if err != nil {
		return "", fmt.Errorf("listen for the visitor: %w", err)
	}
	server := &http.Server{Handler: &connectproxy.Handler{
		Logf: logger.Discard,
		Dial: func(ctx context.Context, _, target string) (net.Conn, error) {
			return l.Tailnet.DialFunnel(ctx, relay.DialContext, target, netip.AddrPortFrom(address, 40000))
		},
	}}
	l.cleanup.Add(server.Close)
	go func() { _ = server.Serve(listener) }() // ends only by Close
	return "http://" + listener.Addr().String(), nil
}
