package state

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// Pods gives a fleet's replicas without their reports. cached needs AddIndexes.
func Pods(ctx context.Context, cached client.Reader, fleet string) (Replicas, error) {
	var pods corev1.PodList
	if err := cached.List(ctx, &pods, client.MatchingFields{IndexFleet: fleet}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var replicas Replicas
	for i := range pods.Items {
		if ordinal, ok := names.Ordinal(fleet, pods.Items[i].Name); ok {
			replicas = append(replicas, Replica{Ordinal: ordinal, Pod: &pods.Items[i]})
		}
	}
	slices.SortFunc(replicas, func(a, b Replica) int { return a.Ordinal - b.Ordinal })
	return replicas, nil
}

// Observe reads a fleet's Pods and reports from the cache.
func (r *Reader) Observe(ctx context.Context, fleet string) (Replicas, error) {
	replicas, err := Pods(ctx, r.client, fleet)
	if err != nil {
		return nil, err
	}
	return r.withReports(ctx, fleet, replicas)
}

// ObserveExposure is Observe for an Exposure's fleet. For devices in a pool, the replicas are their Pods there.
func (r *Reader) ObserveExposure(ctx context.Context, e *towlinev1.Exposure) (Replicas, error) {
	assigned := wire.AssignmentOf(e).Pods()
	if len(assigned) == 0 {
		return r.Observe(ctx, e.Spec.Fleet)
	}
	var replicas Replicas
	for ordinal, name := range assigned {
		pod := &corev1.Pod{}
		if err := r.client.Get(ctx, r.key(name), pod, client.UnsafeDisableDeepCopy); err == nil {
			replicas = append(replicas, Replica{Ordinal: ordinal, Pod: pod})
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return r.withReports(ctx, e.Spec.Fleet, replicas)
}

// withReports fills in what the replicas' Pods report. It takes an unreadable
// ledger for an empty one, so that statuses go on following the Pods; ensuring
// or removing the fleet reports it.
func (r *Reader) withReports(ctx context.Context, fleet string, replicas Replicas) (Replicas, error) {
	ledger, err := r.Ledger(ctx, fleet)
	if problem := kube.Explain(err); err != nil && (problem == nil || problem.Reason != reason.LedgerUnreadable) {
		return nil, err
	}
	for i, replica := range replicas {
		if replicas[i], err = r.observePod(ctx, fleet, replica.Ordinal, replica.Pod, ledger.Ledger); err != nil {
			return nil, err
		}
	}
	replicas.sidelineCutOff()
	return replicas, nil
}

// observePod reads what a Pod reports as one of a fleet's replicas.
func (r *Reader) observePod(ctx context.Context, fleet string, ordinal int, pod *corev1.Pod, ledger Ledger) (Replica, error) {
	replica, cm := Replica{Ordinal: ordinal, Pod: pod, NodeLost: NodeSilent(pod) || r.nodeLost(ctx, pod.Spec.NodeName)}, &corev1.ConfigMap{}
	if err := r.client.Get(ctx, r.key(names.Report(names.Replica(fleet, ordinal))), cm,
		client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return replica, err
	}
	report := r.Report(ctx, cm)
	if isUpstreamProxy(pod) {
		var err error
		if replica.predecessor, report, err = r.readPredecessor(ctx, pod); err != nil {
			return replica, err
		}
	}
	if report.PodUID == pod.UID && !containerStopped(pod) {
		record := ledger.Devices[ordinal]
		replica.Report, replica.Dead = report, record.Dead && record.ID == report.Device.ID
		replica.CutOff = record.CutOff && record.ID == report.Device.ID
	}
	return replica, nil
}

// nodeLost is false for a Node that cannot be read. Kubernetes itself removes the Pods of one that is gone.
func (r *Reader) nodeLost(ctx context.Context, name string) bool {
	node := &corev1.Node{}
	return name != "" && r.client.Get(ctx, client.ObjectKey{Name: name}, node, client.UnsafeDisableDeepCopy) == nil && kube.NodeLost(node)
}

func containerStopped(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return (s.Name == render.ContainerName || s.Name == render.RelayContainerName) && s.State.Running == nil
	})
}
