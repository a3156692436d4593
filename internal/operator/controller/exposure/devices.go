package exposure

import (
	"cmp"
	"context"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// provideDevices runs the Exposure's private fleet.
func (r *reconciler) provideDevices(ctx context.Context, in input) (facts, error) {
	e, found := in.exposure, factsOf(in.previous)
	size := len(e.Spec.Device.Hostnames)
	found.size, found.identity = int32(size), deviceIdentity(in.previous, in.replicas, size)

	spec := privateFleet(e)
	spec.FirstState = inState(in.kept)
	problem, err := r.pool.Ensure(ctx, e, spec)
	problem = weighForEgress(e.Spec, problem)
	for _, replica := range in.replicas {
		problem = kube.Worst(problem, replica.Problem())
	}
	ofRoutes, routesErr := r.checkRoutes(ctx, in)
	found.problem = kube.Worst(problem, ofRoutes)
	return found, cmp.Or(err, routesErr)
}

func (r *reconciler) removeDevices(ctx context.Context, e *towlinev1.Exposure) error {
	if err := r.pool.Vacate(ctx, e, privateFleet(e)); err != nil {
		return err
	}
	if err := r.keepFromDevice(ctx, e); err != nil {
		return err
	}
	return r.fleets.Teardown(ctx, privateFleet(e), keptName(e.Spec.Device))
}

// deviceIdentity lists a private fleet's devices. A device stays listed while
// its Pod restarts, and goes once the control plane has dropped it.
func deviceIdentity(previous towlinev1.ExposureStatus, replicas state.Replicas, size int) identity {
	id := identity{published: previous.Published}
	for ordinal := range size {
		var device towlinev1.DeviceStatus
		switch replica := replicas.At(ordinal); {
		case replica.Dead:
		case replica.Report.Device.FQDN != "":
			device = towlinev1.DeviceStatus{FQDN: replica.Report.Device.FQDN, Addresses: replica.Report.Device.Addresses}
		case ordinal < len(previous.Devices):
			device = previous.Devices[ordinal]
		}
		id.devices = append(id.devices, device)
		if id.fqdn == "" {
			id.fqdn, id.addresses = device.FQDN, device.Addresses
		}
	}
	if id.fqdn == "" {
		return identity{}
	}
	return id
}

func privateFleet(e *towlinev1.Exposure) fleet.Spec {
	return fleet.Spec{
		Fleet:     render.Fleet{Name: e.Spec.Fleet, Parent: render.ParentOf(e.Spec.Source), Egress: egressMode(e), Impersonates: impersonates(e)},
		Hostnames: e.Spec.Device.Hostnames,
		Tags:      e.Spec.Device.Tags,
		Tailnet:   e.Spec.Tailnet,
		ClassName: e.Spec.Device.ProxyClass,
	}
}

func impersonates(e *towlinev1.Exposure) bool {
	return e.Spec.HTTP != nil && e.Spec.HTTP.APIServer == towlinev1.APIServerImpersonate
}

func keptName(device *towlinev1.Device) string {
	if !device.Keep || len(device.Hostnames) == 0 {
		return ""
	}
	return device.Hostnames[0]
}
