package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/test/bench/report"
)

const (
	editMedian = "edit to live, median, s"
	editP99    = "edit to live, p99, s"

	editedIngress = "edited"
)

// routeEdits is a row that sends an Ingress on a group back and forth between two backends.
func routeEdits(name string, size func(sizes) (edits, exposures int)) row {
	return row{
		name: name, subjects: []subject{theirs, ours}, lifetime: perRow,
		describe: func(s sizes) string {
			edits, exposures := size(s)
			return fmt.Sprintf("%d edits of one Ingress among %d on a group of %d", edits, exposures, replicas)
		},
		prepare: func(t *trial, ctx context.Context) error {
			_, exposures := size(t.sizes)
			return t.prepareEdits(ctx, exposures)
		},
		run: func(t *trial, ctx context.Context) error {
			edits, exposures := size(t.sizes)
			if t.subject == theirs && exposures > 1 {
				// After each edit, upstream goes through every Ingress of the group.
				edits = min(edits, t.slowEdits)
			}
			if err := t.profiled(ctx, func() error { return t.timeEdits(ctx, edits) }); err != nil {
				return err
			}
			// Work that is left over would take the cores from the next product's turn.
			return t.awaitQuiet(ctx)
		},
	}
}

func (w *world) prepareEdits(ctx context.Context, exposures int) error {
	access, err := w.startKind(ctx, ingresses)
	if err != nil {
		return err
	}
	if err := w.cluster.Client.Create(ctx, access.object(editedIngress)); err != nil {
		return err
	}
	if err := awaitAnswer(ctx, access.from, access.url(editedIngress)); err != nil {
		return err
	}
	if err := w.fill(ctx, access, exposures-1); err != nil {
		return err
	}
	for ordinal := range replicas {
		if err := w.addWatcher(ctx, fmt.Sprint(ingressGroup, "-", ordinal)); err != nil {
			return err
		}
	}
	return w.awaitQuiet(ctx)
}

// addWatcher starts a laptop that the tailnet sends to one replica, and waits until the backend
// sees its requests come from that replica's Pod.
func (w *world) addWatcher(ctx context.Context, replica string) error {
	laptop, err := w.newLaptop(ctx)
	if err != nil {
		return err
	}
	w.watchers = append(w.watchers, laptop)
	own, _ := w.tailnet.DeviceNamed(laptop.Name())
	host, _ := w.tailnet.DeviceNamed(replica)
	if err := w.tailnet.PreferHost(own.ID, host.ID); err != nil {
		return fmt.Errorf("send %s to %s: %w", laptop.Name(), replica, err)
	}
	var pod corev1.Pod
	if err := w.cluster.Client.Get(ctx, client.ObjectKey{Namespace: w.cluster.Namespace, Name: replica}, &pod); err != nil {
		return err
	}
	return lab.Wait(ctx, lab.Patience, func(ctx context.Context) error {
		reply, err := ask(ctx, laptop.HTTP, "https://"+w.fqdn(editedIngress))
		if source, _, _ := net.SplitHostPort(reply.RemoteAddr); err == nil && source != pod.Status.PodIP {
			err = fmt.Errorf("the request came from %s, and not from %s at %s", source, replica, pod.Status.PodIP)
		}
		return err
	})
}

func (t *trial) timeEdits(ctx context.Context, edits int) error {
	url := "https://" + t.fqdn(editedIngress)
	var clients []*http.Client
	var live string
	for _, watcher := range t.watchers {
		from := &http.Client{Transport: watcher.Transport(), Timeout: 5 * time.Second}
		defer from.CloseIdleConnections()
		reply, err := ask(ctx, from, url)
		if err != nil {
			return err
		}
		clients, live = append(clients, from), reply.Name
	}
	other := map[string]string{firstBackend: secondBackend, secondBackend: firstBackend}
	seconds := make([]float64, edits)
	for i := range seconds {
		if err := t.fallOutOfStep(ctx); err != nil {
			return err
		}
		live = other[live]
		start := time.Now()
		patch := fmt.Appendf(nil, `{"spec": {"defaultBackend": {"service": {"name": %q}}}}`, live)
		if err := t.cluster.Client.Patch(ctx, standaloneIngress(editedIngress), client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
		if err := awaitBackend(ctx, clients, url, live); err != nil {
			return fmt.Errorf("edit %d: %w", i+1, err)
		}
		seconds[i] = time.Since(start).Seconds()
	}
	t.record(editMedian, report.Median(seconds))
	t.record(editP99, report.Percentile(seconds, 99))
	return nil
}

// awaitBackend asks on open connections until each client is answered by the named backend.
func awaitBackend(ctx context.Context, clients []*http.Client, url, backend string) error {
	const interval = 5 * time.Millisecond
	for pending := slices.Clone(clients); ; {
		pending = slices.DeleteFunc(pending, func(from *http.Client) bool {
			reply, err := ask(ctx, from, url)
			return err == nil && reply.Name == backend
		})
		if len(pending) == 0 {
			return nil
		}
		if err := pause(ctx, interval); err != nil {
			return fmt.Errorf("%d replicas do not lead to %s: %w", len(pending), backend, err)
		}
	}
}
