package node

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/towline-k8s/towline/lab/node/bwrap"
)

// The pause between the extra probes before a first success grows from one of these to the other.
const (
	minEagerPause = 25 * time.Millisecond
	maxEagerPause = 500 * time.Millisecond
)

// runProbes keeps Started and Ready up to date, and raises unhealthy if the container must restart.
func (c *container) runProbes(ctx context.Context, process *bwrap.Process, unhealthy signal) {
	began := time.Now()
	follow := func(kind string, probe *corev1.Probe, eager bool, verdict func(healthy bool) (carryOn bool)) {
		p := prober{probe: probe, eager: eager, check: func(ctx context.Context) error { return c.runProbe(ctx, process, probe.ProbeHandler) }}
		p.run(ctx, began, func(err error) bool {
			if err != nil {
				c.worker.note("the %s probe of container %s failed: %v", kind, c.spec.Name, err)
			}
			return verdict(err == nil)
		})
	}
	healthy := c.postStart(ctx, process)
	if probe := c.spec.StartupProbe; healthy && probe != nil {
		follow("startup", probe, true, func(ok bool) bool { healthy = ok; return false })
	}
	if !healthy || ctx.Err() != nil {
		unhealthy.raise()
		return
	}
	c.edit(func(s *corev1.ContainerStatus) {
		s.Started, s.Ready = ptr.To(true), c.spec.ReadinessProbe == nil && (!c.init || isSidecar(c.spec))
	})
	c.started.raise()
	var probes sync.WaitGroup
	defer probes.Wait()
	if probe := c.spec.ReadinessProbe; probe != nil {
		probes.Go(func() {
			follow("readiness", probe, true, func(ok bool) bool {
				c.edit(func(s *corev1.ContainerStatus) { s.Ready = ok })
				return true
			})
		})
	}
	if probe := c.spec.LivenessProbe; probe != nil {
		follow("liveness", probe, false, func(ok bool) bool {
			if !ok {
				unhealthy.raise()
			}
			return ok
		})
	}
}

func (c *container) postStart(ctx context.Context, process *bwrap.Process) bool {
	if c.spec.Lifecycle == nil || c.spec.Lifecycle.PostStart == nil {
		return true
	}
	err := c.runHook(ctx, process, c.spec.Lifecycle.PostStart)
	if err != nil {
		c.worker.note("the postStart hook of container %s failed: %v", c.spec.Name, err)
	}
	return err == nil
}

// prober applies a probe's timing and thresholds to a check.
type prober struct {
	probe *corev1.Probe
	check func(context.Context) error
	// eager adds checks between the periodic ones until one succeeds. Their failures do not count.
	eager bool
}

// run calls report each time that a threshold is reached, until report returns false or ctx ends.
func (p prober) run(ctx context.Context, began time.Time, report func(error) (carryOn bool)) {
	period := seconds(p.probe.PeriodSeconds)
	due := began.Add(seconds(p.probe.InitialDelaySeconds))
	if !p.eager && p.probe.InitialDelaySeconds == 0 {
		due = due.Add(period) // no program is live at the instant that it starts
	}
	var successes, failures int32
	for pause, eagerPause := time.Until(due), minEagerPause; sleep(ctx, pause); {
		periodic := !time.Now().Before(due)
		if periodic {
			due = time.Now().Add(period)
		}
		err := p.checkOnce(ctx)
		reached := false
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			successes, failures, p.eager = successes+1, 0, false
			reached = successes == p.probe.SuccessThreshold
		case periodic:
			successes, failures = 0, failures+1
			reached = failures == p.probe.FailureThreshold
		}
		if reached && !report(err) {
			return
		}
		if pause = time.Until(due); p.eager {
			pause, eagerPause = min(pause, eagerPause), min(eagerPause*5/4, maxEagerPause)
		}
	}
}

func (p prober) checkOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, seconds(p.probe.TimeoutSeconds))
	defer cancel()
	return p.check(ctx)
}
