//go:build !linux

package egress

import (
	"errors"
	"io"
	"net/netip"

	"github.com/towline-k8s/towline/internal/proxy/l4"
)

func startRedirect([]netip.Addr, *l4.Relay) (io.Closer, error) { return nil, errors.ErrUnsupported }
