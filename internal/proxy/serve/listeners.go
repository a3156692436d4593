package serve

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/streams"
)

// packetHandler is a handler that can take the UDP of a socket, as a Tailscale Service needs.
type packetHandler interface {
	// servePackets returns when the socket is closed.
	servePackets(net.PacketConn)
}

// apply puts a new generation in force, but for the parts that are faulty.
func (h *httpHandler) apply(e *towlinev1.Exposure) {
	h.followAddress(e)
	fqdn := cmp.Or(e.Status.FQDN, h.routedAs)
	if e.Generation == h.generation && fqdn == h.routedAs {
		return
	}
	h.routedAs = fqdn
	spec := withOwnName(&e.Spec, fqdn)
	h.generation, h.fault = e.Generation, h.site.Update(*spec)
	if h.streams.Load() == nil && slices.ContainsFunc(spec.StoredListeners(), streams.Relays) {
		h.streams.Store(streams.New(h.flows, h.name,
			streams.Options{Identify: h.caller, Certificate: h.certificateAmong, ServeHTTPS: h.serveHTTP}))
	}
	if relayed := h.streams.Load(); relayed != nil {
		h.fault = cmp.Or(relayed.Update(spec.Listeners()), h.fault)
	}
	h.spec.Store(spec)
}

// kindsOf reports whether a site has listeners that need a certificate, and
// whether it can serve without one.
func kindsOf(spec *towlinev1.HTTP) (certified, bare bool) {
	for _, l := range spec.StoredListeners() {
		certified, bare = certified || l.Protocol.TerminatesTLS(), bare || !l.Protocol.TerminatesTLS()
	}
	return certified, bare || !certified
}

func (h *httpHandler) takesTCP(port uint16) bool {
	_, open := h.site.Port(port)
	relayed := h.streams.Load()
	return open || relayed != nil && relayed.Handles(l4.TCP, port)
}

func (h *httpHandler) tcp(src, dst netip.AddrPort) func(net.Conn) {
	if relayed := h.streams.Load(); relayed != nil && relayed.Handles(l4.TCP, dst.Port()) {
		return relayed.TCP(src, dst)
	}
	if _, open := h.site.Port(dst.Port()); !open {
		return nil
	}
	return func(conn net.Conn) { h.serveHTTP(conn, src, dst) }
}

func (h *httpHandler) serveHTTP(conn net.Conn, src, dst netip.AddrPort) {
	encrypted, _ := h.site.Port(dst.Port()) // The site refuses one that has been shut since.
	h.site.Serve(conn, l7.Arrival{TLS: encrypted, Port: dst.Port(), Origin: l7.FromTailnet, Source: src, Identify: h.identify})
}

func (h *httpHandler) udp(src, dst netip.AddrPort) func(net.Conn) {
	relayed := h.streams.Load()
	if relayed == nil || !relayed.Handles(l4.UDP, dst.Port()) {
		return nil
	}
	return func(conn net.Conn) { relayed.ServeUDP(conn, src, dst) }
}

// servePackets is called only for a UDP listener, so there is a Server.
func (h *httpHandler) servePackets(socket net.PacketConn) { h.streams.Load().ServePackets(socket) }

func (h *httpHandler) funnel(src netip.AddrPort) func(net.Conn) {
	return func(conn net.Conn) { h.site.Serve(conn, l7.Arrival{TLS: true, Origin: l7.FromFunnel, Source: src}) }
}

func (h *httpHandler) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	among, ok := h.site.Certificates(hello)
	if !ok {
		return nil, fmt.Errorf("%s has no listener for %q", h.name, hello.ServerName)
	}
	return h.certificateAmong(hello, among)
}

func (h *httpHandler) certificateAmong(hello *tls.ClientHelloInfo, among []towlinev1.SecretRef) (*tls.Certificate, error) {
	return h.certs.GetCertificate(h.name, among...)(hello)
}

func (h *httpHandler) clientCertificate(ref towlinev1.SecretRef) (*tls.Certificate, error) {
	return h.certs.ClientCertificate(h.name, ref)
}

func usesOf(e *towlinev1.Exposure) map[towlinev1.SecretRef]towlinev1.SecretUse {
	uses := map[towlinev1.SecretRef]towlinev1.SecretUse{}
	for _, listed := range e.Status.Certificates {
		if ref := listed.CopyOf; ref != nil {
			uses[*ref] = e.Spec.HTTP.UseOf(*ref, e.Spec.Source.Namespace)
		}
	}
	return uses
}

func hasSessions(spec *towlinev1.HTTP) bool {
	return slices.ContainsFunc(spec.StoredListeners(), func(l towlinev1.Listener) bool {
		return slices.ContainsFunc(l.Rules, func(r towlinev1.Rule) bool { return r.Session != nil })
	})
}
