package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	mark      = "towline-probe-"
	runLength = 10
	// cleanTries outlast a rate limit that the run has provoked.
	cleanTries = 6
	cleanPause = 5 * time.Second
)

// marked matches the name of what any run has made: the mark, the run and the step.
var marked = regexp.MustCompile(fmt.Sprintf(`^%s[a-z2-7]{%d}-[0-9]+-`, mark, runLength))

// Removal is what a cleanup has done.
type Removal struct {
	Devices, Keys, Services int
	// Failure is "" if nothing is left.
	Failure string
}

// endStep frees the quota for the next step. What it cannot remove is left to Clean.
func (p *Probe) endStep(ctx context.Context) {
	for _, m := range p.machines {
		if m.close(); m.id != "" {
			_ = p.plane.DeleteDevice(ctx, m.id)
		}
	}
	p.machines = nil
	_ = p.removeAddresses(ctx, &Removal{})
}

// Clean removes what any run has made, even if ctx has ended.
func (p *Probe) Clean(ctx context.Context) (removed Removal) {
	ctx = context.WithoutCancel(ctx)
	for try := 1; ; try++ {
		err := errors.Join(p.removeAddresses(ctx, &removed), p.removeDevices(ctx, &removed), p.removeKeys(ctx, &removed))
		if err == nil {
			return removed
		}
		if try == cleanTries || tailnet.Denied(err) {
			removed.Failure = p.private.redact(err.Error())
			return removed
		}
		pause := p.Scale.Of(cleanPause * time.Duration(try))
		if failure, ok := errors.AsType[*tailnet.Error](err); ok {
			pause = max(pause, min(failure.RetryAfter, patience))
		}
		fmt.Fprintln(p.Progress, "Not all could be removed: trying again in", pause.Round(time.Second))
		_ = wait.Sleep(ctx, pause) // The context does not end.
	}
}

// removeEach goes on after a failure, and gives the first.
func removeEach[T any](ctx context.Context, count *int,
	list func(context.Context) ([]T, error), ours func(T) bool, remove func(T) error) error {
	items, first := list(ctx)
	for _, item := range items {
		if !ours(item) {
			continue
		}
		if err := remove(item); err == nil {
			*count++
		} else if first == nil {
			first = err
		}
	}
	return first
}

func (p *Probe) removeDevices(ctx context.Context, removed *Removal) error {
	// A person's device has no tag, whatever it is called.
	ours := func(d tailnet.Device) bool { return marked.MatchString(d.Name) && len(d.Tags) > 0 }
	return removeEach(ctx, &removed.Devices, p.plane.Devices, ours, func(d tailnet.Device) error { return p.plane.DeleteDevice(ctx, d.ID) })
}

func (p *Probe) removeKeys(ctx context.Context, removed *Removal) error {
	ours := func(k tailnet.Key) bool { return marked.MatchString(k.Description) }
	return removeEach(ctx, &removed.Keys, p.plane.Keys, ours, func(k tailnet.Key) error { return p.plane.DeleteKey(ctx, k.ID) })
}

func (p *Probe) removeAddresses(ctx context.Context, removed *Removal) error {
	if !p.onHeadscale() && p.noServices != "" {
		return nil
	}
	ours := func(a tailnet.SharedAddress) bool { return marked.MatchString(a.Name) }
	return removeEach(ctx, &removed.Services, p.plane.SharedAddresses, ours, func(a tailnet.SharedAddress) (err error) {
		if a.Local {
			for _, owner := range a.Owners {
				err = errors.Join(err, p.plane.Release(ctx, a.Name, owner))
			}
			return err
		}
		got, err := p.api.call(ctx, http.MethodDelete, servicePath(a.Name), nil)
		if err == nil && !got.ok() && got.status != http.StatusNotFound {
			err = fmt.Errorf("cannot delete Service %s: the control plane answers %s", a.Name, got)
		}
		return err
	})
}
