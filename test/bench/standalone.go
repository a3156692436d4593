package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	answerTime     = "apply to first answer, s"
	exposureMemory = "proxies' MiB/exposure"
	operatorMemory = "operator's MiB"
)

func (t *trial) firstAnswer(ctx context.Context) error {
	name := newName("web")
	return t.profiled(ctx, func() error {
		start := time.Now()
		if err := t.expose(ctx, standaloneService(name, "")); err != nil {
			return err
		}
		answered, err := firstSuccess(ctx, t.laptop.HTTP, "http://"+t.fqdn(name))
		t.record(answerTime, answered.Sub(start).Seconds())
		return err
	})
}

// firstSuccess returns when the app first answered. Attempts overlap, so that one whose SYN was
// lost does not hide an answer for as long as TCP backs off.
func firstSuccess(ctx context.Context, from *http.Client, url string) (time.Time, error) {
	const interval, attemptTimeout = 25 * time.Millisecond, 2 * time.Second
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan time.Time, 1)
	for ticks := time.Tick(interval); ; {
		select {
		case at := <-answered:
			return at, nil
		case <-ctx.Done():
			return time.Time{}, fmt.Errorf("%s has not answered: %w", url, ctx.Err())
		case <-ticks:
		}
		attempts.Go(func() {
			attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
			defer cancel()
			if _, err := ask(attempt, from, url); err == nil {
				select {
				case answered <- time.Now():
				default:
				}
			}
		})
	}
}

// settling is the pause in which what started last finishes its start.
func (s sizes) settling() time.Duration { return s.rest / 6 }

// standaloneMemory charges the exposures with all of their proxies' memory, the pool's base included.
func (t *trial) standaloneMemory(ctx context.Context) error {
	return t.profiled(ctx, func() error {
		err := forEach(ctx, t.standalone, func(ctx context.Context, _ int) error {
			svc := standaloneService(newName("web"), "")
			if err := t.cluster.Client.Create(ctx, svc); err != nil {
				return err
			}
			return awaitAnswer(ctx, t.laptop.HTTP, "http://"+t.fqdn(svc.Name))
		})
		if err := errors.Join(err, pause(ctx, t.settling())); err != nil {
			return err
		}
		proxies, proxyErr := t.memory(ctx, proxyPods)
		operator, operatorErr := t.memory(ctx, operatorPods)
		t.record(exposureMemory, proxies/mebibyte/float64(t.standalone))
		t.record(operatorMemory, operator/mebibyte)
		return errors.Join(proxyErr, operatorErr)
	})
}
