package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet/contracttest"
)

const (
	noScopes = "a Headscale API key has no scopes"
	// largeTailnet is the number of devices from which a listing's time says something.
	largeTailnet = 1000
)

// withScope gives the API as a client that has only one scope would see it.
func (p *Probe) withScope(ctx context.Context, scope string) (api, error) {
	if p.onHeadscale() {
		return api{}, contracttest.Skip(noScopes)
	}
	narrow, granted, err := p.logIn(ctx, scope)
	if err == nil && granted != scope {
		_, err = open("asked for a token with only the scope %s, the control plane gives one with %q", scope, p.quote(granted))
	}
	return narrow, err
}

func (p *Probe) keysByScope(ctx context.Context) (string, error) {
	narrow, err := p.withScope(ctx, "auth_keys")
	if err != nil {
		return "", err
	}
	got, err := narrow.call(ctx, http.MethodGet, keysPath+"?all=true", nil)
	if err != nil {
		return "", err
	}
	if got.passing() {
		return open("all=true is answered with %s", p.quote(got))
	}
	return "all=true is answered with " + p.quote(got), nil
}

func (p *Probe) noKeys(ctx context.Context) (string, error) {
	if p.onHeadscale() {
		return emptyListing(ctx, p.api, "/preauthkey", "preAuthKeys")
	}
	return emptyListing(ctx, p.api, keysPath+"?all=true", "keys")
}

func (p *Probe) noServicesListed(ctx context.Context) (string, error) {
	if p.noServices != "" {
		return open("%s", p.noServices)
	}
	return emptyListing(ctx, p.api, servicesPath, "vipServices")
}

func emptyListing(ctx context.Context, from api, path, field string) (string, error) {
	var fields map[string]json.RawMessage
	got, err := from.call(ctx, http.MethodGet, path, nil)
	if err == nil {
		err = got.decode(&fields)
	}
	var items []json.RawMessage
	switch listed, present := fields[field]; {
	case err != nil:
		return "", err
	case !present:
		return fmt.Sprintf("the field %s is absent", field), nil
	case json.Unmarshal(listed, &items) != nil:
		return "", fmt.Errorf("the field %s is no list", field)
	case items == nil:
		return fmt.Sprintf("the field %s is null", field), nil
	case len(items) == 0:
		return fmt.Sprintf("the field %s is an empty list", field), nil
	}
	return open("this tailnet's listing is not empty")
}

func (p *Probe) routesByScope(ctx context.Context) (string, error) {
	narrow, err := p.withScope(ctx, "devices:core")
	if err != nil {
		return "", err
	}
	m, err := p.join(ctx, p.prefix()+"router", contracttest.Route)
	if err == nil {
		err = m.update(ctx)
	}
	if err != nil {
		return "", err
	}
	_, shown, err := p.await(ctx, p.window, func() (bool, error) {
		var device struct{ AdvertisedRoutes []netip.Prefix }
		got, err := narrow.call(ctx, http.MethodGet, "/device/"+m.id+"?fields=all", nil)
		if err == nil {
			err = got.decode(&device)
		}
		return slices.Contains(device.AdvertisedRoutes, contracttest.Route), err
	})
	if !shown {
		return fmt.Sprintf("no: with only devices:core, an advertised route does not show within %s", p.window), err
	}
	return "yes: with only devices:core, an advertised route shows", err
}

func (p *Probe) listingTime(ctx context.Context) (string, error) {
	path := "/tailnet/-/devices?fields=all"
	if p.onHeadscale() {
		path = "/node"
	}
	start := time.Now()
	got, err := p.api.call(ctx, http.MethodGet, path, nil)
	took := time.Since(start).Round(time.Millisecond)
	var listing struct{ Devices, Nodes []json.RawMessage }
	if err == nil {
		err = got.decode(&listing)
	}
	count := len(listing.Devices) + len(listing.Nodes)
	seen := fmt.Sprintf("%s and %d bytes for %d devices with all fields", took, len(got.body), count)
	if err == nil && count < largeTailnet {
		return open("this tailnet has fewer than %d devices: %s", largeTailnet, seen)
	}
	return seen, err
}
