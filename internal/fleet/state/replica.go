package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// Replica is one Pod of a fleet with what it reports. It shares memory with
// the cache and must not be changed.
type Replica struct {
	Ordinal int
	// Pod is nil for a replica that has none.
	Pod *corev1.Pod
	// Report is empty unless this very Pod wrote it and its proxy is running.
	Report wire.Report
	// Dead is true when the control plane no longer knows the device that the
	// Pod believes it is.
	Dead bool
	// CutOff is true when the control plane does not hear from the device, and so sends it
	// no traffic, or when it has lost its uplink and another replica has not.
	CutOff bool
	// NodeLost is true when Kubernetes no longer hears from the Pod's node, or that is NodeSilent.
	NodeLost bool
	// predecessor is set for a Pod of Tailscale's operator, whose state Secret is its report.
	predecessor *predecessor
}

// Replicas are a fleet's Pods by ascending ordinal.
type Replicas []Replica

// At gives the replica with an ordinal, which has no Pod if there is none.
func (rs Replicas) At(ordinal int) Replica {
	for _, r := range rs {
		if r.Ordinal == ordinal {
			return r
		}
	}
	return Replica{Ordinal: ordinal}
}

// Running keeps the replicas that are running.
func (rs Replicas) Running() Replicas {
	return slices.DeleteFunc(slices.Clone(rs), func(r Replica) bool { return !r.Running() })
}

// Running reports whether the replica is on the tailnet, alive and not on its
// way out. A readiness gate plays no part, since gates wait for running replicas.
func (r Replica) Running() bool {
	if r.Pod == nil || r.Pod.DeletionTimestamp != nil || r.NodeLost || r.Dead || r.CutOff || r.Report.Draining || !r.Report.Device.Running {
		return false
	}
	return Responsive(r.Pod)
}

// Alive is Running for a Pod of a pool, which has no device of its own.
func (r Replica) Alive() bool {
	return r.Pod != nil && r.Pod.DeletionTimestamp == nil && !r.NodeLost && Responsive(r.Pod)
}

// Stopped reports whether the replica has no Pod, or its kubelet says that the proxy's container does not run.
func (r Replica) Stopped() bool { return r.Pod == nil || containerStopped(r.Pod) }

// Domain is the MagicDNS suffix of the replica's device.
func (r Replica) Domain() string { return tailnet.DomainOf(r.Report.Device.FQDN) }

// Entry gives what the replica reports about the current generation of e, its endpoints aside.
func (r Replica) Entry(e *towlinev1.Exposure) (wire.Entry, bool) {
	if r.predecessor != nil {
		return r.predecessor.entry(e)
	}
	entry := r.Report.Exposures[e.Name]
	if !entry.Describes(e) {
		return wire.Entry{}, false
	}
	return entry, true
}

// LoggedOut reports whether the control plane has told the replica that the login of a device is over.
func (r Replica) LoggedOut(id string) bool {
	return r.Report.Device.LoggedOut && r.Report.Device.ID == id
}

// ReportsSchema reports whether a proxy of ours has said which Exposures it understands.
func (r Replica) ReportsSchema() bool { return r.Report.PodUID != "" && r.predecessor == nil }

// Predate reports whether any replica is known to be older than a version of the Exposure.
func (rs Replicas) Predate(schema int) bool {
	return slices.ContainsFunc(rs, func(r Replica) bool { return r.ReportsSchema() && r.Report.Schema < schema })
}

// Problem says why a replica is not running, if there is more to say than that it is starting.
func (r Replica) Problem() *towlinev1.Problem {
	switch said := r.Report.Device.Problem; {
	case r.Pod == nil:
		return nil
	case r.NodeLost:
		return &towlinev1.Problem{Reason: reason.NodeLost, Message: fmt.Sprintf(
			"Pod %s is on node %s, which does not answer: the Pod is replaced once it is known to have stopped; "+
				"if the node is down and this lasts, taint it with node.kubernetes.io/out-of-service:NoExecute", r.Pod.Name, r.Pod.Spec.NodeName)}
	case r.Pod.DeletionTimestamp != nil:
		return PodProblem(r.Pod)
	case r.Dead:
		return DeviceGone(r.Pod.Name)
	case said.Blocks(), said != nil && r.CutOff: // A notice has the proxy's own account of why it is cut off.
		problem := *said
		if problem.Message = fmt.Sprintf("Pod %s: %s", r.Pod.Name, said.Message); r.CutOff {
			problem.Severity = towlinev1.Failure
		}
		return &problem
	case r.Report.Device.UplinkLost:
		return UplinkLost(r.Pod)
	case r.CutOff:
		return &towlinev1.Problem{Reason: reason.DeviceOffline, Message: fmt.Sprintf(
			"Pod %s runs, but the control plane has lost contact with it: check that network policies and firewalls let it reach "+
				"the control plane", r.Pod.Name)}
	}
	return cmp.Or(PodProblem(r.Pod), gateProblem(r.Pod))
}

// Problem is the worst of the replicas' Problems.
func (rs Replicas) Problem() (worst *towlinev1.Problem) {
	for _, r := range rs {
		worst = kube.Worst(worst, r.Problem())
	}
	return worst
}

// DeviceGone is the Problem of a Pod whose device the control plane no longer knows.
func DeviceGone(pod string) *towlinev1.Problem {
	return &towlinev1.Problem{Reason: reason.DeviceGone, Message: fmt.Sprintf(
		"the device of Pod %s was deleted or has expired in the control plane; it is being replaced", pod)}
}

// stopAllowance is how long a Pod may outlast its grace period.
const stopAllowance = 30 * time.Second

// PodProblem says why a Pod cannot run, or is nil.
func PodProblem(pod *corev1.Pod) *towlinev1.Problem {
	if due := pod.DeletionTimestamp; due != nil {
		if time.Since(due.Time) < stopAllowance {
			return nil
		}
		return &towlinev1.Problem{Reason: reason.PodStuck, Message: fmt.Sprintf(
			"Pod %s on node %q is past the end of its deletion, and keeps its successor from starting: check that node, and the Pod's finalizers",
			pod.Name, pod.Spec.NodeName)}
	}
	if c := kube.PodCondition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return &towlinev1.Problem{Reason: reason.PodUnschedulable, Message: fmt.Sprintf(
			"Pod %s fits no node; check the ProxyClass and the cluster's capacity: %s", pod.Name, c.Message)}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := status.State.Waiting; w != nil && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing" {
			return &towlinev1.Problem{Reason: reason.PodFailing, Message: fmt.Sprintf(
				"Pod %s with image %q cannot run (%s): see kubectl -n %s describe pod %s", pod.Name, status.Image, w.Reason, pod.Namespace, pod.Name)}
		}
	}
	return nil
}

// Responsive reports whether the Pod passes its probe on a node that is alive.
// A lost node turns only Ready false, which a closed gate does too.
func Responsive(pod *corev1.Pod) bool {
	for _, gate := range pod.Spec.ReadinessGates {
		opened := kube.PodCondition(pod, gate.ConditionType)
		if opened.Status != corev1.ConditionTrue || kube.PodCondition(pod, corev1.PodReady).Reason == "ReadinessGatesNotReady" {
			return kube.PodCondition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue
		}
	}
	return kube.PodReady(pod)
}

// HasEgressGate reports whether a Pod is one of an egress group.
func HasEgressGate(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: names.EgressGate})
}

// NodeSilent reports whether the operator has found a Pod's node silent.
func NodeSilent(pod *corev1.Pod) bool {
	return kube.PodCondition(pod, names.NodeSilent).Status == corev1.ConditionTrue
}
