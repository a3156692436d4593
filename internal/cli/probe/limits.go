package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// How far each limit is tried. A pool restarts 60 devices at once, and the published allowance of Services is 10.
const (
	mostRestarts    = 60
	mostNewDevices  = 20
	mostNewServices = 25
	mostCalls       = 300
)

const needsProvoking = "it provokes a rate limit that others may then meet: pass --provoke-limits"

// untilLimited repeats a request until it is answered with 429, and then sits that out for the sake of the next step.
func (p *Probe) untilLimited(ctx context.Context, most int, what string, try func(i int) (reply, error)) (string, error) {
	start := time.Now()
	for i := range most {
		if p.stopped() {
			return "", errInterrupted
		}
		switch got, err := try(i); {
		case got.status == http.StatusTooManyRequests:
			seen := fmt.Sprintf("after %d %s in %s, the answer is %s", i, what, time.Since(start).Round(time.Millisecond), p.quote(got))
			seconds, _ := strconv.Atoi(got.retryAfter)
			_ = p.pause(ctx, p.Scale.Of(min(time.Duration(seconds)*time.Second, patience))) // What was seen holds either way.
			return seen, nil
		case err != nil:
			return "", fmt.Errorf("after %d %s: %w", i, what, err)
		case !got.ok():
			return "", fmt.Errorf("after %d %s, the answer is %s", i, what, got)
		}
	}
	return open("no limit was met by %d %s in %s, one after the other", most, what, time.Since(start).Round(time.Millisecond))
}

func (p *Probe) knownRegistrations(ctx context.Context) (string, error) {
	if !p.ProvokeLimits {
		return open(needsProvoking)
	}
	m, err := p.join(ctx, p.prefix()+"known")
	if err != nil {
		return "", err
	}
	seen, err := p.untilLimited(ctx, mostRestarts, "logins of a known device", func(int) (reply, error) { return m.register(ctx, "") })
	return "yes: " + seen, err
}

func (p *Probe) newRegistrations(ctx context.Context) (string, error) {
	if !p.ProvokeLimits || !p.UseQuota {
		return open("it provokes a rate limit, and adds up to %d tagged devices: pass --provoke-limits and --use-quota", mostNewDevices)
	}
	// Their IDs would cost a listing each, so they are removed by name.
	defer func() { _ = p.removeDevices(ctx, &Removal{}) }()
	return p.untilLimited(ctx, mostNewDevices, "new devices", func(i int) (reply, error) {
		_, got, err := p.register(ctx, fmt.Sprint(p.prefix(), "new", i))
		return got, err
	})
}

func (p *Probe) rateLimit(ctx context.Context) (string, error) {
	if !p.ProvokeLimits {
		return open(needsProvoking)
	}
	m, err := p.join(ctx, p.prefix()+"read")
	if err != nil {
		return "", err
	}
	path := "/device/" + m.id
	if p.onHeadscale() {
		path = "/node/" + m.id
	}
	return p.untilLimited(ctx, mostCalls, "reads of a device", func(int) (reply, error) { return p.api.call(ctx, http.MethodGet, path, nil) })
}

func (p *Probe) serviceQuota(ctx context.Context) (string, error) {
	switch {
	case p.noServices != "":
		return open("%s", p.noServices)
	case !p.UseQuota:
		return open("it fills the quota for a moment, in which no other Service can be made: pass --use-quota")
	}
	existing, err := p.plane.SharedAddresses(ctx)
	if err != nil {
		return "", err
	}
	for i := range mostNewServices {
		if p.stopped() {
			return "", errInterrupted
		}
		name := fmt.Sprint(p.prefix(), "quota", i)
		switch got, err := p.api.call(ctx, http.MethodPut, servicePath(name), p.unownedService(name)); {
		case err != nil:
			return "", err
		case got.passing():
			return open("with %d Services the next is answered with %s, which may pass", len(existing)+i, p.quote(got))
		case !got.ok() && i == 0:
			return open("with %d Services the next is refused with %s, and none was made to show that the quota is why",
				len(existing), p.quote(got))
		case !got.ok():
			_, err := p.plane.Claim(ctx, p.claim(name))
			return fmt.Sprintf("with %d Services the next is refused with %s, which Towline takes for %s",
				len(existing)+i, p.quote(got), kindOf(err)), nil
		}
	}
	return open("no quota was met up to %d Services", len(existing)+mostNewServices)
}

func (p *Probe) claim(name string) tailnet.Claim {
	return tailnet.Claim{Name: name, Owner: mark + p.run, Tags: []string{p.Tag}, TCPPorts: []uint16{443}}
}

// kindOf gives the reason that an object would show.
func kindOf(err error) string {
	if failure, ok := errors.AsType[*tailnet.Error](err); ok {
		return string(failure.Kind)
	}
	return "a success"
}
