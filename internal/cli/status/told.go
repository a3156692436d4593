package status

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/translate"
)

// told is what the operator has written on a user's object. It is all that
// there is for an object without an Exposure, or a user who may not read those.
type told struct {
	hostname  string
	addresses []string
	// confirmed is true if the operator has said that it serves.
	confirmed bool
	problem   *towlinev1.Problem
}

var waitingReasons = []string{
	tsv1.ReasonProxyPending, tsv1.ReasonConnectorCreating, tsv1.ReasonProxyGroupCreating, string(gatewayv1.GatewayReasonPending),
}

func (s *Snapshot) told(obj client.Object) (t told) {
	var conditions []metav1.Condition
	switch obj := obj.(type) {
	case *networkingv1.Ingress:
		return toldOfIngress(obj)
	case *corev1.Service:
		conditions = slices.DeleteFunc(slices.Clone(obj.Status.Conditions), func(c metav1.Condition) bool {
			return !strings.HasPrefix(c.Type, "Tailscale")
		})
		for _, entry := range obj.Status.LoadBalancer.Ingress {
			if translate.IsOurLoadBalancer(obj, s.Settings.Defaults) {
				t.addAddress(entry.Hostname, entry.IP)
			}
		}
	case *tsv1.Connector:
		conditions, t.hostname, t.addresses = obj.Status.Conditions, obj.Status.Hostname, obj.Status.TailnetIPs
	case *towlinev1.TailnetEgress:
		conditions = obj.Status.Conditions
	case *tsv1.ProxyGroup:
		conditions, t.hostname = obj.Status.Conditions, strings.TrimPrefix(obj.Status.URL, "https://")
	case *gatewayv1.Gateway:
		conditions = obj.Status.Conditions
		for _, address := range obj.Status.Addresses {
			if address.Type != nil && *address.Type == gatewayv1.HostnameAddressType {
				t.addAddress(address.Value, "")
			} else {
				t.addAddress("", address.Value)
			}
		}
	}
	t.problem = s.unmet(obj, conditions)
	t.confirmed = len(conditions) > 0 && !t.problem.Blocks()
	return t
}

func (t *told) addAddress(hostname, ip string) {
	t.hostname = cmp.Or(t.hostname, hostname)
	if ip != "" {
		t.addresses = append(t.addresses, ip)
	}
}

// unmet explains the first condition that does not hold. Conditions have few
// reasons, so the event that says the same supplies the exact one.
func (s *Snapshot) unmet(obj client.Object, conditions []metav1.Condition) *towlinev1.Problem {
	i := slices.IndexFunc(conditions, func(c metav1.Condition) bool { return c.Status != metav1.ConditionTrue })
	if i < 0 {
		return nil
	}
	condition := conditions[i]
	if condition.Reason == translate.ReasonRoutesRefused {
		return &towlinev1.Problem{Reason: towlinev1.Reason(condition.Reason), Message: condition.Message, Severity: towlinev1.Notice}
	}
	for _, event := range s.Events(obj) {
		if event.Message != "" && strings.Contains(condition.Message, event.Message) {
			return problemOf(event)
		}
	}
	problem := &towlinev1.Problem{Reason: towlinev1.Reason(condition.Reason), Message: condition.Message}
	if slices.Contains(waitingReasons, condition.Reason) {
		problem.Severity = towlinev1.Waiting
	}
	return problem
}

// toldOfIngress reads the annotation that stands in for conditions. Events would not do, as they outlast their cause.
func toldOfIngress(ingress *networkingv1.Ingress) (t told) {
	for _, entry := range ingress.Status.LoadBalancer.Ingress {
		t.addAddress(entry.Hostname, entry.IP)
	}
	t.problem = wire.DecodeProblem(ingress.Annotations[names.AnnotationProblem])
	t.confirmed = t.hostname != "" && !t.problem.Blocks()
	return t
}

func problemOf(event *corev1.Event) *towlinev1.Problem {
	problem := &towlinev1.Problem{Reason: towlinev1.Reason(event.Reason), Message: event.Message}
	if event.Type == corev1.EventTypeNormal {
		problem.Severity = towlinev1.Waiting
	}
	return problem
}

// listenerProblem gives the first fault of a Gateway's listeners, which leaves the others serving.
func listenerProblem(gateway *gatewayv1.Gateway) *towlinev1.Problem {
	for _, listener := range gateway.Status.Listeners {
		for _, c := range listener.Conditions {
			negative := c.Type == string(gatewayv1.ListenerConditionConflicted) || c.Type == string(gatewayv1.ListenerConditionOverlappingTLSConfig)
			if negative == (c.Status == metav1.ConditionTrue) {
				return &towlinev1.Problem{Reason: towlinev1.Reason(c.Reason),
					Message: "listener " + string(listener.Name) + ": " + c.Message, Severity: towlinev1.Notice}
			}
		}
	}
	return nil
}
