package source

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/translate"
)

// limit holds a translation to what its control plane can do and allows. A
// tailnet that cannot be used shows on the Exposure, and blocks only what it would have to allow.
func (c *cachedCluster) limit(obj client.Object, result translate.Result) (translate.Result, error) {
	if result.Spec == nil {
		return result, nil
	}
	net, err := c.fleets.Tailnets(c.ctx, result.Spec.Tailnet)
	if err != nil {
		shared := result.Spec.Shared
		if shared == nil || obj.GetNamespace() == "" || shared.Address == "" && slices.Equal(shared.Tags, c.defaults.Tags) {
			err = nil
		}
		return result, err
	}
	return translate.Limit(result, obj, translate.ControlPlane{
		Capabilities: net.Capabilities(),
		TagOwners:    func() (tailnet.TagOwners, error) { return net.Hosting.TagOwners(c.ctx) },
		InUse:        sync.OnceValue(func() translate.InUse { return c.inUse(*result.Spec, net) }),
	}, c.defaults), nil
}

// inUse gives the tags and addresses of the object's Exposures in a tailnet. Without one of
// the form that it wants, they are what was restored, adopted or kept for it.
func (c *cachedCluster) inUse(want towlinev1.ExposureSpec, net *tailnet.Tailnet) translate.InUse {
	var running []*towlinev1.ExposureSpec
	var hasForm bool
	for _, e := range c.existing {
		if e.DeletionTimestamp == nil && e.Spec.Tailnet == want.Tailnet {
			running = append(running, &e.Spec)
		}
		hasForm = hasForm || (e.Spec.Device != nil) == (want.Device != nil)
	}
	held := translate.InUseBy(running...)
	switch {
	case hasForm:
	case want.Shared != nil:
		if record := lookUp[corev1.ConfigMap](c, c.fleets.Namespace,
			render.AddressRecord(names.SharedExposure(want.Tailnet, want.Shared.Hostname))); record != nil {
			address, err := render.ReadAddress(record)
			if err == nil && render.IsAddress(record) {
				held.Addresses, held.SharedTags = append(held.Addresses, address.Addr.String()), want.Shared.Tags
			}
		}
	case want.Device != nil:
		fleet, err := c.privateFleet(c.ctx, want, nil)
		if c.err = cmp.Or(c.err, err); err == nil {
			// While the control plane does not answer, the tag is refused, and that is looked at again.
			held.DeviceTags, _ = c.fleets.Devices.DeviceTags(c.ctx, fleet, net)
		}
	}
	return held
}
