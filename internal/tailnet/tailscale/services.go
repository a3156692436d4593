package tailscale

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"time"

	"tailscale.com/util/dnsname"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	servicesPath  = "/tailnet/-/vip-services"
	servicesScope = "services"
	// hostsPath is the only spelling under which the listing of hosts is documented.
	hostsPath = "/tailnet/-/services"

	// The API has no preconditions, so another cluster that read a Service
	// before our write can undo it with its own. A change to a shared Service
	// is therefore read back after settleTime, and made up to maxWrites times.
	settleTime = 500 * time.Millisecond
	maxWrites  = 5

	// changeTimeout bounds a whole Claim or Release.
	changeTimeout = 2 * time.Minute
)

// SharedAddresses lists every Tailscale Service, whoever owns it.
func (c *Client) SharedAddresses(ctx context.Context) ([]tailnet.SharedAddress, error) {
	const action = "list Tailscale Services"
	listed, err := list[service](ctx, c,
		call{operation: "list_services", action: action, scope: servicesScope, path: servicesPath, mayBeEmpty: true}, "vipServices")
	if err != nil {
		return nil, err
	}
	addresses := make([]tailnet.SharedAddress, len(listed))
	for i, svc := range listed {
		if svc.Name == "" {
			return nil, nonsense(action)
		}
		addresses[i] = svc.convert()
	}
	return addresses, nil
}

// Hosts lists the devices that offer a Tailscale Service.
func (c *Client) Hosts(ctx context.Context, name string) ([]string, error) {
	type host struct {
		ID string `json:"stableNodeID"`
	}
	hosts, err := list[host](ctx, c, call{
		operation: "list_service_hosts", action: fmt.Sprintf("list the hosts of Tailscale Service %q", servicePrefix+name),
		scope: servicesScope, path: hostsPath + "/" + url.PathEscape(servicePrefix+name) + "/devices", mayBeMissing: true,
	}, "hosts")
	var ids []string
	for _, h := range hosts {
		ids = append(ids, h.ID)
	}
	return ids, tailnet.IgnoreNotFound(err)
}

// Claim makes the claimant an owner of a Tailscale Service, creating it if
// need be, and returns the Service as it was then read back.
func (c *Client) Claim(ctx context.Context, claim tailnet.Claim) (tailnet.SharedAddress, error) {
	action := fmt.Sprintf("claim Tailscale Service %q", servicePrefix+claim.Name)
	if dnsname.ValidLabel(claim.Name) != nil || claim.Owner == "" {
		return tailnet.SharedAddress{}, tailnet.Cannot(tailnet.Invalid, action,
			"a claim needs an operator ID, and a name of 1 to 63 letters, digits and inner dashes")
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	unlock, err := c.lock(ctx, claim.Name)
	if err != nil {
		return tailnet.SharedAddress{}, interrupted(action, err)
	}
	defer unlock()

	svc, err := c.claim(ctx, action, claim)
	if err != nil {
		return tailnet.SharedAddress{}, err
	}
	if len(svc.Addrs) == 0 {
		return tailnet.SharedAddress{}, tailnet.Cannot(tailnet.Unavailable, action,
			"the control plane has given it no address yet; this is tried again")
	}
	return svc.convert(), nil
}

func (c *Client) claim(ctx context.Context, action string, claim tailnet.Claim) (*service, error) {
	current, err := c.getService(ctx, claim.Name)
	if err != nil {
		return nil, err
	}
	for range maxWrites {
		next, err := planClaim(current, claim)
		if err != nil {
			return nil, tailnet.Cannot(tailnet.Foreign, action, err.Error()+
				"; choose another hostname, or delete that Service in the admin console if it is not in use")
		}
		if next == nil {
			return current, nil
		}
		creating := current == nil
		putErr := c.putService(ctx, next)
		if creating && putErr != nil {
			putErr = c.asQuota(ctx, action, putErr)
		}
		// Creating is refused if another cluster has just done so, which only
		// a second look tells from a refusal of what we sent.
		if putErr != nil && (!creating || !tailnet.Is(putErr, tailnet.Invalid) && !tailnet.Is(putErr, tailnet.QuotaReached)) {
			return nil, putErr
		}
		if current, err = c.readBack(ctx, claim.Name, len(next.convert().Owners) > 1); err != nil {
			return nil, err
		}
		// Only a lost entry is repaired at once. Clusters that disagree on
		// tags or ports would overwrite each other without end.
		switch {
		case putErr != nil && current == nil:
			return nil, putErr
		case putErr == nil && current != nil && slices.Contains(current.convert().Owners, claim.OwnerKey()):
			return current, nil
		}
	}
	return nil, contended(action)
}

// Release removes one owner of a Tailscale Service. The last deletes it.
func (c *Client) Release(ctx context.Context, name, owner string) error {
	action := fmt.Sprintf("release Tailscale Service %q", servicePrefix+name)
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	unlock, err := c.lock(ctx, name)
	if err != nil {
		return interrupted(action, err)
	}
	defer unlock()

	current, err := c.getService(ctx, name)
	// A name that a device has, or that no Service can have, holds nothing of ours.
	if tailnet.Is(err, tailnet.NameTaken) || (tailnet.Is(err, tailnet.Invalid) && dnsname.ValidLabel(name) != nil) {
		return nil
	}
	for writes := 0; err == nil && current != nil; writes++ {
		next, last := planRelease(current, owner)
		switch {
		case last:
			return c.deleteService(ctx, name)
		case next == nil:
			return nil
		case writes == maxWrites:
			return contended(action)
		}
		if err = c.putService(ctx, next); err == nil {
			current, err = c.readBack(ctx, name, true)
		}
	}
	return err
}

// lock lets one call at a time change a Service.
func (c *Client) lock(ctx context.Context, name string) (unlock func(), err error) {
	for ended := make(chan struct{}); ; {
		other, busy := c.changing.LoadOrStore(name, ended)
		if !busy {
			return func() {
				c.changing.Delete(name)
				close(ended)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func contended(action string) error {
	return tailnet.Cannot(tailnet.Unavailable, action,
		"another writer keeps undoing the change; this is tried again, so look for other tools that manage it if this lasts")
}

// readBack first gives the writes of other owners time to land. The wait is
// jittered, so that clusters which collided once do not collide again.
func (c *Client) readBack(ctx context.Context, name string, shared bool) (*service, error) {
	if shared {
		pause := c.scale.Of(settleTime)
		if err := wait.Sleep(ctx, pause+rand.N(pause+1)); err != nil {
			return nil, interrupted(fmt.Sprintf("read Tailscale Service %q", servicePrefix+name), err)
		}
	}
	return c.getService(ctx, name)
}

// getService returns nil if there is no such Service.
func (c *Client) getService(ctx context.Context, name string) (*service, error) {
	var svc service
	action := fmt.Sprintf("read Tailscale Service %q", servicePrefix+name)
	err := c.doOn(ctx, servicesPath, servicePrefix+name, call{
		operation: "get_service", action: action, scope: servicesScope, method: http.MethodGet, out: &svc, mayBeMissing: true,
	})
	if err != nil {
		return nil, tailnet.IgnoreNotFound(err)
	}
	if svc.Name != servicePrefix+name {
		return nil, nonsense(action)
	}
	return &svc, nil
}

func (c *Client) putService(ctx context.Context, svc *service) error {
	return c.doOn(ctx, servicesPath, svc.Name, call{
		operation: "put_service", action: fmt.Sprintf("write Tailscale Service %q with tags %q", svc.Name, svc.Tags),
		scope: servicesScope, method: http.MethodPut, in: svc,
	})
}

// deleteService is not retried: by then another cluster may have joined.
func (c *Client) deleteService(ctx context.Context, name string) error {
	return tailnet.IgnoreNotFound(c.doOn(ctx, servicesPath, servicePrefix+name, call{
		operation: "delete_service", action: fmt.Sprintf("delete Tailscale Service %q", servicePrefix+name),
		scope: servicesScope, method: http.MethodDelete, mayBeMissing: true, once: true,
	}))
}
