package state

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/kube"
)

var ofTraffic = []reason.Reason{reason.BackendFailing, reason.TargetFailing, reason.UplinkLost, reason.NobodyAdmitted}

// Serves is Exposure.Ready, but for what proxies have found of the traffic. That is
// told to users, and is no ground for taking an address or a proxy away.
func Serves(e *towlinev1.Exposure) bool {
	if p := e.Status.Problem; p != nil && slices.Contains(ofTraffic, p.Reason) {
		excused := *e
		excused.Status.Problem = nil
		return excused.Ready()
	}
	return e.Ready()
}

// sidelineCutOff takes the replicas that have lost their uplink out of traffic, provided that another has not.
func (rs Replicas) sidelineCutOff() {
	if !slices.ContainsFunc(rs, func(r Replica) bool { return r.Running() && !r.Report.Device.UplinkLost }) {
		return
	}
	for i := range rs {
		rs[i].CutOff = rs[i].CutOff || rs[i].Report.Device.UplinkLost
	}
}

// UplinkLost is the Problem of a Pod whose proxy reports that.
func UplinkLost(pod *corev1.Pod) *towlinev1.Problem {
	return &towlinev1.Problem{Reason: reason.UplinkLost, Message: fmt.Sprintf(
		"Pod %s on node %s gets no answer from the control plane, its relay or its peers: "+
			"check the node's way out of the cluster (NAT gateway, firewall, NetworkPolicy), and that the control plane is up",
		pod.Name, pod.Spec.NodeName)}
}

// gateProblem passes on why the egress gate stays closed, once its controller has said so.
func gateProblem(pod *corev1.Pod) *towlinev1.Problem {
	gate := kube.PodCondition(pod, names.EgressGate)
	if gate.Status != corev1.ConditionFalse || gate.Message == "" {
		return nil
	}
	return &towlinev1.Problem{Reason: reason.EgressGateClosed, Severity: towlinev1.Notice, Message: fmt.Sprintf(
		"Pod %s stays unready, which holds up rollouts: %s", pod.Name, gate.Message)}
}
