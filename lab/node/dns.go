package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/miekg/dns"
)

// SetStubZone makes cluster DNS pass questions under zone to server. The zero server removes it.
func (a *Agent) SetStubZone(zone string, server netip.AddrPort) { a.dns.SetStubZone(zone, server) }

func (a *Agent) serveDNS(context.Context) error {
	address := netip.AddrPortFrom(a.cfg.ClusterDNS, 53).String()
	udp, tcp := &dns.Server{Handler: a.dns}, &dns.Server{Handler: a.dns}
	err := a.host.Do(func() (err error) {
		if udp.PacketConn, err = net.ListenPacket("udp", address); err != nil {
			return err
		}
		if tcp.Listener, err = net.Listen("tcp", address); err != nil {
			return errors.Join(err, udp.PacketConn.Close())
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("serving cluster DNS: %w", err)
	}
	// Closing the sockets ends the servers whether or not they have begun to serve.
	context.AfterFunc(a.ctx, func() { _, _ = udp.PacketConn.Close(), tcp.Listener.Close() })
	for _, server := range []*dns.Server{udp, tcp} {
		a.running.Go(func() {
			if err := server.ActivateAndServe(); a.ctx.Err() == nil {
				a.cfg.Log.Error("cluster DNS stopped", "error", err)
			}
		})
	}
	return nil
}
