package exposure

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// checkRoutes reports routes that the tailnet has not approved: they are
// advertised, but no peer uses them. With one approved replica traffic flows.
// While the control plane has yet to hear of a route, it returns that wait as
// an error, so that the next look comes soon.
func (r *reconciler) checkRoutes(ctx context.Context, in input) (*towlinev1.Problem, error) {
	wanted, _ := cmp.Or(in.exposure.Spec.Router, &towlinev1.Router{}).Prefixes() // The proxies report a route that is left out.
	if len(wanted) == 0 {
		return nil, nil
	}
	var problems []*towlinev1.Problem
	for _, replica := range in.replicas.Running() {
		if entry, _ := replica.Entry(in.exposure); !entry.Serving {
			continue
		}
		device, err := r.routerDevice(ctx, in, replica.Report.Device.ID, wanted)
		if err != nil {
			return notice(err), nil
		}
		unanswered := r.fleets.Pacer.Do("routes/"+in.exposure.Name+"/"+device.ID, func() (err error) {
			device, err = in.plane.net.WithRoutes(ctx, device, wanted...)
			return err
		})
		if unanswered != nil && device.RoutesUnknown {
			return notice(unanswered), nil
		}
		device, err = r.approveExactly(ctx, in, replica, device, wanted)
		if err != nil {
			return nil, err
		}
		problem := routeProblem(device, wanted, in.plane.net.ApprovalAdvice(device.Tags, wanted...))
		if problem != nil && tailnet.Is(unanswered, tailnet.Forbidden) {
			problem.Message += "; if the control plane shows otherwise, the operator " + unanswered.Error()
		}
		problems = append(problems, problem)
	}
	worst := kube.Worst(problems...)
	switch {
	case worst != nil && worst.Severity == towlinev1.Waiting:
		return nil, worst
	case slices.Contains(problems, nil):
		return kube.Soften(worst), nil
	}
	return worst, nil
}

// routerDevice asks the control plane again if the shared listing is from
// before the device advertised the routes.
func (r *reconciler) routerDevice(
	ctx context.Context, in input, id string, wanted []netip.Prefix,
) (tailnet.Device, error) {
	if in.plane.err != nil {
		return tailnet.Device{}, in.plane.err
	}
	listing := in.plane.net.SeenDevices
	if seen, _, _ := listing.Get(ctx, id); !seen.RoutesUnknown && missing(wanted, seen.AdvertisedRoutes) != "" {
		listing.Drop(id)
	}
	return r.fleets.Devices.Device(ctx, in.exposure.Spec.Tailnet, id)
}

// approveExactly makes wanted a Connector's approved routes, if the operator is asked to.
func (r *reconciler) approveExactly(
	ctx context.Context, in input, replica state.Replica, device tailnet.Device, wanted []netip.Prefix,
) (tailnet.Device, error) {
	net := in.plane.net
	if !net.ApprovesRoutes() {
		return device, nil
	}
	surplus := slices.DeleteFunc(slices.Clone(device.ApprovedRoutes), func(route netip.Prefix) bool { return slices.Contains(wanted, route) })
	if len(surplus) == 0 && missing(wanted, device.ApprovedRoutes) == "" {
		return device, nil
	}
	device, err := r.fleets.Devices.Verified(ctx, net, in.exposure.Spec.Fleet, replica)
	if err != nil {
		return device, err
	}
	err = r.fleets.Pacer.Do(fmt.Sprint("approve/", in.exposure.Name, device.ID, wanted), func() (err error) {
		device, err = net.EditRoutes(ctx, device.ID, wanted, surplus)
		return err
	})
	return device, err
}

func routeProblem(device tailnet.Device, wanted []netip.Prefix, advice string) *towlinev1.Problem {
	if unheard := missing(wanted, device.AdvertisedRoutes); unheard != "" {
		return &towlinev1.Problem{Reason: reason.AdvertisingRoutes, Severity: towlinev1.Waiting, Message: fmt.Sprintf(
			"waiting for the control plane to learn that device %q advertises %s", device.Name, unheard)}
	}
	if unapproved := missing(wanted, device.ApprovedRoutes); unapproved != "" {
		return &towlinev1.Problem{Reason: reason.RoutesNotApproved, Message: fmt.Sprintf(
			"device %q advertises %s, which the tailnet has not approved: %s", device.Name, unapproved, advice)}
	}
	return nil
}

// missing lists the wanted routes that are not among those given.
func missing(wanted, given []netip.Prefix) string {
	var routes []string
	for _, route := range wanted {
		if !slices.Contains(given, route) {
			routes = append(routes, route.String())
		}
	}
	return strings.Join(routes, ", ")
}
