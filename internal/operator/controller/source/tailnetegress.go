package source

import (
	"cmp"
	"fmt"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// +kubebuilder:rbac:groups=towline.dev,resources=tailnetegresses,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=towline.dev,resources=tailnetegresses/status,verbs=patch

func tailnetEgressKind(watch *podWatch) kind[*towlinev1.TailnetEgress] {
	return kind[*towlinev1.TailnetEgress]{
		name: towlinev1.SourceTailnetEgress, empty: &towlinev1.TailnetEgress{}, show: showTailnetEgress,
		translate: func(te *towlinev1.TailnetEgress, c *cachedCluster) translate.Result {
			pods, known := watch.pods(c.ctx, te.Namespace)
			c.err = cmp.Or(c.err, c.ctx.Err())
			result := translate.TailnetEgress(te, pods, c.defaults)
			if !known {
				// The Exposure is narrowed to no caller, as its last ones may be stale.
				c.unwatched, result.Spec = true, nil
				result.Findings = append(result.Findings, translate.Finding{Level: translate.Error, Reason: string(reason.CallersStale),
					Message: "the operator cannot list the Pods of this namespace, so none gets through: see its log, and restore its rights"})
			}
			return result
		},
	}
}

func showTailnetEgress(te *towlinev1.TailnetEgress, o outcome) {
	ready := kube.Condition(towlinev1.ConditionReady, false, string(reason.Pending), "waiting for the proxies to confirm that they serve")
	switch problem := o.problem(); {
	case o.Err() != nil:
		ready.Reason, ready.Message = o.Err().Reason, o.Err().Message
	case o.ready() && o.fault() == nil:
		ready = kube.Condition(ready.Type, true, kube.ReasonServing, fmt.Sprintf("%d of %d replicas serve, and the proxy is at %s:%d",
			o.current.Status.Serving, o.current.Status.Replicas, names.ProxyService(te.Name), names.ProxyServicePort))
		if problem != nil {
			ready.Message += "; " + problem.Message
		}
	case problem.Blocks():
		ready.Reason, ready.Message = string(problem.Reason), problem.Message
	}
	te.Status = towlinev1.TailnetEgressStatus{Conditions: te.Status.Conditions}
	kube.SetCondition(te.Conditions(), te.Generation, ready)
	if o.current == nil || o.current.Spec.WideEgress == nil {
		return
	}
	te.Status.Peers, te.Status.Pods = o.current.Status.Peers, int32(len(o.current.Spec.WideEgress.Callers))
	for _, device := range o.current.Status.Devices {
		if device.FQDN != "" {
			te.Status.Devices = append(te.Status.Devices, device.FQDN)
		}
	}
}
