package serve

import (
	"context"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/issuer"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

var problemNoKeys = &towlinev1.Problem{Reason: reason.IssuerKeysUnavailable, Severity: towlinev1.Waiting,
	Message: "waiting for the issuer's keys in Secret " + sso.Name}

// issuerHandler serves single sign-on. It has only a shared address, so every connection comes from the tailnet.
type issuerHandler struct {
	*httpHandler
	issuer *issuer.Issuer
	// keys are the last that could be read.
	keys         atomic.Pointer[sso.Keys]
	stopWatching context.CancelFunc
}

func newIssuerHandler(d *Device, e *towlinev1.Exposure, later func(time.Duration)) *issuerHandler {
	ctx, cancel := context.WithCancel(context.Background())
	h := &issuerHandler{httpHandler: newHTTPHandler(d, e, later), stopWatching: cancel}
	h.site = d.web.NewHandlerSite(e.Name, h.certificate, h.serve)
	h.issuer = issuer.New(d.host.Cluster.ConfigMaps, func(addr netip.Addr) (access.Identity, error) {
		return h.identify(ctx, netip.AddrPortFrom(addr, 0))
	})
	go d.host.Cluster.WatchSecret(sso.Name, func(secret *corev1.Secret) {
		if keys, err := sso.ReadKeys(secret); err == nil { // The operator reports the error.
			h.keys.Store(keys)
			later(0)
		}
	}).RunWithContext(ctx)
	return h
}

func (h *issuerHandler) update(e *towlinev1.Exposure, device *node.Status) handlerState {
	out := h.httpHandler.update(e, device)
	if h.keys.Load() == nil {
		out.Serving, out.advertise, out.Problem = false, false, wire.Worst(out.Problem, problemNoKeys)
	}
	return out
}

func (h *issuerHandler) serve(w http.ResponseWriter, r *http.Request, source netip.AddrPort) {
	spec, keys, fqdn := h.spec.Load().Issuer, h.keys.Load(), h.fqdn.Load()
	if spec == nil || keys == nil || fqdn == nil {
		http.Error(w, "single sign-on is not served here now", http.StatusServiceUnavailable)
		return
	}
	h.issuer.Serve(w, r, issuer.Request{URL: "https://" + *fqdn, Spec: spec, Keys: keys, Source: source.Addr()})
}

func (h *issuerHandler) close() {
	h.stopWatching()
	h.httpHandler.close()
}
