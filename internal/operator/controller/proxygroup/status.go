package proxygroup

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

func (r *reconciler) report(ctx context.Context, group *tsv1.ProxyGroup, running state.Replicas, problem *towlinev1.Problem) error {
	desired := state.GroupSize(group)
	ready := readyCondition(len(running), desired, problem)
	if ready.Status == metav1.ConditionTrue && group.Spec.Type == tsv1.ProxyGroupTypeKubeAPIServer {
		ready = awaitAPIServer(group, ready)
	}

	if ready.Reason == tsv1.ReasonProxyGroupCreationFailed {
		problem = &towlinev1.Problem{Reason: reason.Reason(ready.Reason), Message: problem.Message}
	}
	r.events.SetProblem(group, problem)
	naming := r.namesCondition(ctx, group, running)
	return kube.UpdateStatus(ctx, r.client, group, func() {
		group.Status.Devices = devices(running)
		kube.SetCondition(group.Conditions(), group.Generation, ready)
		if naming != nil {
			kube.SetCondition(group.Conditions(), group.Generation, *naming)
		}
		kube.SetCondition(group.Conditions(), 0, availableCondition(len(running), desired))
	})
}

func devices(running state.Replicas) []tsv1.ProxyGroupDevice {
	var list []tsv1.ProxyGroupDevice
	for _, replica := range running {
		device := tsv1.ProxyGroupDevice{Hostname: tailnet.FirstLabel(replica.Report.Device.FQDN), TailnetIPs: replica.Report.Device.Addresses}
		for _, endpoint := range replica.Report.Device.StaticEndpoints {
			device.StaticEndpoints = append(device.StaticEndpoints, endpoint.String())
		}
		// The schema keys the list by hostname, and two reports can name the same one in mid-rename.
		if !slices.ContainsFunc(list, func(d tsv1.ProxyGroupDevice) bool { return d.Hostname == device.Hostname }) {
			list = append(list, device)
		}
	}
	return list
}

func count(running, desired int) string {
	return fmt.Sprintf("%d/%d ProxyGroup pods running", running, desired)
}

func availableCondition(running, desired int) metav1.Condition {
	cause := tsv1.ReasonProxyGroupCreating
	if running > 0 && running == desired {
		cause = tsv1.ReasonProxyGroupAvailable
	}
	return kube.Condition(tsv1.ConditionProxyGroupAvailable, running > 0, cause, count(running, desired))
}

func readyCondition(running, desired int, problem *towlinev1.Problem) metav1.Condition {
	notReady := func(cause, message string) metav1.Condition {
		return kube.Condition(tsv1.ConditionProxyGroupReady, false, cause, message)
	}
	switch {
	case problem == nil, problem.Severity == towlinev1.Notice:
	case problem.Reason == tsv1.ReasonProxyGroupInvalid, problem.Reason == reason.ImpersonationNotAllowed:
		return notReady(tsv1.ReasonProxyGroupInvalid, problem.Message)
	case problem.Reason == reason.TailnetUnavailable:
		return notReady(tsv1.ReasonProxyGroupTailnetUnavailable, problem.Message)
	case problem.Reason == reason.ProxyClassNotReady:
		return notReady(tsv1.ReasonProxyGroupCreating, problem.Message)
	case problem.Severity == towlinev1.Failure:
		return notReady(tsv1.ReasonProxyGroupCreationFailed, problem.Message)
	}
	if running < desired {
		message := count(running, desired)
		if problem != nil && problem.Reason == reason.EgressGateClosed {
			message += "; " + problem.Message
		}
		return notReady(tsv1.ReasonProxyGroupCreating, message)
	}
	ready := kube.Condition(tsv1.ConditionProxyGroupReady, true, tsv1.ReasonProxyGroupReady, "")
	if problem != nil && problem.Severity == towlinev1.Notice {
		ready.Message = problem.Message
	}
	return ready
}
