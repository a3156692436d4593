package source

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/render"
)

// identify wraps a spec in an Exposure. The name is the lock on what the
// Exposure claims: a shared one is named from its hostname and tailnet, and
// one with a private fleet after that fleet.
func (s *shared) identify(ctx context.Context, spec towlinev1.ExposureSpec, existing []*towlinev1.Exposure) (*towlinev1.Exposure, error) {
	name := names.EgressExposure(spec.Source.Namespace, spec.Source.Name)
	switch {
	case spec.Shared != nil:
		name = names.SharedExposure(spec.Tailnet, spec.Shared.Hostname)
	case spec.Device != nil:
		var err error
		if name, err = s.privateFleet(ctx, spec, existing); err != nil {
			return nil, err
		}
		spec.Fleet = name
	}
	return &towlinev1.Exposure{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:  s.fleets.Namespace,
			Name:       name,
			Labels:     map[string]string{names.LabelFleet: spec.Fleet},
			Finalizers: []string{names.FinalizerExposure},
		},
		Spec: spec,
	}, nil
}

// privateFleet picks the fleet for an object: the one it has, else one whose
// device was kept for its hostname, else one whose Secrets were restored for
// it, else a new one.
func (s *shared) privateFleet(ctx context.Context, spec towlinev1.ExposureSpec, existing []*towlinev1.Exposure) (string, error) {
	for _, e := range existing {
		if e.Spec.Device != nil {
			return e.Name, nil
		}
	}
	parent := render.ParentOf(spec.Source)
	var kept string
	stored, err := s.fleets.StoredFor(ctx, parent)
	if err == nil && len(spec.Device.Hostnames) > 0 {
		kept, err = s.fleets.Kept(ctx, spec.Tailnet, parent.Namespace, spec.Device.Hostnames[0])
	}
	if err != nil {
		return "", err
	}
	own := spec.Fleet
	if taken, err := s.fleets.KeptForOther(ctx, own, parent); err != nil {
		return "", err
	} else if taken {
		own = ""
	}
	for _, name := range []string{kept, stored, own} {
		if name == "" {
			continue
		}
		if holder, err := s.otherHolder(ctx, name, spec.Source); holder == nil {
			return name, err
		}
	}
	// Another object has taken over the kept fleet that had this object's name.
	return names.Child(parent.Type, parent.Namespace+"/"+string(parent.UID), parent.Name), nil
}

// keptName is the name under which an Exposure's device will be kept, or "".
// Only an object in the same namespace may inherit it.
func keptName(spec towlinev1.ExposureSpec) string {
	if spec.Device == nil || len(spec.Device.Hostnames) == 0 {
		return ""
	}
	return spec.Tailnet + "/" + spec.Source.Namespace + "/" + spec.Device.Hostnames[0]
}

// awaitHandover holds back a new private fleet whose hostname is that of a
// device to be kept. Otherwise an object that is made before the one it
// replaces is gone would get a suffix, and never that device.
func (s *shared) awaitHandover(ctx context.Context, want towlinev1.ExposureSpec) (*towlinev1.Problem, error) {
	var keepers towlinev1.ExposureList
	if err := s.client.List(ctx, &keepers, client.MatchingFields{indexKeeper: keptName(want)}); err != nil {
		return nil, err
	}
	for _, keeper := range keepers.Items {
		if !sameObject(keeper.Spec.Source, want.Source) {
			return &towlinev1.Problem{Reason: reason.DeviceInUse, Message: fmt.Sprintf(
				"%s has the device %q and keeps it: delete that object to hand the device over, or choose another hostname",
				keeper.Spec.Source, want.Device.Hostnames[0])}, nil
		}
	}
	return nil, nil
}
