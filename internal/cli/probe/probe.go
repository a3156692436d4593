// Package probe runs the contract suite against a user's tailnet, and asks its control plane what
// no documentation answers. All that it makes has a name by which a later run can tell and remove it.
package probe

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"tailscale.com/net/tsaddr"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/contracttest"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// stepTimeout bounds one case or question.
	stepTimeout = 10 * time.Minute
	// patience is for what must come, and promptly for what may never: a proxy waits as long for a Service's name.
	patience = 2 * time.Minute
	promptly = 10 * time.Second
	interval = 500 * time.Millisecond
)

// Options say which tailnet is probed, and how far.
type Options struct {
	// LoginServer is the control plane's URL.
	LoginServer string
	// ClientID and ClientSecret are an OAuth client. Without one, APIKey is Headscale's.
	ClientID             string
	ClientSecret, APIKey tailnet.Secret
	// CA is, in PEM, a private authority of the server.
	CA string
	// Tag is that of all that is made. OtherTag, for retagging, may be the same.
	Tag, OtherTag string
	// UseQuota and ProvokeLimits allow the questions that others in the tailnet may feel.
	UseQuota, ProvokeLimits bool
	// Resolver, if valid, is asked for CAA records.
	Resolver netip.AddrPort
	// Scale shortens the clients' pauses, and the time between two looks at something.
	Scale wait.Scale
	// Progress gets a line for each step.
	Progress io.Writer
}

// Probe is one run.
type Probe struct {
	Options
	api   api
	plane tailnet.ControlPlane
	// window is how long to wait for what may never come.
	window time.Duration
	// spare is a range that nothing in the tailnet has or routes, if there is one.
	spare netip.Prefix
	// noServices says why Tailscale Services cannot be made, or is "".
	noServices string
	private    redactor

	// run and steps make up the prefix of the present step, whose machines these are.
	run      string
	steps    int
	machines []*machine
	// interrupted is closed when the user wants no more.
	interrupted <-chan struct{}
}

// Connect checks the credential, and changes nothing.
func Connect(ctx context.Context, opts Options) (*Probe, error) {
	p := &Probe{Options: opts, window: promptly, run: strings.ToLower(rand.Text()[:runLength])}
	var err error
	if p.api, err = newAPI(opts); err != nil {
		return nil, err
	}
	if p.plane, err = p.Connect(); err != nil {
		return nil, err
	}
	// The client comes first, as it sends no key to a server that is not Headscale.
	devices, err := p.plane.Devices(ctx)
	if err != nil {
		return nil, err
	}
	p.private = newRedactor(opts, devices)
	if p.onHeadscale() {
		p.noServices, p.spare, p.api.token = "Headscale has no Services", spareRange(devices), opts.APIKey
		p.plane, err = p.Connect() // It allocates from the range.
		return p, err
	}
	if p.api, _, err = p.logIn(ctx, ""); err != nil {
		return nil, err
	}
	listing, err := p.api.call(ctx, "GET", servicesPath, nil)
	switch {
	case err != nil, listing.ok():
	case listing.passing():
		err = fmt.Errorf("cannot list Services: the control plane answers %s; try again later", listing)
	default:
		p.noServices = "asked for its Services, the control plane answers " + p.quote(listing)
	}
	return p, err
}

func (p *Probe) onHeadscale() bool { return p.ClientID == "" }

// spareRange looks from the end of Tailscale's range, which Headscale gives out last.
func spareRange(devices []tailnet.Device) netip.Prefix {
	for third := byte(255); third > 0; third-- {
		spare := netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 127, third, 248}), 30)
		routed := func(route netip.Prefix) bool { return !tsaddr.IsExitRoute(route) && route.Overlaps(spare) }
		if !slices.ContainsFunc(devices, func(d tailnet.Device) bool {
			return slices.ContainsFunc(d.Addresses, spare.Contains) || slices.ContainsFunc(d.AdvertisedRoutes, routed)
		}) {
			return spare
		}
	}
	return netip.Prefix{}
}

// Run removes what earlier runs have left, asks the questions, runs the suite, and removes
// what it has made. When ctx ends, it finishes the present step and goes straight to that.
func (p *Probe) Run(ctx context.Context) *Report {
	p.interrupted = ctx.Done()
	report := &Report{Server: p.describeServer(ctx), Earlier: p.Clean(ctx)}
	report.Questions = make([]Answer, len(questions))
	askAll := func(provoking bool) {
		for i, q := range questions {
			if q.provokes == provoking {
				report.Questions[i] = p.ask(ctx, q)
			}
		}
	}
	// The first question needs listings that are still empty, and a rate limit would spoil all that comes after it.
	askAll(false)
	for _, c := range contracttest.Cases {
		report.Contract = append(report.Contract, p.runCase(ctx, c))
	}
	askAll(true)
	report.Removed, report.Interrupted = p.Clean(ctx), ctx.Err() != nil
	return report
}

var errInterrupted = contracttest.Skip("the run was interrupted")

// step runs with a prefix of its own. No call is cut short, as a write might then take effect after the last removal.
func (p *Probe) step(ctx context.Context, title string, run func(context.Context) error) error {
	if ctx.Err() != nil {
		return errInterrupted
	}
	fmt.Fprintln(p.Progress, title)
	p.steps++
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	defer p.endStep(ctx)
	err := run(ctx)
	if tailnet.Is(err, tailnet.QuotaReached) {
		return contracttest.Skip("the tailnet has no room for one more Service")
	}
	return err
}

func (p *Probe) prefix() string { return fmt.Sprintf("%s%s-%d-", mark, p.run, p.steps) }

func (p *Probe) runCase(ctx context.Context, c contracttest.Case) Result {
	err := p.step(ctx, "Checking that "+c.Name, func(ctx context.Context) error {
		switch {
		case c.Claims && !p.onHeadscale() && p.noServices != "":
			return contracttest.Skip(p.noServices)
		case c.Claims && p.onHeadscale() && !p.spare.IsValid():
			return contracttest.Skip("the tailnet's devices have or route all addresses that could be tried")
		}
		return c.Run(ctx, contracttest.Setup{Tailnet: p, Plane: p.plane, Prefix: p.prefix(), Tag: p.Tag, OtherTag: p.OtherTag, Range: p.spare})
	})
	if skip, skipped := errors.AsType[contracttest.Skip](err); skipped {
		return Result{c.Name, Skipped, string(skip)}
	} else if err != nil {
		return Result{c.Name, Failed, p.private.redact(err.Error())}
	}
	return Result{Name: c.Name, Outcome: Passed}
}

// await gives how long it took for something to hold, and false if it did not within the limit.
func (p *Probe) await(ctx context.Context, limit time.Duration, holds func() (bool, error)) (time.Duration, bool, error) {
	for start := time.Now(); ; {
		late := time.Since(start) > limit
		if held, err := holds(); held || late || err != nil {
			return time.Since(start).Round(10 * time.Millisecond), held, err
		}
		if err := p.pause(ctx, p.Scale.Of(interval)); err != nil {
			return 0, false, err
		}
	}
}

// pause also ends when the user interrupts.
func (p *Probe) pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-p.interrupted:
		return errInterrupted
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Probe) stopped() bool {
	select {
	case <-p.interrupted:
		return true
	default:
		return false
	}
}
