// Package header knows the request headers that a backend takes for a proxy's
// word, and the spellings under which it may find them.
package header

import (
	"net/http"
	"net/netip"
	"slices"
)

// The reserved headers, as Spelling gives them.
var (
	reservedNames = []string{
		// The caller's identity. Other Tailscale- headers pass: its webhooks are signed in one.
		"tailscale-headers-info", "tailscale-funnel-request", "tailscale-app-capabilities", "towline-assertion",

		// The caller's address, as other proxies state it and libraries look for it.
		"via", "x-original-for", "x-originating-ip", "x-remote-ip", "x-proxyuser-ip", "x-envoy-external-address",
		"cf-connecting-ipv6", "cf-pseudo-ipv4", "cloudfront-viewer-address", "x-azure-socketip", "x-nf-client-connection-ip",

		// A path, host or scheme that frameworks prefer to the request's own.
		"x-original-url", "x-original-uri", "x-original-path", "x-rewrite-url", "x-replaced-path", "x-envoy-original-path",
		"unencoded-url", "iis-wasurlrewritten", "x-matched-path", "x-invoke-path", "script-name", "x-script-name", "path-info",
		"x-host", "x-original-host", "x-http-host-override", "x-scheme", "x-url-scheme", "x-original-proto", "front-end-https",
	}
	reservedPrefixes = []string{"tailscale-user-", "x-forwarded-"}
	// reservedEndings are names for the caller's address, alone or after any vendor's prefix.
	reservedEndings = []string{
		"forwarded", "forwarded-for", "real-ip", "client-ip", "clientip", "connecting-ip", "appengine-user-ip", "remote-addr",
	}
	// dataPrefixes begin names that a user chooses, whatever their ending. Object stores sign theirs.
	dataPrefixes = []string{"x-amz-meta-", "x-goog-meta-", "x-ms-meta-", "x-object-meta-", "impersonate-extra-"}
)

// IsReserved reports whether only the proxy may set a header, in whatever spelling.
func IsReserved(name string) bool {
	if beginsWith(name, reservedPrefixes) {
		return true
	}
	for _, ending := range reservedEndings {
		if at := len(name) - len(ending); at >= 0 && (at == 0 || spell(name[at-1]) == '-') && Spells(name[at:], ending) {
			return !beginsWith(name, dataPrefixes)
		}
	}
	return slices.ContainsFunc(reservedNames, func(reserved string) bool { return Spells(name, reserved) })
}

func beginsWith(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return len(name) >= len(prefix) && Spells(name[:len(prefix)], prefix) })
}

// IsIdentity reports whether a header is one of those that say who the caller is on the tailnet.
func IsIdentity(name string) bool {
	return IsReserved(name) && beginsWith(name, []string{"tailscale-", "towline-"})
}

// StripReserved removes the reserved fields from a caller's headers or trailers.
func StripReserved(h http.Header) {
	for name := range h {
		if IsReserved(name) {
			delete(h, name)
		}
	}
}

// SetAddress states the caller's address, if it has one.
func SetAddress(h http.Header, caller netip.Addr) {
	if caller.IsValid() {
		h.Set("X-Forwarded-For", caller.String())
		h.Set("X-Real-IP", caller.String())
	}
}

// SetHost states the host that the caller asked for, if it named one. After an
// empty one, a backend that builds a URL would take the path's start for the host.
func SetHost(h http.Header, host string) {
	if host != "" {
		h.Set("X-Forwarded-Host", host)
	}
}
