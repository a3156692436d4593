package l7

import (
	"context"
	"mime"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/header"
)

// GrantLifetime is how long a connection keeps its caller's identity where
// access depends on it: not every change of grants is announced.
const GrantLifetime = time.Second

// Identity is who holds a tailnet address.
type Identity = access.Identity

// Caller is the client of a request.
type Caller struct {
	Origin   Origin
	Source   netip.AddrPort
	Identity Identity
}

// identityCache holds a connection's Caller, and the headers that state it.
type identityCache struct {
	mu      sync.Mutex
	valid   bool
	epoch   uint64
	since   time.Time
	caller  Caller
	headers http.Header
}

// identify gives the connection's Caller and its headers, which are shared and
// must not be changed.
func (c *conn) identify(ctx context.Context, guarded bool) (Caller, http.Header) {
	cache, epoch := &c.identity, c.site.proxy.epoch.Load()
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.valid && cache.epoch >= epoch && (!guarded || time.Since(cache.since) < GrantLifetime) {
		return cache.caller, cache.headers
	}
	caller := Caller{Origin: c.arrival.Origin, Source: c.arrival.Source}
	cache.valid, cache.epoch, cache.since = true, epoch, time.Now()
	if caller.Origin == FromTailnet && c.arrival.Identify != nil {
		if identity, err := c.arrival.Identify(ctx, caller.Source); err == nil {
			caller.Identity = identity
		} else {
			cache.valid = false
			c.site.proxy.log.V(1).Info("Caller not identified", "site", c.site.name, "source", caller.Source, "cause", err)
		}
	}
	cache.caller, cache.headers = caller, callerHeaders(caller, c.arrival.TLS)
	return cache.caller, cache.headers
}

func callerHeaders(caller Caller, encrypted bool) http.Header {
	h := http.Header{}
	header.SetAddress(h, caller.Source.Addr())
	if h.Set("X-Forwarded-Proto", "http"); encrypted {
		h.Set("X-Forwarded-Proto", "https")
	}
	if caller.Origin == FromFunnel {
		h.Set("Tailscale-Funnel-Request", "?1")
	}
	if id := caller.Identity; id.Login != "" && len(id.Tags) == 0 {
		h.Set(loginHeader, headerText(id.Login))
		h.Set("Tailscale-User-Name", headerText(id.Name))
		h.Set("Tailscale-User-Profile-Pic", headerText(id.ProfilePic))
		h.Set("Tailscale-Headers-Info", "https://tailscale.com/s/serve-headers")
	}
	return h
}

// headerText leaves printable ASCII alone, and encodes the rest by RFC 2047.
func headerText(s string) string {
	return mime.QEncoding.Encode("utf-8", strings.ToValidUTF8(s, "\uFFFD"))
}
