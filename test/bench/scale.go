package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	bringUpTime      = "time until all have answered, s"
	apiCalls         = "API calls"
	kubernetesWrites = "of these, Kubernetes writes"
	kubernetesReads  = "of these, Kubernetes reads"
	tailnetCalls     = "of these, calls to the tailnet's API"
	operatorTime     = "operator's CPU s"
	totalMemory      = "operator's and proxies' MiB"

	// parallelism is how many objects are created, or asked for, at a time.
	parallelism = 8
)

// groupKind is a kind of exposure on a group.
type groupKind struct {
	plural, groupType string
	// prepare returns the means to make and reach such exposures in a world.
	prepare func(*world, context.Context) (groupAccess, error)
}

type groupAccess struct {
	object func(name string) client.Object
	url    func(name string) string
	from   *http.Client
}

const ingressGroup, egressGroup = "ingress", "egress"

var (
	ingresses = groupKind{"HTTPS Ingresses", ingressGroup, (*world).ingressAccess}
	egresses  = groupKind{"egress Services", egressGroup, (*world).egressAccess}
)

func (w *world) ingressAccess(context.Context) (groupAccess, error) {
	return groupAccess{
		object: func(name string) client.Object { return groupIngress(name, ingressGroup) },
		url:    func(name string) string { return "https://" + w.fqdn(name) },
		from:   w.laptop.HTTP,
	}, nil
}

// egressAccess leads from a backend's Pod to the peer.
func (w *world) egressAccess(ctx context.Context) (groupAccess, error) {
	pod, err := w.cluster.Agent.Network(namespace, firstBackend)
	if err != nil {
		return groupAccess{}, err
	}
	return groupAccess{
		object: func(name string) client.Object { return groupEgress(name, egressGroup, w.peer.FQDN) },
		url:    func(name string) string { return "http://" + name + "." + namespace + ".svc.cluster.local." },
		from:   oneShotClient(pod.DialContext),
	}, w.startPeer(ctx)
}

// startKind starts the group for a kind, and whatever else its exposures need.
func (w *world) startKind(ctx context.Context, kind groupKind) (groupAccess, error) {
	if err := w.startGroup(ctx, kind.groupType); err != nil {
		return groupAccess{}, err
	}
	return kind.prepare(w, ctx)
}

// fill creates n exposures, and then fetches each until it has answered once.
func (w *world) fill(ctx context.Context, access groupAccess, n int) error {
	names := make([]string, n)
	err := forEach(ctx, n, func(ctx context.Context, i int) error {
		names[i] = newName("app")
		return w.cluster.Client.Create(ctx, access.object(names[i]))
	})
	if err != nil {
		return err
	}
	return forEach(ctx, n, func(ctx context.Context, i int) error { return awaitAnswer(ctx, access.from, access.url(names[i])) })
}

// forEach does n things, a few at a time, and stops at the first that fails.
func forEach(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	var done atomic.Int64
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error {
			err := do(running, i)
			if err == nil {
				done.Add(1)
			}
			return err
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return fmt.Errorf("after %d of %d: %w", done.Load(), n, err)
	}
	return nil
}

// bringUp is a row that puts many exposures on an empty group.
func bringUp(name string, kind groupKind, count func(sizes) int, subjects ...subject) row {
	return row{
		name: name, subjects: subjects, lifetime: perTrial,
		describe: func(s sizes) string { return fmt.Sprintf("%d %s on a group of %d", count(s), kind.plural, replicas) },
		run: func(t *trial, ctx context.Context) error {
			access, err := t.startKind(ctx, kind)
			if err != nil {
				return err
			}
			if err := t.fallOutOfStep(ctx); err != nil {
				return err
			}
			return t.profiled(ctx, func() error { return t.timeBringUp(ctx, access, count(t.sizes)) })
		},
	}
}

func (t *trial) timeBringUp(ctx context.Context, access groupAccess, n int) error {
	operator, err := t.processes(ctx, operatorPods)
	if err != nil {
		return err
	}
	cpuBefore, cpuErr := operator.CPU()
	mark, markErr := t.markCalls()
	start := time.Now()
	err = t.fill(ctx, access, n)
	if err := errors.Join(cpuErr, markErr, err); err != nil {
		return err
	}
	t.record(bringUpTime, time.Since(start).Seconds())

	// Status and the standby replica can lag behind the last answer, and their calls count too.
	if err := t.awaitQuiet(ctx); err != nil {
		return err
	}
	made, callsErr := t.callsSince(mark)
	log.Print("writes by status: ", made.describeWrites())
	cpuAfter, cpuErr := operator.CPU()
	own, ownErr := operator.PSS()
	proxies, proxiesErr := t.memory(ctx, proxyPods)
	t.record(apiCalls, float64(made.writes+made.reads+made.tailnet))
	t.record(kubernetesWrites, float64(made.writes))
	t.record(kubernetesReads, float64(made.reads))
	t.record(tailnetCalls, float64(made.tailnet))
	t.record(operatorTime, (cpuAfter - cpuBefore).Seconds())
	t.record(operatorMemory, own/mebibyte)
	t.record(totalMemory, (own+proxies)/mebibyte)
	return errors.Join(callsErr, cpuErr, ownErr, proxiesErr)
}
