//go:build !linux

package kernel

import (
	"errors"
	"net/netip"
)

func openHost([]netip.Addr) (host, error) { return nil, errors.ErrUnsupported }
