package main

import (
	"context"
	"errors"
	"fmt"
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
		// A request that came before the device could hear it would start a WireGuard handshake
		// that is tried again only after five seconds. A ping starts none.
		err := firstSuccess(ctx, func(ctx context.Context) error {
			_, err := t.ping(ctx, t.fqdn(name))
			return err
		})
		if err != nil {
			return fmt.Errorf("ping %s: %w", name, err)
		}
		err = firstSuccess(ctx, func(ctx context.Context) error {
			_, err := ask(ctx, t.laptop.HTTP, "http://"+t.fqdn(name))
			return err
		})
		t.record(answerTime, time.Since(start).Seconds())
		return err
	})
}

// firstSuccess returns as soon as an attempt succeeds. Attempts overlap, so that one whose packet
// was lost does not hide an answer until it times out.
func firstSuccess(ctx context.Context, attempt func(context.Context) error) error {
	const interval, attemptTimeout = 10 * time.Millisecond, 2 * time.Second
	trying, succeed := context.WithCancel(ctx)
	defer succeed()
	for trying.Err() == nil {
		go func() {
			ctx, cancel := context.WithTimeout(trying, attemptTimeout)
			defer cancel()
			if attempt(ctx) == nil {
				succeed()
			}
		}()
		_ = pause(trying, interval) // the loop's condition looks at it
	}
	return ctx.Err()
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
