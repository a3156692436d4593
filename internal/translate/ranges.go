package translate

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"tailscale.com/net/tsaddr"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// Reasons of the findings about address ranges that were not written for Towline.
const (
	ReasonRangesEnforced = "SourceRangesEnforced"
	ReasonRangesExclude  = "SourceRangesExcludeTailnet"
)

const (
	sourceRangesField = "spec.loadBalancerSourceRanges"
	// maxSourceRanges keeps an Exposure small, as each of its listeners has the list.
	maxSourceRanges = 1024
)

// rangeList is a list of source ranges from Kubernetes' API or another controller's annotation.
type rangeList struct {
	// name is how the waiver and messages call it.
	name, field string
	entries     []string
	deny        bool
}

// enforce adds a list to a guard.
func (r *report) enforce(guard *towlinev1.Guard, list rangeList, obj metav1.Object) {
	ranges, err := parseRanges(list.entries)
	if err != nil {
		guard.Access = r.refuseAll(list.field, "%s: %v", list.name, err)
		return
	}
	sources, effect := &towlinev1.Sources{Allow: ranges}, "only callers from %s are admitted"
	if list.deny {
		sources, effect = &towlinev1.Sources{Deny: ranges}, "callers from %s are refused"
	}
	*guard = JoinGuards(*guard, towlinev1.Guard{Sources: sources})

	level, reason := Info, ReasonRangesEnforced
	effect = fmt.Sprintf(effect, clip(strings.Join(ranges, ", ")))
	if !list.deny && !slices.ContainsFunc(ranges, overlapsTailnet) && !OpensFunnel(obj) &&
		!isOn(obj, names.AnnotationClusterTraffic) {
		level, reason, effect = Warning, ReasonRangesExclude, effect+", and no tailnet device has such an address"
	}
	r.addf(level, reason, list.field, "%s is enforced, so %s: if it is not meant for the tailnet, remove it, or list it in annotation %s",
		list.name, effect, names.AnnotationWaiveGuards)
}

// enforceSourceRanges adds a Service's ranges to its guard. As in Kubernetes,
// the field beats the annotation, and 0.0.0.0/0 means no limit.
func (r *report) enforceSourceRanges(guard *towlinev1.Guard, svc *corev1.Service) {
	list := rangeList{name: sourceRangesField, field: sourceRangesField, entries: svc.Spec.LoadBalancerSourceRanges}
	if key := corev1.AnnotationLoadBalancerSourceRangesKey; len(list.entries) == 0 {
		list = rangeList{name: key, field: annotationField(key), entries: splitList(svc.Annotations[key])}
	}
	all := slices.ContainsFunc(list.entries, func(entry string) bool { return strings.TrimSpace(entry) == tsaddr.AllIPv4().String() })
	if len(list.entries) > 0 && !all && !waives(svc, list.name) {
		r.enforce(guard, list, svc)
	}
}

// parseRanges reads addresses and ranges as Kubernetes and nginx do, which ignore host bits.
func parseRanges(entries []string) (ranges []string, err error) {
	if len(entries) == 0 || len(entries) > maxSourceRanges {
		return nil, fmt.Errorf("it has %d ranges: list 1 to %d, or remove it", len(entries), maxSourceRanges)
	}
	for _, entry := range entries {
		prefix, _ := parseRange(strings.TrimSpace(entry))
		if !prefix.IsValid() {
			return nil, fmt.Errorf("%q is not an address or a range: write it like 100.64.8.0/24, with commas between them", clip(entry))
		}
		ranges = append(ranges, prefix.String())
	}
	return ranges, nil
}

// parseRange reads an address or a range, and gives an invalid prefix for
// anything else. exact is false for 10.1.2.3/8, which may mean either.
func parseRange(text string) (prefix netip.Prefix, exact bool) {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		return netip.Prefix{}, false
	}
	return prefix.Masked(), prefix == prefix.Masked()
}

func overlapsTailnet(text string) bool {
	p, _ := parseRange(text)
	return p.Overlaps(tsaddr.CGNATRange()) || p.Overlaps(tsaddr.TailscaleULARange())
}
