// Package compat tests that Towline's schemas for the tailscale.com kinds accept,
// refuse and default the same objects as those of Tailscale's operator.
package compat
