package translate

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// ReasonInvalidAccess is the reason of a finding about an access annotation.
const ReasonInvalidAccess = "InvalidAccessRule"

// RefusesAll begins the message of each finding for which an object admits nobody.
const RefusesAll = "every caller is refused"

const (
	capabilityPrefix = "cap:"
	// maxAccessEntries keeps the check of each request cheap.
	maxAccessEntries = 256
	entryForms       = "a login such as alice@example.com, *@example.com, tag:name, cap:example.com/cap/name or a range such as 100.64.8.0/24"
)

var (
	capabilityPattern = regexp.MustCompile(`^[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)+(/[\w.-]+)+$`)
	// Headscale's policies write a user without a domain as "alice@".
	userPattern = regexp.MustCompile(`^(\*@[\pL\pN.-]+|[\pL\pN._%+'=-]+@[\pL\pN.-]*)$`)
	// accessWords are in the names that people guess for an access annotation.
	accessWords = regexp.MustCompile(`al+ow|acces|deny|whitelist|auth|permit|restrict|require|acl\b|users?\b`)
)

// ParseGuard reads the access annotations of a Gateway or a route, other
// controllers' included. It fails closed: after a mistake the Guard admits
// nobody, and a Warning says why. The object is still to be served, or a wider
// route would take its requests.
func ParseGuard(obj metav1.Object) (towlinev1.Guard, []Finding) {
	r := &report{}
	guard := r.pathlessGuard(obj)
	r.enforceForeign(&guard, obj)
	r.readRequestGuard(&guard, obj)
	return guard, r.findings
}

// pathlessGuard is guard for an object that is no Ingress.
func (r *report) pathlessGuard(obj metav1.Object) towlinev1.Guard {
	guard := r.guard(obj)
	if _, set := obj.GetAnnotations()[names.AnnotationAllowPaths]; set {
		guard.Access = r.refuseAll(annotationField(names.AnnotationAllowPaths),
			"annotation %s is for an Ingress: give each path a route of its own, with %s", names.AnnotationAllowPaths, names.AnnotationAllow)
	}
	return guard
}

// refuseGuard closes what is served through holder, if that has an access rule
// and is of a kind that cannot enforce one. instead says what can.
func (r *report) refuseGuard(holder metav1.Object, kind, instead string) {
	keys := slices.Concat(slices.Sorted(maps.Keys(holder.GetAnnotations())), slices.Sorted(maps.Keys(holder.GetLabels())))
	if i := slices.IndexFunc(keys, func(key string) bool { return meansAccess(key) || meantRequestGuard(key) != "" }); i >= 0 {
		r.closed = true
		r.addf(Error, ReasonInvalidAccess, annotationField(keys[i]),
			RefusesAll+": %q looks like an access rule, which %s cannot enforce: remove it, and %s", clip(keys[i]), kind, instead)
	}
}

func (r *report) guard(obj metav1.Object) towlinev1.Guard {
	guard := towlinev1.Guard{PassCapabilities: r.passedCapabilities(obj)}
	if text, set := obj.GetAnnotations()[names.AnnotationAllow]; set {
		var err error
		if guard.Access, err = parseAccess(text); err != nil {
			guard.Access = r.refuseAll(annotationField(names.AnnotationAllow), "annotation %s: %v", names.AnnotationAllow, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(obj.GetAnnotations())) {
		if key != names.AnnotationAllow && key != names.AnnotationAllowPaths && meansAccess(key) {
			guard.Access = r.refuseAll(annotationField(key),
				"annotation %q is unknown, and looks like an access rule: write %s, or remove it", clip(key), names.AnnotationAllow)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(obj.GetLabels())) {
		if meansAccess(key) {
			guard.Access = r.refuseAll("metadata.labels["+key+"]",
				"label %q looks like an access rule: write %s under metadata.annotations, and remove the label", key, names.AnnotationAllow)
		}
	}
	return guard
}

// refuseAll gives the rule that stands in for one with a mistake.
func (r *report) refuseAll(field, format string, args ...any) *towlinev1.Access {
	r.warnf(ReasonInvalidAccess, field, RefusesAll+": "+format, args...)
	return &towlinev1.Access{}
}

// meansAccess reports whether a key is an access annotation, or an attempt at one.
func meansAccess(key string) bool {
	prefix, name, found := strings.Cut(strings.ToLower(key), "/")
	if !found {
		return strings.HasPrefix(prefix, "towline") && accessWords.MatchString(prefix)
	}
	if _, known := annotations[key]; known && !strings.HasPrefix(name, "allow") || levenshtein.ComputeDistance(name, "access-log") <= 2 {
		return false
	}
	near := levenshtein.ComputeDistance(name, "allow") <= 2 || levenshtein.ComputeDistance(name, "allow-paths") <= 2
	if levenshtein.ComputeDistance(tailnet.FirstLabel(prefix), "towline") <= 2 {
		return near || accessWords.MatchString(name)
	}
	// Tailscale's prefix has keys that are not ours to judge.
	return resemblesOurPrefix(prefix) && (near || strings.HasPrefix(name, "allow"))
}

// parseAccess reads a list of users, tags, capabilities and ranges.
func parseAccess(text string) (*towlinev1.Access, error) {
	entries := splitList(text)
	switch {
	case len(entries) == 0:
		return nil, errors.New("it names nobody: list " + entryForms + ", or remove it")
	case len(entries) > maxAccessEntries:
		return nil, fmt.Errorf("it has over %d entries: grant a capability in the tailnet policy, and list that", maxAccessEntries)
	}
	access := &towlinev1.Access{}
	for _, entry := range entries {
		capability, isCapability := strings.CutPrefix(entry, capabilityPrefix)
		switch prefix, isRange := parseRange(entry); {
		case isRange:
			access.Ranges = append(access.Ranges, prefix.String())
		case tagPattern.MatchString(entry):
			access.Tags = append(access.Tags, entry)
		case isCapability && capabilityPattern.MatchString(capability):
			access.Capabilities = append(access.Capabilities, capability)
		case userPattern.MatchString(entry):
			access.Users = append(access.Users, strings.ToLower(entry))
		default:
			return nil, fmt.Errorf("%q is not understood: %s", clip(entry), entryAdvice(entry))
		}
	}
	return access, nil
}

func entryAdvice(entry string) string {
	switch prefix, _ := parseRange(entry); {
	case prefix.IsValid():
		return fmt.Sprintf("write %q for the range, or one address without a length", prefix)
	case strings.HasPrefix(entry, "group:"), strings.HasPrefix(entry, "autogroup:"):
		return "devices are not told about groups, so grant the group a capability in the tailnet policy, " +
			"and list that as cap:example.com/cap/name"
	case capabilityPattern.MatchString(entry):
		return fmt.Sprintf("write %q for a capability", capabilityPrefix+clip(entry))
	default:
		return "write " + entryForms + ", with commas between them"
	}
}

// splitList takes commas, spaces and line breaks alike.
func splitList(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

func (r *report) passedCapabilities(obj metav1.Object) []string {
	var passed []string
	for _, entry := range splitList(obj.GetAnnotations()[names.AnnotationPassCapabilities]) {
		if name := strings.TrimPrefix(entry, capabilityPrefix); capabilityPattern.MatchString(name) {
			passed = append(passed, name)
		} else {
			r.warnf(ReasonInvalidAccess, annotationField(names.AnnotationPassCapabilities),
				"annotation %s: %q is not passed on: write a capability as example.com/cap/name", names.AnnotationPassCapabilities, clip(entry))
		}
	}
	slices.Sort(passed)
	return slices.Compact(passed)
}
