package source

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// A move between a proxy of its own and a group changes what an egress
// Service's name resolves to. Both times count from when the new form is ready.
const (
	// switchDelay lets kube-proxy and cluster DNS learn of the new form.
	switchDelay = 5 * time.Second
	// dnsLinger keeps the old form for clients that have its address cached.
	dnsLinger = time.Minute
)

// steer points an egress Service at the Exposure that should get its traffic,
// and holds back the retirement of one that still gets some.
func (s *shared) steer(ctx context.Context, obj client.Object, o outcome) (placement, error) {
	p := o.placement
	if o.Form != translate.FormEgress && o.Form != translate.FormGroupEgress || p.current == nil || p.current.Spec.Egress == nil {
		return p, nil
	}
	svc, target := obj.(*corev1.Service), p.current
	// An invalid Service is only led back to what still serves it.
	if o.Spec == nil && svc.Spec.Type != corev1.ServiceTypeExternalName {
		return p, nil
	}
	if old := o.outgoingEgress(); old != nil {
		readyFor := o.readyFor(svc)
		p.retired = slices.DeleteFunc(slices.Clone(p.retired), func(e *towlinev1.Exposure) bool { return e == old })
		if readyFor < switchDelay+s.fleets.Scale.Of(dnsLinger) {
			p.polled = true
		} else {
			p.retired = append(p.retired, old)
		}
		leadsTo, err := s.egress.Target(ctx, svc)
		if err != nil {
			return p, err
		}
		if readyFor < switchDelay && leadsTo != p.current.Status.ClusterName {
			target = old
		}
	}
	err := s.egress.Point(ctx, svc, target)
	return p.blockedBy(kube.Explain(err)), err
}

// outgoingEgress gives the egress Exposure that is being replaced and may still
// have clients, or nil.
func (o outcome) outgoingEgress() *towlinev1.Exposure {
	for _, e := range o.existing {
		if e.Name != o.current.Name && e.Spec.Egress != nil && e.DeletionTimestamp == nil &&
			(state.Serves(e) || o.ready() && e.Status.Published) {
			return e
		}
	}
	return nil
}

// readyFor says how long the Service has shown its present form as ready.
func (o outcome) readyFor(svc *corev1.Service) time.Duration {
	conditionType := tsv1.ConditionProxyReady
	if o.Form == translate.FormGroupEgress {
		conditionType = tsv1.ConditionEgressSvcReady
	}
	c := meta.FindStatusCondition(svc.Status.Conditions, conditionType)
	if c == nil || c.Status != metav1.ConditionTrue || !o.ready() {
		return 0
	}
	return time.Since(c.LastTransitionTime.Time)
}

// aliasUser brings back the Service whose alias was changed or deleted.
func (s *shared) aliasUser(_ context.Context, obj client.Object) []reconcile.Request {
	if source, ok := s.egress.SourceOf(obj); ok {
		return []reconcile.Request{{NamespacedName: source}}
	}
	return nil
}

func (o outcome) groupEgressConditions() []metav1.Condition {
	if o.Spec == nil {
		return []metav1.Condition{o.egressValid(), o.egressReady()}
	}
	return []metav1.Condition{o.egressValid(), o.egressConfigured(), o.egressReady()}
}

func (o outcome) egressValid() metav1.Condition {
	const conditionType = tsv1.ConditionEgressSvcValid
	waitFor := func(message string) metav1.Condition {
		return metav1.Condition{Type: conditionType, Status: metav1.ConditionUnknown, Reason: tsv1.ReasonProxyGroupNotReady, Message: message}
	}
	switch finding := o.Err(); {
	case finding != nil && (finding.Reason == translate.ReasonProxyGroupNotFound || finding.Reason == translate.ReasonProxyGroupDeleting):
		return waitFor(finding.Message)
	case finding != nil:
		return kube.Condition(conditionType, false, tsv1.ReasonEgressSvcInvalid, finding.Message)
	case o.blocked == nil:
	case o.blocked.Reason == reason.PodPortTaken:
		return kube.Condition(conditionType, false, tsv1.ReasonEgressSvcInvalid, o.blocked.Message)
	case o.blocked.Reason == tsv1.ReasonProxyGroupNotReady:
		return waitFor(o.blocked.Message)
	}
	return kube.Condition(conditionType, true, tsv1.ReasonEgressSvcValid, "")
}

// egressConfigured shows the Pod ports, for those who write NetworkPolicies.
func (o outcome) egressConfigured() metav1.Condition {
	asked, _ := json.Marshal(o.Spec.Egress) // It holds only strings and numbers.
	suffix := fmt.Sprintf(":ProxyGroup:%s:Config:%s", o.Spec.Fleet, names.Hash(64, string(asked)))
	failed := func(message string) metav1.Condition {
		return kube.Condition(tsv1.ConditionEgressSvcConfigured, false, tsv1.ReasonPrefixConfigurationFailed+suffix, message)
	}
	if obstacle := o.obstacle(); obstacle != nil {
		return failed(obstacle.Message)
	}
	if problem := o.current.Status.Problem; o.current.Status.ClusterName == "" && kube.StepFailed(problem) {
		return failed(problem.Message)
	}
	if o.current.Status.ClusterName == "" {
		return failed("waiting for the Service that leads to the group's Pods")
	}
	var ports []string
	for _, p := range o.current.Spec.Egress.Ports {
		ports = append(ports, fmt.Sprintf("%d/%s=%d", p.Port, p.Protocol, p.PodPort))
	}
	return kube.Condition(tsv1.ConditionEgressSvcConfigured, true, tsv1.ReasonPrefixConfiguredFor+suffix,
		fmt.Sprintf("served at %s, on Pod ports %s", o.current.Status.ClusterName, strings.Join(ports, ",")))
}

// egressReady describes what serves the Service now, even if a later edit of it is invalid.
func (o outcome) egressReady() metav1.Condition {
	const conditionType = tsv1.ConditionEgressSvcReady
	var cause string
	if problem := o.problem(); problem != nil {
		cause = ": " + problem.Message
	}
	e := o.current
	if e == nil || e.Spec.Egress == nil || e.Spec.Device != nil || e.Status.ClusterName == "" {
		return kube.Condition(conditionType, false, tsv1.ReasonClusterResourcesNotReady, "the Service does not lead to a ProxyGroup yet"+cause)
	}
	serving, replicas := min(e.Status.Serving, e.Status.Replicas), e.Status.Replicas
	reason := tsv1.ReasonReadyToRouteTraffic
	switch {
	case replicas == 0:
		reason = tsv1.ReasonNoProxiesConfigured
	case !e.Ready():
		reason, serving = tsv1.ReasonNotReadyToRouteTraffic, 0
	case serving < replicas:
		reason = tsv1.ReasonPartiallyReadyToRouteTraffic
	}
	return kube.Condition(conditionType, serving > 0, reason, fmt.Sprintf(
		"%d out of %d replicas are ready to route traffic%s", serving, replicas, cause))
}
