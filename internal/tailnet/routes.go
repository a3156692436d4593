package tailnet

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
)

// HostRoute is the route to one address.
func HostRoute(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// RouteApprover is a control plane that can approve routes for the operator.
type RouteApprover interface {
	// EditRoutes adds to and takes from a device's approved routes, and gives the result.
	EditRoutes(ctx context.Context, id string, approve, revoke []netip.Prefix) (Device, error)
}

// ApprovesRoutes reports whether the operator is asked to approve routes.
func (t *Tailnet) ApprovesRoutes() bool { return t.Hosting.ApproveRoutes }

// EditRoutes edits a device's approved routes if ApprovesRoutes. Either way it gives the device as it now is.
func (t *Tailnet) EditRoutes(ctx context.Context, id string, approve, revoke []netip.Prefix) (Device, error) {
	if !t.ApprovesRoutes() {
		return t.FreshDevice(ctx, id)
	}
	return t.SetRoutes(ctx, id, approve, revoke)
}

// SetRoutes is EditRoutes whether or not the operator ApprovesRoutes, for approvals that it only borrows. It needs an Approver.
func (t *Tailnet) SetRoutes(ctx context.Context, id string, approve, revoke []netip.Prefix) (Device, error) {
	return t.seen(t.Hosting.Approver.EditRoutes(ctx, id, approve, revoke))
}

// CheckRoute returns a Problem unless the control plane would send a shared address's route to the device.
func (t *Tailnet) CheckRoute(device Device, route netip.Prefix) error {
	if !slices.Contains(device.AdvertisedRoutes, route) {
		return &towlinev1.Problem{Reason: reason.Advertising, Severity: towlinev1.Waiting, Message: fmt.Sprintf(
			"waiting for the control plane to learn of the route to %s", route.Addr())}
	}
	if slices.Contains(device.ApprovedRoutes, route) {
		return nil
	}
	covering := route
	if t.Hosting.Range.Contains(route.Addr()) {
		covering = t.Hosting.Range
	}
	return &towlinev1.Problem{Reason: reason.RoutesNotApproved, Message: fmt.Sprintf(
		"device %q advertises %s, which Headscale has not approved: %s", device.Name, route, t.ApprovalAdvice(device.Tags, covering))}
}

// ApprovalAdvice says how to have the routes of a device with these tags approved.
func (t *Tailnet) ApprovalAdvice(tags []string, routes ...netip.Prefix) string {
	if t.Capabilities().Services {
		return "approve the routes in the control plane, or add them to autoApprovers in its policy"
	}
	return fmt.Sprintf("add %s to Headscale's policy, or set headscale.approveRoutes", autoApprovers(tags, routes...))
}

// autoApprovers is the line of a policy that approves routes for tags.
func autoApprovers(tags []string, routes ...netip.Prefix) string {
	quoted := make([]string, len(tags))
	for i, tag := range tags {
		quoted[i] = strconv.Quote(tag)
	}
	approvers := "[" + strings.Join(quoted, ", ") + "]"
	var subnets, fields []string
	for _, route := range routes {
		if route.Bits() > 0 {
			subnets = append(subnets, fmt.Sprintf("%q: %s", route, approvers))
		}
	}
	if len(subnets) > 0 {
		fields = append(fields, `"routes": {`+strings.Join(subnets, ", ")+"}")
	}
	if len(subnets) < len(routes) {
		fields = append(fields, `"exitNode": `+approvers)
	}
	return `"autoApprovers": {` + strings.Join(fields, ", ") + "}"
}
