package uninstall

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// offlinePatience is how long a control plane gets to notice that a proxy has stopped.
	offlinePatience = 3 * time.Minute
	offlinePoll     = 3 * time.Second
)

// awaitOffline comes after the proxies have stopped. A device that stays online
// runs in another cluster, of which this one is a copy, as after a restore. All
// that the install has in its tailnets is then that cluster's too.
func (p *Plan) awaitOffline(ctx context.Context) error {
	online := p.online()
	if len(online) > 0 {
		p.say("      waiting up to %s for the control plane to show the devices as offline", p.offlinePatience)
	}
	for deadline := time.Now().Add(p.offlinePatience); len(online) > 0 && time.Now().Before(deadline); online = p.online() {
		if err := wait.Sleep(ctx, offlinePoll); err != nil {
			return err
		}
		p.readShares(ctx)
	}
	if len(online) == 0 {
		return ctx.Err()
	}
	if !p.Abandon {
		return fmt.Errorf("nothing was removed from a tailnet, as these are online although no proxy runs here: %s\n"+
			"If this cluster was restored from another that still runs, pass --abandon-tailnet to leave the tailnets alone. "+
			"Otherwise stop what runs them",
			strings.Join(online, ", "))
	}
	p.say("      another cluster runs %s, so nothing is removed from a tailnet", strings.Join(online, ", "))
	for i := range p.shares {
		s := &p.shares[i]
		for _, r := range s.resources {
			s.stranded = append(s.stranded, r.text)
		}
		s.resources, s.inUse = nil, true
	}
	return nil
}

// online lists the install's devices that are online.
func (p *Plan) online() (devices []string) {
	for _, s := range p.shares {
		for _, r := range s.resources {
			if r.online {
				devices = append(devices, r.text)
			}
		}
	}
	return devices
}
