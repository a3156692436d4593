package translate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// ReasonInvalidGuard is the reason of a finding about a limit, an authenticator, a public path or an identity header.
const ReasonInvalidGuard = "InvalidGuard"

const (
	maxRequests = 1_000_000
	maxPeriod   = 24 * time.Hour
	// maxListed bounds a list of paths or headers, which each request is compared with.
	maxListed = 32
)

var (
	ratePattern = regexp.MustCompile(`^(\d{1,7})/(\d{0,5})([smh])$`)
	// sizePattern leaves out the suffix m, which is a megabyte to nginx and a thousandth to Kubernetes.
	sizePattern   = regexp.MustCompile(`^\d{1,6}(\.\d{1,3})?(k|[MGT]|[KMGT]i)$|^\d{1,15}$`)
	prefixPattern = regexp.MustCompile(`^(/\.*[\w~@+=:-][\w.~@+=:-]*)+$`)
	headerPattern = regexp.MustCompile(`^[a-zA-Z][\w-]{0,127}$`)
	// proxysHeaders frame a request, or are the proxy's own word about it.
	proxysHeaders = regexp.MustCompile(`^(host|connection|content-length|expect|keep-alive|proxy-connection|te|trailer|` +
		`transfer-encoding|upgrade|x-forwarded-(for|host|proto|client-cert)|x-real-ip|(tailscale|towline)-.*)$`)
)

// requestGuardKeys are the annotations without which a backend would get requests that its owner has ruled out.
var requestGuardKeys = []string{
	names.AnnotationRateLimit, names.AnnotationMaxBodySize, names.AnnotationFunnelPaths, names.AnnotationFunnelRateLimit,
	names.AnnotationAuthURL, names.AnnotationUserHeader,
}

// meantRequestGuard gives the one of requestGuardKeys that a key is, or is an attempt at. Otherwise it gives "".
func meantRequestGuard(key string) string {
	if _, known := annotations[key]; !known {
		prefix, name, _ := strings.Cut(strings.ToLower(key), "/")
		if !resemblesOurPrefix(prefix) && levenshtein.ComputeDistance(tailnet.FirstLabel(prefix), "towline") > 2 {
			return ""
		}
		key = likelyAnnotation(name)
	}
	if !slices.Contains(requestGuardKeys, key) {
		return ""
	}
	return key
}

// closeFor has a guard admit nobody, for a mistake in an annotation.
func (r *report) closeFor(guard *towlinev1.Guard, key string, err error) {
	guard.Access = &towlinev1.Access{}
	r.warnf(ReasonInvalidGuard, annotationField(key), RefusesAll+": annotation %s: %v", clip(key), err)
}

// refuseRequestGuards closes what does not speak HTTP, if it has a guard that only requests can meet.
func (r *report) refuseRequestGuards(guard *towlinev1.Guard, obj metav1.Object) {
	for _, key := range slices.Sorted(maps.Keys(obj.GetAnnotations())) {
		if meantRequestGuard(key) != "" {
			r.closeFor(guard, key, errors.New("only HTTP can be guarded so: move it to an Ingress or an HTTPRoute, or remove it"))
		}
	}
}

// readRequestGuard fills in a guard's RequestGuard. Its authenticators have no address yet.
func (r *report) readRequestGuard(guard *towlinev1.Guard, obj metav1.Object) {
	set := obj.GetAnnotations()
	read := func(key string, parse func(text string) error) {
		if text, given := set[key]; given {
			if err := parse(strings.TrimSpace(text)); err != nil {
				r.closeFor(guard, key, err)
			}
		}
	}
	read(names.AnnotationRateLimit, into(&guard.Rate, parseRate))
	read(names.AnnotationFunnelRateLimit, into(&guard.FunnelRate, parseRate))
	read(names.AnnotationMaxBodySize, into(&guard.MaxBodySize, parseSize))
	read(names.AnnotationFunnelPaths, into(&guard.FunnelPaths, parsePaths))
	read(names.AnnotationUserHeader, into(&guard.UserHeaders, parseHeaders))
	r.readAuthenticators(guard, obj, read)
	if isOn(obj, names.AnnotationSignIdentity) {
		// An object from a cache has no TypeMeta.
		kind := reflect.TypeOf(obj).Elem().Name()
		guard.SignedFor = []towlinev1.ObjectRef{{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	}
	r.refuseNearMisses(guard, obj)
	if access := guard.Access; guard.FunnelPaths != nil && access != nil && len(access.Ranges) == 0 && !reflect.ValueOf(*access).IsZero() {
		r.warnf(ReasonInvalidAccess, annotationField(names.AnnotationFunnelPaths),
			"annotation %s opens nothing, as %s admits no caller from the internet: add 0.0.0.0/0 and ::/0 for those paths, "+
				"in %s or on a route of their own", names.AnnotationFunnelPaths, names.AnnotationAllow, names.AnnotationAllowPaths)
	}
}

// into gives a function that stores what parse reads.
func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func (r *report) refuseNearMisses(guard *towlinev1.Guard, obj metav1.Object) {
	for _, key := range slices.Sorted(maps.Keys(obj.GetAnnotations())) {
		if meant := meantRequestGuard(key); meant != "" && meant != key {
			r.closeFor(guard, key, fmt.Errorf("it is unknown, and looks like a guard: write %s, or remove it", meant))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(obj.GetLabels())) {
		if meant := meantRequestGuard(key); meant != "" && obj.GetAnnotations()[meant] == "" {
			guard.Access = r.refuseAll("metadata.labels["+key+"]",
				"label %q looks like a guard: write %s under metadata.annotations, and remove the label", key, meant)
		}
	}
}

func parseRate(text string) (*towlinev1.Rate, error) {
	if parts := ratePattern.FindStringSubmatch(text); parts != nil {
		requests, _ := strconv.Atoi(parts[1]) // The pattern leaves no error.
		period, _ := time.ParseDuration(cmp.Or(parts[2], "1") + parts[3])
		if 0 < requests && requests <= maxRequests && 0 < period && period <= maxPeriod {
			return &towlinev1.Rate{Requests: int32(requests), Period: metav1.Duration{Duration: period}}, nil
		}
	}
	return nil, fmt.Errorf("%q is not a rate: write 1 to %d requests in at most 24 hours, such as 5/s, 300/10s or 100/h",
		clip(text), maxRequests)
}

func parseSize(text string) (int64, error) {
	if sizePattern.MatchString(text) {
		if size, err := resource.ParseQuantity(text); err == nil && size.Sign() > 0 {
			return size.Value(), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size: write a number of bytes above 0, such as 4096, 512Ki or 10Mi", clip(text))
}

func parsePaths(text string) (*towlinev1.Paths, error) {
	entries, paths := splitList(text), &towlinev1.Paths{}
	if len(entries) == 0 || len(entries) > maxListed {
		return paths, fmt.Errorf("it has %d paths: list 1 to %d, such as /hooks, or remove it", len(entries), maxListed)
	}
	for _, entry := range entries {
		prefix := strings.TrimSuffix(entry, "/")
		if len(prefix) > maxQuoted || !prefixPattern.MatchString(prefix) {
			return &towlinev1.Paths{}, fmt.Errorf(
				"%q is not a plain path below /: write a prefix such as /hooks, which covers everything below it", clip(entry))
		}
		paths.Prefixes = append(paths.Prefixes, prefix)
	}
	return paths, nil
}

func parseHeaders(text string) ([]string, error) {
	entries := splitList(text)
	if len(entries) == 0 || len(entries) > maxListed {
		return nil, fmt.Errorf("it has %d headers: list 1 to %d, or remove it", len(entries), maxListed)
	}
	for _, entry := range entries {
		switch {
		case !headerPattern.MatchString(entry):
			return nil, fmt.Errorf("%q is not the name of a header: write one such as X-Auth-User", clip(entry))
		case proxysHeaders.MatchString(strings.ReplaceAll(strings.ToLower(entry), "_", "-")):
			return nil, fmt.Errorf("only the proxy may set the header %q: choose another", entry)
		}
	}
	return entries, nil
}

// OpensFunnel reports whether an object asks for all or some of its site to be on the internet.
// Funnel's own switch, where it is set, has the last word.
func OpensFunnel(obj metav1.Object) bool {
	if _, set := obj.GetAnnotations()[names.AnnotationFunnel]; set {
		return isOn(obj, names.AnnotationFunnel)
	}
	return obj.GetAnnotations()[names.AnnotationFunnelPaths] != ""
}

// joinRequests gives the guard of requests that must pass two.
func joinRequests(a, b towlinev1.RequestGuard) towlinev1.RequestGuard {
	both := towlinev1.RequestGuard{
		Rate: slowest(a.Rate, b.Rate), FunnelRate: slowest(a.FunnelRate, b.FunnelRate),
		MaxBodySize: min(cmp.Or(a.MaxBodySize, b.MaxBodySize), cmp.Or(b.MaxBodySize, a.MaxBodySize)),
		FunnelPaths: cmp.Or(a.FunnelPaths, b.FunnelPaths),
		UserHeaders: distinct(slices.Concat(a.UserHeaders, b.UserHeaders)),
		SignedFor:   distinct(slices.Concat(a.SignedFor, b.SignedFor)),

		Authenticators: slices.Concat(a.Authenticators, b.Authenticators),
	}
	if a.FunnelPaths != nil && b.FunnelPaths != nil {
		both.FunnelPaths = commonPaths(a.FunnelPaths, b.FunnelPaths)
	}
	return both
}

// narrowRequests is joinRequests for a guard's earlier and present form. It reports false
// if an authenticator is no longer asked for, as nothing then follows its address or its grant.
func narrowRequests(had, asked towlinev1.RequestGuard) (towlinev1.RequestGuard, bool) {
	both, followed := joinRequests(had, asked), true
	if both.FunnelRate != nil && (had.FunnelRate == nil || asked.FunnelRate == nil) {
		both.FunnelRate = slowest(both.FunnelRate, new(towlinev1.DefaultFunnelRate))
	}
	both.Authenticators = slices.Clone(asked.Authenticators)
	for _, old := range had.Authenticators {
		i := slices.IndexFunc(both.Authenticators, func(now towlinev1.Authenticator) bool { return now.URL == old.URL })
		if i < 0 {
			followed = false
			continue
		}
		now := &both.Authenticators[i]
		if now.Headers = distinct(slices.Concat(old.Headers, now.Headers)); now.Skip != nil {
			now.Skip = commonPaths(cmp.Or(old.Skip, &towlinev1.Paths{}), now.Skip)
		}
	}
	return both, followed
}

func commonPaths(a, b *towlinev1.Paths) *towlinev1.Paths {
	within := func(inner, outer string) bool { return strings.HasPrefix(inner+"/", outer+"/") }
	return &towlinev1.Paths{Prefixes: narrowest(a.Prefixes, b.Prefixes, within)}
}

// slowest gives a rate that allows neither more at once nor more over time than either. Nil stands for no limit.
func slowest(a, b *towlinev1.Rate) *towlinev1.Rate {
	switch {
	case a == nil || b == nil:
		return cmp.Or(a, b)
	case a.Requests <= b.Requests && a.Interval() >= b.Interval():
		return a
	case b.Requests <= a.Requests && b.Interval() >= a.Interval():
		return b
	}
	requests := min(a.Requests, b.Requests)
	return &towlinev1.Rate{Requests: requests, Period: metav1.Duration{Duration: time.Duration(requests) * max(a.Interval(), b.Interval())}}
}
