package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	medianDowntime  = "median device's time down, s"
	longestDowntime = "last device's time down, s"
	restartMemory   = "Pod's peak MiB"
	restartCost     = "Pod's CPU until it has settled, s"
)

var poolCrashRow = row{
	name: "headscale-pool-crash", subjects: []subject{pooled}, onHeadscale: true, lonePool: true, lifetime: perRow,
	prepare: (*trial).fillPool, run: (*trial).crashPool,
	describe: func(s sizes) string {
		return fmt.Sprintf("A Pod of the pool with %d devices on Headscale is killed, and starts again", s.pool)
	},
}

func pooledName(i int) string { return fmt.Sprint("pooled", i) }

func (t *trial) fillPool(ctx context.Context) error {
	return forEach(ctx, t.pool, func(ctx context.Context, i int) error {
		return t.cluster.Client.Create(ctx, standaloneService(pooledName(i), ""))
	})
}

func (t *trial) crashPool(ctx context.Context) error {
	// The client has a session with each device when the Pod dies.
	if _, err := t.awaitPooled(ctx, time.Now()); err != nil {
		return err
	}
	pods, err := t.pods(ctx, proxyPods)
	if err := errors.Join(err, pause(ctx, t.settling())); err != nil {
		return err
	}
	killed := time.Now()
	if err := t.cluster.Agent.Kill(pods[0].Namespace, pods[0].Name, ""); err != nil {
		return err
	}
	var settled atomic.Bool
	var peak float64
	var scale sync.WaitGroup
	scale.Go(func() {
		for ; !settled.Load(); time.Sleep(250 * time.Millisecond) {
			if process, err := t.processesOf(pods...); err == nil { // There is none at first.
				now, _ := process.PSS()
				peak = max(peak, now)
			}
		}
	})
	down, err := t.awaitPooled(ctx, killed)
	err = errors.Join(err, pause(ctx, t.settling()))
	settled.Store(true)
	scale.Wait()
	process, findErr := t.processesOf(pods...)
	if err := errors.Join(err, findErr); err != nil {
		return err
	}
	cpu, err := process.CPU()
	t.record(medianDowntime, down[len(down)/2].Seconds())
	t.record(longestDowntime, down[len(down)-1].Seconds())
	t.record(restartMemory, peak/mebibyte)
	t.record(restartCost, cpu.Seconds())
	return err
}

// awaitPooled asks every device until it answers, and gives the times at which they did, in order.
func (t *trial) awaitPooled(ctx context.Context, since time.Time) ([]time.Duration, error) {
	const retryPause = 100 * time.Millisecond
	from, times := t.newConnections(synRepeat), make([]time.Duration, t.pool)
	var clients errgroup.Group
	for i := range times {
		clients.Go(func() error {
			for {
				_, err := ask(ctx, from, "http://"+t.fqdn(pooledName(i)))
				if times[i] = time.Since(since); err == nil || pause(ctx, retryPause) != nil {
					return err
				}
			}
		})
	}
	err := clients.Wait()
	slices.Sort(times)
	return times, err
}
