package exposure

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/controller/fleet"
	"github.com/towline-k8s/towline/internal/kube"
)

// provideDevices runs the Exposure's private fleet and notes its devices.
func (p *pass) provideDevices(ctx context.Context) error {
	size := len(p.exposure.Spec.Device.Hostnames)
	p.status.Replicas = int32(size)
	problem, err := p.fleets.Ensure(ctx, privateFleet(p.exposure))
	p.note(problem)

	p.replicas = slices.DeleteFunc(p.replicas, func(r fleet.Replica) bool { return r.Ordinal >= size })
	for _, replica := range p.replicas {
		p.note(replica.Problem())
	}
	p.noteDevices(size)
	p.note(p.checkRoutes(ctx))
	return err
}

// noteDevices lists the devices in the status. A device stays listed while
// its Pod restarts, and goes once the control plane has dropped it.
func (p *pass) noteDevices(size int) {
	before := p.status.Devices
	p.status.Devices, p.status.FQDN, p.status.Addresses = nil, "", nil
	for ordinal := range size {
		var device towlinev1.DeviceStatus
		switch replica := p.replicas.At(ordinal); {
		case replica.Dead:
		case replica.Report.Device.FQDN != "":
			device = towlinev1.DeviceStatus{FQDN: replica.Report.Device.FQDN, Addresses: replica.Report.Device.Addresses}
		case ordinal < len(before):
			device = before[ordinal]
		}
		p.status.Devices = append(p.status.Devices, device)
		if p.status.FQDN == "" {
			p.status.FQDN, p.status.Addresses = device.FQDN, device.Addresses
		}
	}
	if p.status.FQDN == "" {
		p.status.Devices, p.status.Published = nil, false
	}
}

// checkRoutes reports routes that the tailnet has not approved: they are
// advertised, but no peer uses them. With one approved replica traffic flows.
func (p *pass) checkRoutes(ctx context.Context) *towlinev1.Problem {
	wanted := advertised(p.exposure.Spec.Router)
	if len(wanted) == 0 {
		return nil
	}
	var problem *towlinev1.Problem
	approved := false
	for _, replica := range p.replicas.Running() {
		device, err := p.fleets.Device(ctx, p.exposure.Spec.Tailnet, replica.Report.Device.ID)
		if err != nil {
			return kube.Soften(kube.Explain(err))
		}
		var missing []string
		for _, route := range wanted {
			if !slices.Contains(device.ApprovedRoutes, route) {
				missing = append(missing, route.String())
			}
		}
		if approved = approved || len(missing) == 0; len(missing) > 0 && problem == nil {
			problem = &towlinev1.Problem{Reason: "RoutesNotApproved", Message: fmt.Sprintf(
				"device %q advertises %s, which the tailnet has not approved: approve the routes in the control plane, or add them to autoApprovers in its policy",
				device.Name, strings.Join(missing, ", "))}
		}
	}
	if approved {
		return kube.Soften(problem)
	}
	return problem
}

func advertised(router *towlinev1.Router) []netip.Prefix {
	if router == nil {
		return nil
	}
	routes := slices.Clone(router.Routes)
	if router.ExitNode {
		routes = append(routes, "0.0.0.0/0", "::/0")
	}
	var prefixes []netip.Prefix
	for _, route := range routes {
		if prefix, err := netip.ParsePrefix(route); err == nil {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}
