package status

import (
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
	gatewayapi "github.com/towline-k8s/towline/internal/translate/gateway"
)

// routeRows has a Row for a route that is refused or has no Gateway. A sound route is part of its Gateway's.
func (s *Snapshot) routeRows(row Row, route gatewayapi.Route) []Row {
	for _, parent := range route.Parents {
		entries := slices.DeleteFunc(slices.Clone(route.Status.Parents), func(e gatewayv1.RouteParentStatus) bool {
			return !reflect.DeepEqual(e.ParentRef, parent)
		})
		if gateway, ok := gatewayapi.Parent(parent, route.GetNamespace()); ok && len(entries) == 0 && s.lacks(gateway) {
			finding := translate.Finding{Level: translate.Error, Reason: string(gatewayv1.RouteReasonNoMatchingParent),
				Message: fmt.Sprintf("no %s has taken the route: correct its name and namespace in spec.parentRefs, or create it", gateway)}
			row.State, row.Problem = Ignored, translate.Result{Findings: []translate.Finding{finding}}.Problem()
		} else if row.Problem = refusalIn(entries, route.GetGeneration()); row.Problem != nil {
			row.settle(!row.Problem.Blocks())
		} else {
			continue
		}
		row.Role, row.Refused = RoleIngress, row.Problem.Blocks()
		return []Row{row}
	}
	return nil
}

// lacks reports whether a Gateway is not in sight, in a cluster where it could have been ours.
func (s *Snapshot) lacks(gateway gatewayapi.Ref) bool {
	if s.objects[towlinev1.Source{Kind: Kind(gateway.Kind), Namespace: gateway.Namespace, Name: gateway.Name}] != nil {
		return false
	}
	for _, obj := range s.objects {
		if class, ok := obj.(*gatewayv1.GatewayClass); ok && gatewayapi.Ours(class) {
			return true
		}
	}
	return s.Hidden[kindGatewayClass]
}

// refusalIn gives what the operator holds against this generation of a route.
func refusalIn(entries []gatewayv1.RouteParentStatus, generation int64) *towlinev1.Problem {
	for _, entry := range entries {
		for _, c := range entry.Conditions {
			negative := c.Type == string(gatewayv1.RouteConditionPartiallyInvalid)
			if entry.ControllerName != names.GatewayController || c.ObservedGeneration != generation ||
				negative != (c.Status == metav1.ConditionTrue) {
				continue
			}
			problem := &towlinev1.Problem{Reason: towlinev1.Reason(c.Reason), Message: c.Message}
			if negative {
				problem.Severity = towlinev1.Notice
			}
			return problem
		}
	}
	return nil
}
