package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/towline-k8s/towline/lab/cluster"
)

const (
	restingWrites = "writes at rest"
	restartWrites = "writes after an operator restart"
)

// callMark is a point in the logs of a world's two APIs.
type callMark struct {
	audit   cluster.AuditMark
	tailnet int
}

// calls are those of the operator and its proxies.
type calls struct {
	// writes and reads are to Kubernetes. leases are among the writes.
	writes, reads, leases int
	// tailnetWrites are among the calls to the tailnet's API.
	tailnet, tailnetWrites int
	// kinds counts the writes to Kubernetes by verb, resource and status.
	kinds map[string]int
}

// describeWrites lists the kinds of write, the most frequent first.
func (c calls) describeWrites() string {
	kinds := slices.SortedFunc(maps.Keys(c.kinds), func(a, b string) int { return cmp.Or(c.kinds[b]-c.kinds[a], cmp.Compare(a, b)) })
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%s: %d", kind, c.kinds[kind])
	}
	return strings.Join(kinds, ", ")
}

// changes are the writes to either API, apart from leases.
func (c calls) changes() int { return c.writes - c.leases + c.tailnetWrites }

func (w *world) markCalls() (callMark, error) {
	audit, err := w.cluster.Mark()
	return callMark{audit, len(w.tailnet.Calls())}, err
}

func (w *world) callsSince(mark callMark) (calls, error) {
	writes, writesErr := w.cluster.WritesSince(mark.audit)
	writes = writes.ByServiceAccountsOf(w.cluster.Namespace)
	reads, readsErr := w.cluster.ReadsSince(mark.audit, w.cluster.Namespace)
	made := calls{writes: len(writes), reads: reads, leases: len(writes) - len(writes.Except("leases")), kinds: map[string]int{}}
	for _, write := range writes {
		made.kinds[fmt.Sprint(write.Verb, " ", write.Resource, " ", write.Code)]++
	}
	for _, call := range w.tailnet.Calls()[mark.tailnet:] {
		if made.tailnet++; call.IsWrite() {
			made.tailnetWrites++
		}
	}
	return made, errors.Join(writesErr, readsErr)
}

// changesDuring counts the writes from the start of act until a time after its end.
func (w *world) changesDuring(ctx context.Context, act func() error, after time.Duration) (int, error) {
	mark, err := w.markCalls()
	if err != nil {
		return 0, err
	}
	if err := errors.Join(act(), pause(ctx, after)); err != nil {
		return 0, err
	}
	made, err := w.callsSince(mark)
	return made.changes(), err
}

func doNothing() error { return nil }

// awaitQuiet waits for some seconds without a write. It lets a product that never stops go on.
func (w *world) awaitQuiet(ctx context.Context) error {
	const quiet, limit = 3 * time.Second, 2 * time.Minute
	for start := time.Now(); time.Since(start) < limit; {
		if changes, err := w.changesDuring(ctx, doNothing, quiet); err != nil || changes == 0 {
			return err
		}
	}
	log.Printf("writes have not stopped after %s", limit)
	return nil
}

// writesAtRest exposes one of each kind, lets them settle, and counts.
func (t *trial) writesAtRest(ctx context.Context) error {
	for _, kind := range []groupKind{ingresses, egresses} {
		access, err := t.startKind(ctx, kind)
		if err != nil {
			return err
		}
		if err := t.fill(ctx, access, 1); err != nil {
			return err
		}
	}
	_, serviceErr := t.startProxy(ctx, "http", standaloneService(newName("web"), ""))
	_, ingressErr := t.startProxy(ctx, "https", standaloneIngress(newName("site")))
	if err := errors.Join(serviceErr, ingressErr, pause(ctx, t.settling()), t.awaitQuiet(ctx)); err != nil {
		return err
	}
	resting, err := t.changesDuring(ctx, doNothing, t.rest)
	if err != nil {
		return err
	}
	t.record(restingWrites, float64(resting))
	restarted, err := t.changesDuring(ctx, func() error { return t.restartOperator(ctx) }, t.rest)
	t.record(restartWrites, float64(restarted))
	return err
}

func (w *world) restartOperator(ctx context.Context) error {
	if _, err := w.cluster.Kubectl(ctx, "delete", "pod", "--namespace="+w.cluster.Namespace, "--selector=app=operator"); err != nil {
		return err
	}
	return w.cluster.AwaitOperator(ctx)
}
