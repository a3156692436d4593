// Package compat tests that Towline stands in for Tailscale's operator: that its
// schemas accept, refuse and default the same objects, and that every name in
// that operator's Surface is honoured or documented as a difference.
package compat
