// Package contracttest is the suite that every tailnet.ControlPlane must pass,
// each against a server of its own kind. Tests run it, and so does `towline probe`
// in a tailnet that is in use: a case sees and changes only what bears its prefix.
package contracttest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// Tailnet does what a ControlPlane cannot. A method that has no way to do it gives a Skip.
type Tailnet interface {
	// Connect makes another client, as another cluster would.
	Connect() (tailnet.ControlPlane, error)
	// AddDevice adds an authorized, offline device with the Setup's Tag, and gives its ID.
	AddDevice(ctx context.Context, hostname string, advertised ...netip.Prefix) (string, error)
	// ExpireDevice expires a device's node key.
	ExpireDevice(ctx context.Context, id string) error
	// ApproveRoute approves a route as an administrator would.
	ApproveRoute(ctx context.Context, id string, route netip.Prefix) error
	// AddForeignAddress makes a shared address that no operator owns. It is asked only of a control plane with Services.
	AddForeignAddress(ctx context.Context, name string) error
}

// Setup is where a Case runs.
type Setup struct {
	Tailnet
	// Plane is the client under test.
	Plane tailnet.ControlPlane
	// Prefix begins the name of each device, key and shared address that the Case makes, and of nothing that exists.
	Prefix string
	// Tag and OtherTag are two that the credential may grant. They can be the same.
	Tag, OtherTag string
	// Range is what clients allocate from, where the control plane has no
	// Services. It has two usable addresses, which no device has or advertises.
	Range netip.Prefix
}

// Skip is the error of a Case that cannot run on a tailnet. It says why.
type Skip string

func (s Skip) Error() string { return string(s) }

// Case is one promise of tailnet.ControlPlane.
type Case struct {
	Name string
	// Claims is true if it makes a shared address.
	Claims bool
	run    func(*run)
}

// Cases are the whole suite.
var Cases = []Case{
	{"a key is listed until it is deleted", false, keyLifecycle},
	{"a malformed tag is invalid", false, malformedTag},
	{"a device is found, changed and deleted", false, deviceLifecycle},
	{"a device shows that its key has expired", false, deviceExpiry},
	{"a device shows its approved routes", false, deviceRoutes},
	{"a claim creates and follows edits", true, claimLifecycle},
	{"clusters share an address", true, either(sharedOwnership, sharedByPinning)},
	{"a foreign address is left alone", true, either(foreignAddress, foreignRoute)},
	{"an exclusive claim has one holder", true, either(exclusiveClaim, exclusiveLifecycle)},
	{"an address that no device offers has no hosts", true, noHosts},
	{"a device's name cannot be claimed", true, nameOfDevice},
	{"concurrent claims all hold", true, concurrentClaims},
	{"a cancelled call fails with a typed error", true, cancelled},
}

// Run gives what the control plane did wrong. The caller removes what the Case has made.
func (c Case) Run(ctx context.Context, s Setup) (err error) {
	r := &run{Setup: s, ctx: ctx, site: s.Prefix + "web"}
	defer func() {
		if cause := recover(); cause != nil && cause != (ended{}) {
			panic(cause)
		}
		err = errors.Join(r.faults...)
	}()
	c.run(r)
	return nil
}

// run is one run of a Case.
type run struct {
	Setup
	ctx context.Context
	// site names the shared address.
	site   string
	faults []error
}

// ended unwinds a Case that cannot go on.
type ended struct{}

func (r *run) failf(format string, args ...any) {
	r.faults = append(r.faults, fmt.Errorf(format, args...))
}

// must ends the Case at an error.
func (r *run) must(err error) {
	if err != nil {
		r.faults = append(r.faults, err)
		panic(ended{})
	}
}

func (r *run) wantKind(what string, err error, kind tailnet.Kind) {
	if err == nil {
		r.failf("%s succeeds, want %s", what, kind)
	} else if !tailnet.Is(err, kind) {
		r.failf("%s: want %s, got: %w", what, kind, err)
	}
}

// wantEqual compares as text, in which an empty list and none are the same.
func wantEqual[T any](r *run, what string, got, want T) {
	if got, want := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); got != want {
		r.failf("%s: got %s, want %s", what, got, want)
	}
}

// own gives the part of a listing that the Case has made.
func own[T any](r *run, list func(context.Context) ([]T, error), name func(T) string) []T {
	all, err := list(r.ctx)
	r.must(err)
	return slices.DeleteFunc(all, func(item T) bool { return !strings.HasPrefix(name(item), r.Prefix) })
}

func (r *run) otherCluster() tailnet.ControlPlane {
	plane, err := r.Connect()
	r.must(err)
	return plane
}

// either picks the Case for the control plane's kind of shared address.
func either(services, routes func(*run)) func(*run) {
	return func(r *run) {
		if r.Plane.Capabilities().Services {
			services(r)
		} else {
			routes(r)
		}
	}
}

func cancelled(r *run) {
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	_, listErr := r.Plane.Devices(ctx)
	_, claimErr := r.Plane.Claim(ctx, r.claimBy("a"))
	for _, err := range []error{listErr, claimErr, r.Plane.Release(ctx, r.site, "a")} {
		r.wantKind("a cancelled call", err, tailnet.Unavailable)
		if !errors.Is(err, context.Canceled) {
			r.failf("%v does not wrap the context's error", err)
		}
	}
}
