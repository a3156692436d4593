package source

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups="",resources=services/status,verbs=patch

// serviceConditions are the conditions of every form that a Service can take.
var serviceConditions = []string{
	tsv1.ConditionProxyReady,
	tsv1.ConditionIngressSvcValid, tsv1.ConditionIngressSvcConfigured,
	tsv1.ConditionEgressSvcValid, tsv1.ConditionEgressSvcConfigured, tsv1.ConditionEgressSvcReady,
}

func (s *shared) serviceKind() kind[*corev1.Service] {
	return kind[*corev1.Service]{
		name: towlinev1.SourceService, empty: &corev1.Service{}, show: s.showService,
		translate: func(svc *corev1.Service, c *cachedCluster) translate.Result {
			return translate.Service(svc, c, s.defaults)
		},
	}
}

func (s *shared) showService(svc *corev1.Service, o outcome) {
	var conditions []metav1.Condition
	switch o.Form {
	case translate.FormService, translate.FormEgress:
		conditions = append(conditions, o.deviceCondition(tsv1.ConditionProxyReady,
			reasons{tsv1.ReasonProxyCreated, tsv1.ReasonProxyPending, tsv1.ReasonProxyInvalid, tsv1.ReasonProxyFailed}))
	case translate.FormGroupService:
		conditions = o.groupServiceConditions()
	case translate.FormGroupEgress:
		conditions = o.groupEgressConditions()
	}
	kube.MergeConditions(&svc.Status.Conditions, 0, conditions, serviceConditions...)
	entries := &svc.Status.LoadBalancer.Ingress
	if translate.IsOurLoadBalancer(svc, s.defaults) {
		*entries = o.loadBalancer(svc)
	} else {
		*entries = slices.DeleteFunc(*entries, func(entry corev1.LoadBalancerIngress) bool {
			return o.wasOurs(entry.Hostname) || o.wasOurs(entry.IP)
		})
	}
}

// loadBalancer lists a shared address, or a device's name and its address in the Service's family.
func (o outcome) loadBalancer(svc *corev1.Service) []corev1.LoadBalancerIngress {
	if o.current == nil || len(o.current.Status.Addresses) == 0 {
		return nil
	}
	status := &o.current.Status
	// In Proxy mode kube-proxy leaves the address alone, so Pods that dial it go through the tailnet.
	mode := new(corev1.LoadBalancerIPModeProxy)
	if o.current.Spec.Shared != nil {
		// No replica advertises an address without a backend, and some apps make their Pods only once they know it.
		awaitsBackend := status.Problem != nil && status.Problem.Reason == reason.NoReadyBackend
		shown := slices.ContainsFunc(svc.Status.LoadBalancer.Ingress, func(entry corev1.LoadBalancerIngress) bool {
			return entry.IP == status.Addresses[0]
		})
		if !status.Published && !awaitsBackend && !shown {
			return nil
		}
		return []corev1.LoadBalancerIngress{{Hostname: status.FQDN, IP: status.Addresses[0], IPMode: mode}}
	}
	if !status.Published {
		return nil
	}
	entries := []corev1.LoadBalancerIngress{{Hostname: status.FQDN}}
	for _, address := range status.Addresses {
		if ip, err := netip.ParseAddr(address); err == nil && ip.Is6() == strings.Contains(svc.Spec.ClusterIP, ":") {
			entries = append(entries, corev1.LoadBalancerIngress{IP: address, IPMode: mode})
		}
	}
	return entries
}

// reasons are the reasons of one kind's condition for a private fleet.
type reasons struct{ ready, pending, invalid, failed string }

func (o outcome) deviceCondition(conditionType string, r reasons) metav1.Condition {
	problem := o.problem()
	switch {
	case o.Err() != nil:
		return kube.Condition(conditionType, false, r.invalid, o.Err().Message)
	case translate.FailsAll(o.fault()):
		return kube.Condition(conditionType, false, r.invalid, o.fault().Message)
	case o.ready() && o.fault() == nil:
		message := fmt.Sprintf("serving as %s (%s)", o.current.Status.FQDN, strings.Join(o.current.Status.Addresses, ", "))
		if problem != nil {
			message += "; " + problem.Message
		}
		return kube.Condition(conditionType, true, r.ready, message)
	case problem == nil || problem.Severity == towlinev1.Notice:
		return kube.Condition(conditionType, false, r.pending, "waiting for the proxy to confirm that it serves")
	case problem.Severity == towlinev1.Waiting:
		return kube.Condition(conditionType, false, r.pending, problem.Message)
	}
	return kube.Condition(conditionType, false, r.failed, problem.Message)
}

func (o outcome) groupServiceConditions() []metav1.Condition {
	valid := kube.Condition(tsv1.ConditionIngressSvcValid, true, tsv1.ReasonIngressSvcValid, "")
	problem := cmp.Or(o.fault(), o.problem())
	if o.Err() != nil {
		valid = kube.Condition(tsv1.ConditionIngressSvcValid, false, tsv1.ReasonIngressSvcInvalid, o.Err().Message)
	} else if translate.FailsAll(problem) || refusesAddress(problem, tsv1.ReasonIngressSvcInvalid) {
		valid = kube.Condition(tsv1.ConditionIngressSvcValid, false, tsv1.ReasonIngressSvcInvalid, problem.Message)
	}

	var status towlinev1.ExposureStatus
	if o.current != nil {
		status = o.current.Status
	}
	message := fmt.Sprintf("%d/%d proxy backends ready and advertising", status.Serving, status.Replicas)
	if o.current != nil && o.current.Ready() && o.fault() == nil {
		return []metav1.Condition{valid, kube.Condition(tsv1.ConditionIngressSvcConfigured, true, tsv1.ReasonIngressSvcConfigured, message)}
	}
	if problem != nil {
		message += ": " + problem.Message
	}
	return []metav1.Condition{valid,
		kube.Condition(tsv1.ConditionIngressSvcConfigured, false, tsv1.ReasonIngressSvcNoBackendsConfigured, message)}
}
