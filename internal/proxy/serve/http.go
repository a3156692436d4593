package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/certs"
	"github.com/towline-k8s/towline/internal/proxy/cluster"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/node"
	"github.com/towline-k8s/towline/internal/proxy/streams"
)

const (
	httpsPort = 443
	// certNameTimeout is how long a site waits for its certificate name before it
	// advertises without a certificate: some control planes grant the name only then.
	certNameTimeout = 10 * time.Second
	acceptRetry     = time.Second
)

var problemNoFunnel = &towlinev1.Problem{
	Reason:   reason.FunnelNotAllowed,
	Severity: towlinev1.Notice,
	Message: "the site is served on the tailnet only: turn on HTTPS for the tailnet, " +
		"and give the device's tag the funnel attribute under nodeAttrs in the tailnet policy",
}

// A tailnet with HTTPS lets every device certify at least its own name.
var problemNoHTTPS = &towlinev1.Problem{
	Reason: reason.HTTPSNotEnabled,
	Message: "the tailnet issues no certificates: turn on HTTPS in its DNS settings, " +
		"or name a certificate of your own in spec.tls[].secretName",
}

// httpHandler serves a site.
type httpHandler struct {
	*callers
	name  string
	site  *l7.Site
	later func(time.Duration)

	generation int64
	// routedAs is the full name with which generation was applied.
	routedAs string
	spec     atomic.Pointer[towlinev1.HTTP]
	// fault is a part of spec that is not served.
	fault   error
	serving bool
	// streams is set once the site has had a listener that does not speak HTTP.
	streams atomic.Pointer[streams.Server]
	// fqdn is the site's own name, for requests to read.
	fqdn atomic.Pointer[string]

	certificates certs.Site
	keys         signingKeys
	// since is when the device first ran with this site.
	since          time.Time
	advertiseFirst bool
	listeners      map[netip.AddrPort]net.Listener
}

func newHTTPHandler(d *Device, e *towlinev1.Exposure, later func(time.Duration)) *httpHandler {
	h := &httpHandler{
		callers:    newCallers(d, e),
		name:       e.Name,
		later:      later,
		generation: -1,
		listeners:  map[netip.AddrPort]net.Listener{},
	}
	h.site = d.web.NewSite(e.Name, h.certificate)
	h.site.PresentToBackends(h.clientCertificate)
	if e.Spec.HTTP.APIServer != "" {
		h.site = d.web.NewHandlerSite(e.Name, h.certificate, h.serveAPI)
		_, _ = d.apiServer() // This starts its counters. Requests show a failure.
	}
	return h
}

func (h *httpHandler) update(e *towlinev1.Exposure, device *node.Status) handlerState {
	h.apply(e)
	var out handlerState
	spec := e.Spec.HTTP
	out.tcpPorts, out.udpPorts = spec.Ports(corev1.ProtocolTCP), spec.Ports(corev1.ProtocolUDP)
	h.followLeader(spec)
	wasServing := h.serving
	h.assess(e, spec, device, &out)
	h.followKeys(e, wasServing, &out)
	if h.fault != nil {
		out.Problem = wire.Worst(out.Problem, &towlinev1.Problem{Reason: reason.RouteNotApplied,
			Severity: towlinev1.Notice, Message: "part of the site is not served: " + h.fault.Error()})
	}
	if h.service == "" {
		h.updateFunnelAndPodPorts(e, device, &out)
	}
	return out
}

// followLeader has the operator's Lease read ahead of the first request to an endpoint. Where the
// cluster IP will not do it keeps that up, as a request after a quiet time must find its Pod too.
func (h *httpHandler) followLeader(spec *towlinev1.HTTP) {
	if spec.Site == nil {
		return
	}
	var needed bool
	sessions := hasSessions(spec)
	for _, backend := range spec.Site.Backends {
		if len(backend.Endpoints) > 0 {
			h.host.Cluster.Leader.Active()
		}
		needed = needed || (sessions || backend.NeedsEndpoints()) && len(backend.Endpoints) > 0
	}
	if needed {
		h.later(cluster.LeaderInterval)
		if relayed := h.streams.Load(); relayed != nil {
			relayed.EndStrays()
		}
	}
}

// assess says whether the site can serve, which depends on its certificates.
func (h *httpHandler) assess(e *towlinev1.Exposure, spec *towlinev1.HTTP, device *node.Status, out *handlerState) {
	certificate := h.updateCertificates(e, spec, device)
	certified, bare := kindsOf(spec)
	if !certified {
		certificate = certs.State{ReadingForBackends: certificate.ReadingForBackends}
	}
	if certificate.ReadingForBackends {
		h.later(time.Second) // A read that ends in the State last announced is not announced again.
	}
	secure := !certificate.Expiry.IsZero()
	out.CertificateExpiry, out.NextOrder, out.Problem = certificate.Expiry, certificate.NextOrder, certificate.Problem
	if p := out.Problem; p.Blocks() && p.Reason == reason.CertificateNameNotGranted && device.Running && len(device.CertDomains) == 0 {
		out.Problem = problemNoHTTPS
	}
	// A certificate that is only being read is worth the moment's wait, unless clients are here already.
	if h.serving && bare || !h.loading(certificate) {
		out.Serving = secure || bare
		out.advertise = out.Serving || !e.Status.Routed && spec.ServesOwnName() && h.nameOverdue(device)
	}
	h.serving = out.Serving
	if secure {
		h.advertiseFirst = false
	}
}

func (h *httpHandler) updateCertificates(e *towlinev1.Exposure, spec *towlinev1.HTTP, device *node.Status) certs.State {
	h.certificates.Certificates, h.certificates.Device = e.Status.Certificates, h.service == "" && !h.noACME.Load() && spec.ServesOwnName()
	h.certificates.Retry, h.certificates.Uses = spec.RetryCertificate, usesOf(e)
	if h.service != "" {
		h.certificates.FQDN = e.Status.FQDN
	} else if device.FQDN != "" {
		h.certificates.FQDN = device.FQDN
	}
	h.fqdn.Store(new(h.certificates.FQDN))
	h.certs.Set(h.name, h.certificates)
	return h.certs.State(h.name)
}

// loading reports whether a certificate exists and has not been read yet.
func (h *httpHandler) loading(state certs.State) bool {
	exists := slices.ContainsFunc(h.certificates.Certificates, func(c towlinev1.Certificate) bool {
		return c.Hash != "" && (c.CopyOf == nil || h.certificates.Uses[*c.CopyOf] != towlinev1.ForBackends)
	})
	pending := state.Problem == nil || state.Problem.Reason == reason.CertificatePending
	return exists && pending && state.Expiry.IsZero() || state.ReadingForBackends && !h.serving
}

// nameOverdue stays true once it is, since withdrawing could lose the name again.
func (h *httpHandler) nameOverdue(device *node.Status) bool {
	if h.advertiseFirst || !device.Running || device.CertDomains[h.certificates.FQDN] {
		return h.advertiseFirst
	}
	if h.since.IsZero() {
		h.since = time.Now()
	}
	if remaining := h.host.Scale.Of(certNameTimeout) - time.Since(h.since); remaining > 0 {
		h.later(remaining)
		return false
	}
	h.advertiseFirst = true
	return true
}

// updateFunnelAndPodPorts opens and shuts the ways in that only a device of its own has.
func (h *httpHandler) updateFunnelAndPodPorts(e *towlinev1.Exposure, device *node.Status, out *handlerState) {
	// A device in the pool opens Funnel only once it has moved to a Pod of its own.
	spec := e.Spec.HTTP
	public := spec.Funnel && wire.AssignmentOf(e).Pod == ""
	h.node.SetFunnel(public)
	out.Serving = out.Serving && device.FunnelOpen == public
	if spec.Funnel && device.Running && !device.FunnelAllowed {
		out.Problem = wire.Worst(out.Problem, problemNoFunnel)
	}

	var wanted []netip.AddrPort
	for _, ip := range h.host.PodIPs {
		for _, port := range out.tcpPorts {
			if spec.OnPodIP {
				wanted = append(wanted, netip.AddrPortFrom(ip, port))
			}
		}
	}
	if err := h.listen(wanted); err != nil {
		h.later(acceptRetry)
		out.Problem = wire.Worst(out.Problem,
			&towlinev1.Problem{Reason: reason.PortUnavailable, Severity: towlinev1.Notice, Message: err.Error()})
	}
}

func (h *httpHandler) listen(wanted []netip.AddrPort) error {
	for at, listener := range h.listeners {
		if !slices.Contains(wanted, at) {
			_ = listener.Close()
			delete(h.listeners, at)
		}
	}
	for _, at := range wanted {
		if h.listeners[at] != nil {
			continue
		}
		listener, err := net.Listen("tcp", at.String())
		if err != nil {
			return fmt.Errorf(
				"the site is not served to cluster clients: %w; check that the Pod has the sysctl net.ipv4.ip_unprivileged_port_start=0", err)
		}
		h.listeners[at] = listener
		go h.accept(listener, at.Port())
	}
	return nil
}

func (h *httpHandler) accept(listener net.Listener, port uint16) {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			encrypted, _ := h.site.Port(port) // A port can gain or lose TLS while it is open.
			h.site.Serve(conn, l7.Arrival{TLS: encrypted, Port: port, Origin: l7.FromCluster})
		case errors.Is(err, net.ErrClosed):
			return
		default: // such as running out of file descriptors
			time.Sleep(acceptRetry)
		}
	}
}

// retire keeps the loaded certificates, which handshakes need until close.
func (h *httpHandler) retire() {
	h.certificates.Certificates = withoutIssuer(h.certificates.Certificates)
	h.certs.Set(h.name, h.certificates)
	if h.service == "" {
		h.node.SetFunnel(false)
	}
}

func withoutIssuer(certificates []towlinev1.Certificate) []towlinev1.Certificate {
	certificates = slices.Clone(certificates)
	for i := range certificates {
		certificates[i].Issuer = ""
	}
	return certificates
}

func (h *httpHandler) close() {
	h.spec.Store(&towlinev1.HTTP{}) // Connections that are let finish get no further request to the API server.
	h.retire()
	h.certs.Remove(h.name)
	if relayed := h.streams.Load(); relayed != nil {
		relayed.Close()
	}
	for _, listener := range h.listeners {
		_ = listener.Close()
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), h.host.Scale.Of(finishTime))
		defer cancel()
		_ = h.site.Close(ctx) // an error only says that it had to cut requests short
	}()
}
