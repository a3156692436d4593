package controllers_test

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// This file stands in for a Pod of the egress pool. It has no address, so nothing probes it.

// match sets the peers that the devices of a namespace's TailnetEgress objects report.
func (p *proxies) match(namespace string, peers ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peers[namespace] = peers
}

func (p *proxies) runEgressPool(ctx context.Context, pod *corev1.Pod, exposures []towlinev1.Exposure) error {
	ordinal, _ := names.Ordinal(names.EgressPool, pod.Name)
	errs := []error{reportRunning(ctx, p.client, pod, true)}
	for _, e := range exposures {
		assignment := wire.AssignmentOf(&e)
		if assignment.Pod != names.EgressPool || p.quirks[pod.Name].stalled {
			continue
		}
		// A device is run as if it had a Pod of its own.
		own := pod.DeepCopy()
		own.Name = names.Replica(e.Spec.Fleet, ordinal)
		report := wire.Report{PodUID: pod.UID, Schema: towlinev1.Schema, Released: assignment.Release}
		if assignment.Release == "" {
			var err error
			report.Device, err = p.join(ctx, own, pod.UID+e.UID)
			report.Exposures = map[string]wire.Entry{
				e.Name: {Revision: wire.Revision(&e), Serving: report.Device.Running, Peers: p.peers[e.Spec.Source.Namespace]},
			}
			errs = append(errs, err)
		}
		errs = append(errs, p.report(ctx, own, report))
	}
	return errors.Join(errs...)
}
