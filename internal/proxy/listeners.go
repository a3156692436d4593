package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/node"
	"github.com/towline-k8s/towline/internal/proxy/streams"
)

// packetJob is a job that can take the UDP of a socket, as a Tailscale Service needs.
type packetJob interface {
	// servePackets returns when the socket is closed.
	servePackets(net.PacketConn)
}

// apply puts a spec in force. After an error the last one stays.
func (j *httpJob) apply(spec *towlinev1.HTTP) error {
	if err := j.site.Update(*spec); err != nil {
		return err
	}
	listeners := spec.Listeners()
	if j.streams.Load() == nil && slices.ContainsFunc(listeners, streams.Relays) {
		j.streams.Store(streams.New(j.flows, j.name, streams.Options{Admits: j.admits, Certificate: j.certificateAmong, ServeHTTPS: j.serveHTTP}))
	}
	j.fault = j.site.Fault()
	if relayed := j.streams.Load(); relayed != nil {
		if err := relayed.Update(listeners); err != nil {
			j.fault = err
		}
	}
	j.spec.Store(spec)
	return nil
}

// kindsOf reports whether a site has listeners that need a certificate, and
// whether it can serve without one.
func kindsOf(spec *towlinev1.HTTP) (certified, bare bool) {
	if spec.Routing == nil {
		return true, spec.Plain != ""
	}
	for _, l := range spec.Listeners() {
		certified, bare = certified || l.Protocol.TerminatesTLS(), bare || !l.Protocol.TerminatesTLS()
	}
	return certified, bare || !certified
}

func (j *httpJob) tcp(src, dst netip.AddrPort) func(net.Conn) {
	if relayed := j.streams.Load(); relayed != nil && relayed.Handles(l4.TCP, dst.Port()) {
		return relayed.TCP(src, dst)
	}
	if _, open := j.site.Port(dst.Port()); !open {
		return nil
	}
	return func(conn net.Conn) { j.serveHTTP(conn, src, dst) }
}

func (j *httpJob) serveHTTP(conn net.Conn, src, dst netip.AddrPort) {
	encrypted, _ := j.site.Port(dst.Port()) // The site refuses one that has been shut since.
	j.site.Serve(l4.WithCheapDeadlines(conn), l7.Arrival{TLS: encrypted, Port: dst.Port(), Origin: l7.FromTailnet, Source: src, Identify: j.identify})
}

func (j *httpJob) udp(src, dst netip.AddrPort) func(net.Conn) {
	relayed := j.streams.Load()
	if relayed == nil || !relayed.Handles(l4.UDP, dst.Port()) {
		return nil
	}
	return func(conn net.Conn) { relayed.ServeUDP(conn, src, dst) }
}

// servePackets is called only for a UDP listener, so there is a Server.
func (j *httpJob) servePackets(socket net.PacketConn) { j.streams.Load().ServePackets(socket) }

func (j *httpJob) funnel(src netip.AddrPort) func(net.Conn) {
	return func(conn net.Conn) { j.site.Serve(conn, l7.Arrival{TLS: true, Origin: l7.FromFunnel, Source: src}) }
}

func (j *httpJob) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	among, ok := j.site.Certificates(hello)
	if !ok {
		return nil, fmt.Errorf("%s has no listener for %q", j.name, hello.ServerName)
	}
	return j.certificateAmong(hello, among)
}

func (j *httpJob) certificateAmong(hello *tls.ClientHelloInfo, among []towlinev1.SecretRef) (*tls.Certificate, error) {
	return j.certs.GetCertificate(j.name, among...)(hello)
}

func (j *httpJob) admits(src netip.AddrPort, access *towlinev1.Access) bool {
	identity, err := j.identify(context.Background(), src)
	return err == nil && (&l7.Caller{Origin: l7.FromTailnet, Identity: identity}).Meets(access)
}

func (j *httpJob) identify(_ context.Context, src netip.AddrPort) (l7.Identity, error) {
	identity, err := j.whoIs(src, j.service)
	identity.Grants = j.withRoutedGrants(identity.Grants, src)
	return identity, err
}

// withRoutedGrants adds a caller's grants towards the site's address, where that is a route.
func (j *httpJob) withRoutedGrants(grants tailcfg.PeerCapMap, src netip.AddrPort) tailcfg.PeerCapMap {
	if addr := j.routed.Load(); addr != nil {
		return node.MergeGrants(grants, j.node.Grants(src.Addr(), *addr))
	}
	return grants
}

func (p *replica) whoIs(src netip.AddrPort, service tailcfg.ServiceName) (l7.Identity, error) {
	who, err := p.node.WhoIs(src, service)
	if err != nil {
		return l7.Identity{}, err
	}
	return l7.Identity{
		Node:       strings.TrimSuffix(who.Node.Name, "."),
		Tags:       who.Node.Tags,
		Grants:     who.CapMap,
		Login:      who.UserProfile.LoginName,
		Name:       who.UserProfile.DisplayName,
		ProfilePic: who.UserProfile.ProfilePicURL,
	}, nil
}
