package node

import (
	"errors"
	"os"
	"testing"

	"github.com/tailscale/wireguard-go/tun"
)

type unreadableTUN struct {
	tun.GRODevice
	err error
}

func (d unreadableTUN) Read([][]byte, []int, int) (int, error) { return 0, d.err }

func TestOnlyAClosedTUNDeviceStopsWireGuard(t *testing.T) {
	for err, want := range map[error]error{os.ErrClosed: os.ErrClosed, errors.New("packet is too short"): nil} {
		if _, got := (sideDoor{unreadableTUN{err: err}}).Read(nil, nil, 0); !errors.Is(got, want) {
			t.Errorf("%v: got %v, want %v", err, got, want)
		}
	}
}
