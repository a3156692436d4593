package l7

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/pick"
)

// hastyDialTimeout bounds a dial while another address is left to try. The address of a
// Pod that has ended is often silent. This is long enough for one SYN to be lost.
const hastyDialTimeout = 1500 * time.Millisecond

// hastyKey marks the context of a dial that hastyDialTimeout bounds.
type hastyKey struct{}

// servicePort is what backends that share their endpoints have in common.
type servicePort struct {
	namespace, service string
	port               int32
}

// balanced is a backend's spec and the endpoints that were made of it.
type balanced struct {
	spec                 towlinev1.Backend
	endpoints, clusterIP *pick.Endpoints
}

// compileEndpoints gives all the rules that lead to a Service's port one turn and one record of failures.
func (c compiler) compileEndpoints(spec towlinev1.Backend) (balanced, error) {
	key := servicePort{spec.Namespace, spec.Service, spec.Port}
	if known, ok := c.balanced[key]; ok && known.spec.Affinity == spec.Affinity && known.spec.NodeLocal == spec.NodeLocal &&
		slices.Equal(known.spec.Addresses, spec.Addresses) && slices.Equal(known.spec.Endpoints, spec.Endpoints) {
		return known, nil
	}
	var all []netip.AddrPort
	for _, text := range slices.Concat(spec.Addresses, spec.Endpoints) {
		address, err := netip.ParseAddrPort(text)
		if err != nil {
			return balanced{}, fmt.Errorf("address %q of Service %s is not ip:port: %w", text, spec.Service, err)
		}
		all = append(all, address)
	}
	// Endpoints count only behind a cluster IP, so a backend without addresses is closed.
	made := balanced{spec: spec, endpoints: pick.NewEndpoints(all[:len(spec.Addresses)], "", spec.Affinity)}
	if len(spec.Addresses) == 1 && len(spec.Endpoints) > 0 {
		fallback := spec.Addresses[0]
		if spec.NodeLocal {
			fallback = ""
		}
		made.clusterIP, made.endpoints = made.endpoints, pick.NewEndpoints(all[1:], fallback, spec.Affinity)
	}
	c.balanced[key] = made
	return made, nil
}

// usable gives the addresses that may take a request now. The address of a Pod that has ended may pass to any other Pod.
func (b *backend) usable() *pick.Endpoints {
	if current := b.pools.endpointsCurrent; b.clusterIP != nil && current != nil && !current() {
		return b.clusterIP
	}
	return b.endpoints
}

// tryAddresses sends a request to the caller's endpoint or the next one, and to others
// for as long as none can be dialled. A failed dial has sent nothing, so this is safe for every method.
func (b *backend) tryAddresses(req *http.Request, caller netip.Addr, transport http.RoundTripper, scheme string) (*http.Response, error) {
	var resp *http.Response
	err := errNoAddress
	b.usable().TryFrom(preferredBy(req), caller, func(address string, last bool) bool {
		ctx := req.Context()
		if !last {
			ctx = context.WithValue(ctx, hastyKey{}, true)
		}
		attempt := b.begin(req, address)
		resp, err = transport.RoundTrip(addressed(ctx, req, scheme, address))
		conclude(attempt, req, err)
		return !isDialError(err) || ctx.Err() != nil
	})
	return resp, err
}

// addressed gives a copy of a request that goes to one address.
func addressed(ctx context.Context, req *http.Request, scheme, address string) *http.Request {
	attempt, target := req.WithContext(ctx), *req.URL
	target.Scheme, target.Host = scheme, address
	attempt.URL = &target
	passTrailers(attempt)
	return attempt
}
