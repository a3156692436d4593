package headscale

import (
	"context"
	"slices"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
)

const (
	// slowListing is how long a listing must take to be worth keeping.
	slowListing = 5 * time.Second
	// keptFactor times what it took is how long it is kept, which lasts until a View has the next.
	keptFactor = 5
)

type listing struct {
	devices []tailnet.Device
	until   time.Time
}

func (c *Client) keepIfSlow(devices []tailnet.Device, took time.Duration) {
	if took < slowListing {
		c.listed.Store(nil)
		return
	}
	c.listed.Store(&listing{slices.Clone(devices), time.Now().Add(keptFactor * took)})
}

// recentDevices is Devices for a claim, of which there may be hundreds. The caller must not change the result.
// What a kept listing misses shows later, as a clash.
func (c *Client) recentDevices(ctx context.Context) ([]tailnet.Device, error) {
	if kept := c.listed.Load(); kept != nil && time.Now().Before(kept.until) {
		return kept.devices, nil
	}
	return c.Devices(ctx)
}
