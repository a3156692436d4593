package translate

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/tailnet"
)

func resemblesOurPrefix(prefix string) bool {
	if strings.Count(prefix, ".") > 1 {
		return false
	}
	owner := tailnet.FirstLabel(prefix)
	return owner == "towline" || levenshtein.ComputeDistance(owner, "tailscale") <= 2
}

// synonyms are names that people guess and that spelling does not lead from.
var synonyms = map[string]string{
	"host":                names.AnnotationHostname,
	"name":                names.AnnotationHostname,
	"ip":                  names.AnnotationTailnetIP,
	"tailnet-target-ip":   names.AnnotationTailnetIP,
	"fqdn":                names.AnnotationTailnetFQDN,
	"tailnet-target-fqdn": names.AnnotationTailnetFQDN,
	"group":               names.AnnotationProxyGroup,
	"https-redirect":      names.AnnotationHTTPRedirect,
	"ssl-redirect":        names.AnnotationHTTPRedirect,
	"limit-rps":           names.AnnotationRateLimit,
	"body-size":           names.AnnotationMaxBodySize,
	"body-limit":          names.AnnotationMaxBodySize,
	"proxy-body-size":     names.AnnotationMaxBodySize,
	"public-path":         names.AnnotationFunnelPaths,
	"public-paths":        names.AnnotationFunnelPaths,
	"identity-header":     names.AnnotationUserHeader,

	"forward-cluster-traffic-via-ingress": names.AnnotationClusterTraffic,
}

// likelyAnnotation gives the known key whose name is nearest, or "" if none is near.
func likelyAnnotation(name string) string {
	if key, ok := synonyms[name]; ok {
		return key
	}
	likely, best := "", min(len(name)/3, 3)+1
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		_, known, _ := strings.Cut(key, "/")
		if d := levenshtein.ComputeDistance(name, known); d < best {
			likely, best = key, d
		}
	}
	return likely
}

// ReasonOtherClass is the reason of a finding about an object that seems meant for the tailnet, and names another class.
const ReasonOtherClass = "OtherClass"

// Misspells reports whether given is not the name meant, but a slip or two away from it.
func Misspells(given, meant string) bool {
	return given != meant && levenshtein.ComputeDistance(strings.ToLower(given), strings.ToLower(meant)) <= min(max(len(meant)/3, 1), 2)
}

// MisspeltClass is the finding for an object that nobody serves, and whose class Misspells ours.
func MisspeltClass(field, given, ours string) []Finding {
	r := &report{}
	r.warnf(ReasonOtherClass, field, "%s is %q, which is another class, so it is not served: write exactly %q", field, clip(given), ours)
	return r.findings
}
