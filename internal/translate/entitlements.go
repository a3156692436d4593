package translate

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// Reasons of the findings about what a control plane would let any namespace take.
const (
	ReasonTagNotOwned       = "TagNotOwned"
	ReasonAddressNotAllowed = "AddressNotAllowed"
	ReasonTagsUnenforced    = "TagsNotEnforced"
)

// ControlPlane is what Limit needs to know of an object's tailnet. Its
// functions are called only when the answer matters.
type ControlPlane struct {
	tailnet.Capabilities
	// TagOwners reads the policy. It is needed where the control plane does not check tags.
	TagOwners func() (tailnet.TagOwners, error)
	// InUse gives what the object already has on the tailnet.
	InUse func() InUse
}

// InUse is an object's tags and pinned address as it runs. It keeps them,
// even where a new object would be refused.
type InUse struct {
	// DeviceTags are those of its devices, and SharedTags those of its shared address.
	DeviceTags, SharedTags []string
	Addresses              []string
}

// InUseBy sums up specs that run.
func InUseBy(specs ...*towlinev1.ExposureSpec) (held InUse) {
	for _, spec := range specs {
		held.DeviceTags = append(held.DeviceTags, deref(spec.Device).Tags...)
		held.SharedTags = append(held.SharedTags, deref(spec.Shared).Tags...)
		held.Addresses = append(held.Addresses, deref(spec.Shared).Address)
	}
	return held
}

// checkEntitlements does for a namespace's object what a control plane without
// tag ownership or Services leaves undone. The lists in Tenants were checked before.
func (r *report) checkEntitlements(spec *towlinev1.ExposureSpec, obj metav1.Object, plane ControlPlane, d Defaults) {
	if spec.Source.Namespace == "" {
		return
	}
	limits := d.Tenants.of(spec.Source.Namespace)
	own := slices.DeleteFunc(slices.Clone(tagsOf(spec)), func(tag string) bool { return slices.Contains(d.Tags, tag) })
	field, _ := r.tagsSetting()
	switch shared := spec.Shared; {
	case shared == nil && !plane.ChecksTags && limits.AllowedTags == nil:
		r.checkTagOwners(own, spec.Source.Namespace, plane, d)
	case shared == nil || plane.Services:
	case shared.Address != "" && limits.AllowedAddresses == nil:
		r.refuseNew(slices.Contains(plane.InUse().Addresses, shared.Address), ReasonAddressNotAllowed, annotationField(names.AnnotationAddress),
			"namespace %s may not pin address %s, which could be another cluster's: remove annotation %s, "+
				"or have the Helm value tenants.%s.allowedAddresses list it",
			spec.Source.Namespace, shared.Address, names.AnnotationAddress, spec.Source.Namespace)
	case shared.Address == "" && len(own) > 0 && !waives(obj, names.AnnotationTags):
		r.refuseNew(len(common(own, plane.InUse().SharedTags)) == len(distinct(own)), ReasonTagsUnenforced, field,
			"on %s a shared address has no tags, so the policy's rules for %s do not guard it: limit callers with annotation %s, "+
				"and remove annotation %s or list it in %s; or pin an address with %s, and write rules for that",
			plane.Product, clip(strings.Join(own, ", ")), names.AnnotationAllow,
			names.AnnotationTags, names.AnnotationWaiveGuards, names.AnnotationAddress)
	}
}

func (r *report) checkTagOwners(tags []string, namespace string, plane ControlPlane, d Defaults) {
	if len(tags) == 0 {
		return
	}
	field, _ := r.tagsSetting()
	owners, err := plane.TagOwners()
	for _, tag := range tags {
		if len(common(owners[tag], d.OperatorTags)) > 0 {
			continue
		}
		held := slices.Contains(plane.InUse().DeviceTags, tag)
		cause := "the policy is not known to give it to the operator's tag"
		if err != nil {
			cause = fmt.Sprintf("the policy cannot be read (%v)", clip(err.Error()))
		}
		if err == nil || !held {
			r.refuseNew(held, ReasonTagNotOwned, field,
				`namespace %s may not use tag %q, because it is not a default tag and %s: have %q: ["%s"] added to tagOwners in %s's policy, `+
					"or the tag to the Helm value tenants.%s.allowedTags", namespace, clip(tag), cause,
				clip(tag), strings.Join(d.OperatorTags, `", "`), plane.Product, namespace)
		}
	}
}

// refuseNew refuses an object, or only warns one that already runs with what it asks for.
func (r *report) refuseNew(held bool, reason, field, format string, args ...any) {
	if held {
		r.warnf(reason, field, "this keeps running, but would be refused if it were new: "+format, args...)
	} else {
		r.addf(Error, reason, field, format, args...)
	}
}
