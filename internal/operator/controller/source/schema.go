package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// store gives an Exposure, which may be new, its next spec in the newest
// schema that its proxies understand. Their reports bring the object back here.
func (s *shared) store(ctx context.Context, e *towlinev1.Exposure, next towlinev1.ExposureSpec) error {
	if next.NeededSchema() > 0 {
		moved := *e
		moved.Spec = next
		replicas, err := s.fleets.ObserveExposure(ctx, &moved)
		if err != nil {
			return err
		}
		next = fit(next, e, replicas)
	}
	return s.writeWhole(ctx, e, next)
}

// writeWhole is write for a cluster whose CRD may be older, and would drop the fields that it lacks, guards among them.
func (s *shared) writeWhole(ctx context.Context, e *towlinev1.Exposure, next towlinev1.ExposureSpec) error {
	err := s.write(ctx, client.WithFieldValidation(s.client, metav1.FieldValidationStrict), e, next)
	if !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err) {
		return err
	}
	// Helm rolls the CRD back before the operator, and what the older CRD can hold must keep serving.
	older := next.DeepCopy()
	translate.Downgrade(older)
	if err := s.write(ctx, s.client, e, *older); err != nil || older.NeededSchema() == 0 {
		return err
	}
	return errors.New("the cluster's CRDs are too old to hold this object's guard, so its callers are refused: " +
		"apply the CRDs of the operator's chart")
}

// write creates or edits an Exposure.
func (s *shared) write(ctx context.Context, c client.Client, e *towlinev1.Exposure, spec towlinev1.ExposureSpec) error {
	if e.ResourceVersion != "" {
		return kube.Update(ctx, c, e, func() {
			setSpec(e, spec)
			metav1.SetMetaDataLabel(&e.ObjectMeta, names.LabelFleet, spec.Fleet)
		})
	}
	e.Spec = spec
	if err := c.Create(ctx, e); err != nil {
		return fmt.Errorf("creating Exposure %s: %w", e.Name, err)
	}
	s.created.Set(e.Name, nil, kube.LongestLag)
	return nil
}

// fit gives next as the replicas can serve it. A stored spec that already says the same to older ones stays.
func fit(next towlinev1.ExposureSpec, e *towlinev1.Exposure, replicas state.Replicas) towlinev1.ExposureSpec {
	if understood(&next, e, replicas) {
		return next
	}
	older := next.DeepCopy()
	translate.Downgrade(older)
	if translate.Downgraded(&e.Spec) && translate.Equivalent(older, &e.Spec) {
		return e.Spec
	}
	return *older
}

// understood reports whether the replicas can be given next as it is. While
// reports are missing, as in a restart, the Exposure keeps the schema that it has.
func understood(next *towlinev1.ExposureSpec, e *towlinev1.Exposure, replicas state.Replicas) bool {
	stays := e.ResourceVersion != "" && e.Spec.Fleet == next.Fleet
	reported := slices.ContainsFunc(replicas, state.Replica.ReportsSchema)
	needed := next.NeededSchema()
	if next.HTTP != nil {
		needed = min(needed, towlinev1.SchemaGuards) // A Site is closed where it needs more: see Site.NewerGuards.
	}
	switch {
	case replicas.Predate(needed):
		return false
	case stays && !translate.Downgraded(&e.Spec):
		return true
	case next.HTTP == nil:
		return reported // An older proxy would serve a Forward without its guard.
	}
	// An older proxy finds no rule in a Site, so only a site that it may be serving waits for every report.
	// A site with source ranges is closed to it either way.
	silent := func(r state.Replica) bool { return !r.ReportsSchema() }
	return !stays || reported && (next.HTTP.HasSources() || !slices.ContainsFunc(replicas, silent))
}
