package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// ensure creates or edits the Exposure that a valid object asks for, and sorts the
// object's Exposures into current and retired. If it cannot, what serves the object stays.
func (s *shared) ensure(ctx context.Context, asked translate.Result, existing []*towlinev1.Exposure, keepDevice bool) (placement, error) {
	kept := keepServing(existing)
	want, err := s.identify(ctx, *asked.Spec, existing)
	if err != nil {
		return kept, err
	}
	s.waiting.add(want)
	live, err := s.cached(ctx, client.ObjectKeyFromObject(want))
	if err != nil {
		return kept, err
	}
	if kept.blocked, err = s.obstacle(ctx, asked.Form, want, live); kept.blocked != nil || err != nil {
		// A kept device is polled for: its keeper can be gone before the cache has the ledger that says so.
		kept.polled = kept.blocked != nil && kept.blocked.Reason == reason.DeviceInUse
		return kept, err
	}
	s.waiting.remove(want.Spec.Source)
	if live != nil && live.Spec.Fleet != want.Spec.Fleet && !narrowed(live, asked) {
		return kept.blockedBy(&towlinev1.Problem{Reason: reason.Moving, Severity: towlinev1.Waiting,
			Message: "waiting for the old group to close what is no longer asked for"}), nil
	}
	if err := s.egress.AssignPorts(ctx, &want.Spec, live); err != nil {
		return kept, err
	}
	others := slices.DeleteFunc(slices.Clone(existing), func(e *towlinev1.Exposure) bool { return e.Name == want.Name })
	if i := slices.IndexFunc(others, func(e *towlinev1.Exposure) bool { return shareName(e.Spec, want.Spec) }); live == nil && i >= 0 {
		if old := others[i]; keepDevice && old.Spec.Device != nil && old.DeletionTimestamp == nil {
			return kept.blockedBy(&towlinev1.Problem{Reason: reason.DeviceKept, Message: "the move would delete the device, which holds the name: " +
				"remove annotation " + names.AnnotationKeepDevice + " to allow that, or choose another hostname"}), nil
		}
		s.reserveDomains(want)
		return placement{retired: others}.blockedBy(&towlinev1.Problem{Reason: reason.Moving, Severity: towlinev1.Waiting,
			Message: "waiting for the old proxy to give up the name"}), nil
	}
	live = cmp.Or(live, want)
	if err := s.store(ctx, live, want.Spec); err != nil {
		return kept, err
	}
	// The old form serves until the new one does, so that a move leaves no
	// gap, and one that cannot be completed takes nothing away.
	if !state.Serves(live) && !live.Status.Published {
		others = slices.DeleteFunc(others, stillServes)
	}
	return placement{current: live, retired: others}, nil
}

var exposureResource = towlinev1.GroupVersion.WithResource("exposures").GroupResource()

// cached gives an Exposure, or nil if there is none. For one that is too new
// for the cache, it gives the error that creating it again would.
func (s *shared) cached(ctx context.Context, key client.ObjectKey) (*towlinev1.Exposure, error) {
	e := &towlinev1.Exposure{}
	err := s.client.Get(ctx, key, e)
	if err == nil {
		s.created.Delete(key.Name)
		return e, nil
	}
	if _, isNew := s.created.Get(key.Name); isNew {
		return nil, apierrors.NewAlreadyExists(exposureResource, key.Name)
	}
	return nil, client.IgnoreNotFound(err)
}

// stillServes reports whether an old form is worth keeping during a move. Each
// change of its routes makes it not ready for a moment.
func stillServes(e *towlinev1.Exposure) bool {
	return e.DeletionTimestamp == nil && (state.Serves(e) || e.Status.Published || e.Status.ClusterName != "" && !e.Status.Problem.Blocks())
}

// obstacle says why the object cannot have the wanted Exposure yet. live is
// the Exposure of that name, if any. Each obstacle is an Exposure or a ProxyGroup.
func (s *shared) obstacle(ctx context.Context, form translate.Form, want, live *towlinev1.Exposure) (*towlinev1.Problem, error) {
	if problem := s.issuerNameTaken(want.Spec, live); problem != nil {
		return problem, nil
	}
	if problem, err := s.sharedNameTaken(ctx, want.Spec, live); problem != nil || err != nil {
		return problem, err
	}
	switch {
	case live == nil && want.Spec.Device != nil:
		return s.awaitHandover(ctx, want.Spec)
	case live == nil:
	case !sameObject(live.Spec.Source, want.Spec.Source):
		var invalid reason.Reason = tsv1.ReasonIngressSvcInvalid
		switch form {
		case translate.FormGroupIngress:
			invalid = translate.ReasonInvalidIngress
		case translate.FormGroupGateway, translate.FormIssuer:
			invalid = reason.HostnameTaken
		case translate.FormAPIServer:
			invalid = tsv1.ReasonKubeAPIServerProxyInvalid
		}
		return nameInUse(invalid, strings.Join(hostnames(want.Spec), ","), live.Spec.Source), nil
	case live.DeletionTimestamp != nil:
		return &towlinev1.Problem{Reason: reason.Replacing, Severity: towlinev1.Waiting,
			Message: "waiting for the earlier proxy to be removed"}, nil
	case live.Spec.Fleet == want.Spec.Fleet:
		return nil, nil
	}
	if want.Spec.Device != nil {
		return nil, nil
	}
	group := &tsv1.ProxyGroup{}
	if err := s.client.Get(ctx, client.ObjectKey{Name: want.Spec.Fleet}, group); err != nil {
		return nil, err
	}
	if !meta.IsStatusConditionTrue(group.Status.Conditions, tsv1.ConditionProxyGroupAvailable) {
		return state.GroupUnavailable(group), nil
	}
	return nil, nil
}

// sharedNameTaken keeps a device from taking the name, and so the certificate,
// of another object's shared address. A control plane without Services knows
// nothing of that name. A hostname that the device already has stays.
func (s *shared) sharedNameTaken(ctx context.Context, want towlinev1.ExposureSpec, live *towlinev1.Exposure) (*towlinev1.Problem, error) {
	if want.Device == nil {
		return nil, nil
	}
	for _, hostname := range want.Device.Hostnames {
		if live != nil && live.Spec.Tailnet == want.Tailnet && slices.Contains(hostnames(live.Spec), hostname) {
			continue
		}
		if holder, err := s.otherHolder(ctx, names.SharedExposure(want.Tailnet, hostname), want.Source); err != nil {
			return nil, err
		} else if holder != nil {
			return nameInUse(reason.HostnameTaken, hostname, *holder), nil
		}
	}
	return nil, nil
}

// otherHolder gives the object that has the Exposure of a name, or nil if that is none or the claimant.
func (s *shared) otherHolder(ctx context.Context, name string, claimant towlinev1.Source) (*towlinev1.Source, error) {
	e := &towlinev1.Exposure{}
	err := s.client.Get(ctx, client.ObjectKey{Namespace: s.fleets.Namespace, Name: name}, e)
	if err != nil || sameObject(e.Spec.Source, claimant) {
		return nil, client.IgnoreNotFound(err)
	}
	return &e.Spec.Source, nil
}

func nameInUse(reason towlinev1.Reason, name string, holder towlinev1.Source) *towlinev1.Problem {
	return &towlinev1.Problem{Reason: reason, Message: fmt.Sprintf(
		"the name %q is in use by %s, which had it first: choose another hostname, or remove that one", name, holder)}
}

// retire deletes Exposures. If keep is set, it first decides whether their devices stay.
func (s *shared) retire(ctx context.Context, exposures []*towlinev1.Exposure, keep func(*towlinev1.Exposure) bool) error {
	for _, e := range exposures {
		if e.DeletionTimestamp != nil {
			continue
		}
		if e.Spec.Device != nil && keep != nil {
			if err := kube.Update(ctx, s.client, e, func() { e.Spec.Device.Keep = keep(e) }); err != nil {
				return client.IgnoreNotFound(err)
			}
		}
		if err := kube.Delete(ctx, s.client, e); err != nil {
			return err
		}
	}
	return nil
}

// exposuresOf lists the Exposures under a key of indexSource, the oldest first.
func (s *shared) exposuresOf(ctx context.Context, key string) ([]*towlinev1.Exposure, error) {
	var list towlinev1.ExposureList
	if err := s.client.List(ctx, &list, client.MatchingFields{indexSource: key}); err != nil {
		return nil, err
	}
	exposures := make([]*towlinev1.Exposure, len(list.Items))
	for i := range list.Items {
		exposures[i] = &list.Items[i]
	}
	slices.SortFunc(exposures, kube.ByAge)
	return exposures, nil
}

// sameObject ignores the UID: an object that is made again takes over its Exposure.
func sameObject(a, b towlinev1.Source) bool { return a.String() == b.String() }

// shareName reports whether two Exposures need the same name in one tailnet.
func shareName(a, b towlinev1.ExposureSpec) bool {
	return a.Tailnet == b.Tailnet && slices.ContainsFunc(hostnames(a), func(name string) bool { return slices.Contains(hostnames(b), name) })
}

func hostnames(spec towlinev1.ExposureSpec) []string {
	switch {
	case spec.Shared != nil:
		return []string{spec.Shared.Hostname}
	case spec.Device != nil:
		return spec.Device.Hostnames
	}
	return nil
}

// refusedByControlPlane are the reasons for which a control plane keeps an address out of reach until a person acts.
var refusedByControlPlane = []reason.Reason{
	reason.InvalidTailscaleService, reason.ControlPlaneNameTaken, reason.ControlPlaneInvalid,
}

// refusesAddress reports whether a problem, which may be nil, says that an object
// cannot have its shared address. invalid is the reason for an invalid object of its kind.
func refusesAddress(problem *towlinev1.Problem, invalid reason.Reason) bool {
	return problem.Blocks() && (problem.Reason == invalid || slices.Contains(refusedByControlPlane, problem.Reason))
}
