package translate

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// Reasons of the findings about other ingress controllers' annotations.
const (
	ReasonForeignGuard      = "ForeignGuard"
	ReasonForeignAnnotation = "ForeignAnnotation"
)

var (
	// foreignPrefix matches the annotation prefixes of other ingress controllers.
	foreignPrefix = regexp.MustCompile(`^(([a-z0-9-]+\.)*ingress\.kubernetes\.io|nginx\.(org|com)|appprotect\.f5\.com|` +
		`haproxy\.(org|com|router\.openshift\.io)|haproxy-ingress\.github\.io|konghq\.com|k8s\.apisix\.apache\.org|` +
		`ingress\.pomerium\.io|projectcontour\.io|higress\.io|zalando\.org|ingress\.cilium\.io|k8s\.ngrok\.com)$`)

	// These match the name after such a prefix.
	foreignAllowList = regexp.MustCompile(
		`^((white|allow)list-source-range|whitelist|allow-list|ip_(white|allow)list|inbound-cidrs|load-balancer-source-ranges)$`)
	foreignDenyList = regexp.MustCompile(`^((deny|block|black)list-source-range|blacklist|deny-list)$`)
	// foreignGuard matches what turns on a login or a filter, and not the settings
	// that go with it. Snippets, middlewares and plugins count, as they may hold either.
	foreignGuard = regexp.MustCompile(`^(auth-(url|type|secret|tls-secret|proxy-set-headers)|enable-global-auth|oauth|` +
		`basic-auth-secret|jwt-(key|jwks-uri)|` +
		`client-ca|mutual-authentication|mtls-trusted-jwt-issuer|polic(y|ies)|traffic-policy|modules|allowed_.*|allow_any_authenticated_user|` +
		`http-(allow|block)-methods|security-group(s|-prefix-lists)|conditions\..*|` +
		`enable-(modsecurity|csrf|waf)|waf(v2)?(-acl-.*|-policy-for-path)?|` +
		`app-protect-enable|.*-snippets?|config-(backend|frontend)|router\.(middlewares|tls\.options)|plugins|plugin-config-name|` +
		`skipper-(filter|predicate|routes))$`)
)

// equivalents says what does the job of another controller's annotation. The first match counts.
var equivalents = []struct {
	name   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`(ssl|https|tls)[-_]redirect|force-https|http-to-https|^redirect-to-https`),
		"set annotation " + names.AnnotationHTTPRedirect},
	{regexp.MustCompile(`^proxy-ssl-|secure-verify|verify-(ca|hostname)`), "use an HTTPRoute, whose backends a BackendTLSPolicy verifies"},
	{regexp.MustCompile(`backend-protocol|secure-backends|(ssl|grpc)-services|upstream-scheme|server-(ssl|proto)`),
		"set appProtocol on the Service's port to https or kubernetes.io/h2c"},
	{regexp.MustCompile(`service-upstream|use-cluster-ip|nativelb`),
		"set annotation " + names.AnnotationUseClusterIP + " on the backend's Service"},
	{regexp.MustCompile(`affinity|session-cookie|sticky`), "set sessionAffinity on the backend's Service to ClientIP"},
	{regexp.MustCompile(`passthrough`), "expose the Service itself, or use a TLSRoute"},
	{regexp.MustCompile(`upstream-vhost`),
		"set annotation " + names.AnnotationUseServiceHost + " for the Service's own name, or use an HTTPRoute with a URLRewrite filter"},
	{regexp.MustCompile(`rewrite|strip-path|preserve-host`), "use an HTTPRoute with a URLRewrite filter"},
	{regexp.MustCompile(`redirect|app-root`), "use an HTTPRoute with a RequestRedirect filter"},
	{regexp.MustCompile(`regex`), "use an HTTPRoute with a path of type RegularExpression"},
	{regexp.MustCompile(`canary`), "use an HTTPRoute with weights or header matches"},
	{regexp.MustCompile(`mirror`), "use an HTTPRoute with a RequestMirror filter"},
	{regexp.MustCompile(`auth|satisfy`), "limit callers with annotation " + names.AnnotationAllow + " or " + names.AnnotationAuthURL},
	{regexp.MustCompile(`limit-rp[sm]|limit-req|rate-?limit`), "set annotation " + names.AnnotationRateLimit},
	{regexp.MustCompile(`cors`), "have the backend send the CORS headers"},
	{regexp.MustCompile(`header|hsts|x-forwarded-prefix`), "use an HTTPRoute with a RequestHeaderModifier or ResponseHeaderModifier filter"},
	{regexp.MustCompile(`timeout`), "an Ingress sets no limit on a request's time, and an HTTPRoute has timeouts"},
	{regexp.MustCompile(`body-size|buffer`), "bodies are streamed, at any size unless you set annotation " + names.AnnotationMaxBodySize},
	{regexp.MustCompile(`server-alias`), "list the hosts in spec.tls, with a secretName"},
	{regexp.MustCompile(`access-log`), "set the Helm value accessLog"},
	{regexp.MustCompile(`websocket`), "WebSockets need no setting"},
}

// foreignName gives the name in the key of another ingress controller's annotation.
func foreignName(key string) (string, bool) {
	prefix, name, found := strings.Cut(strings.ToLower(key), "/")
	return name, found && foreignPrefix.MatchString(prefix) || key == corev1.AnnotationLoadBalancerSourceRangesKey
}

// waives reports whether an object's owner has said that a guard is not meant for the tailnet.
func waives(obj metav1.Object, guard string) bool {
	return slices.Contains(splitList(obj.GetAnnotations()[names.AnnotationWaiveGuards]), guard)
}

// enforceForeign adds the guards that were written for another controller: their
// ranges as they are, and for the rest, which cannot be enforced, a rule that admits nobody.
func (r *report) enforceForeign(guard *towlinev1.Guard, obj metav1.Object) {
	set := obj.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(set)) {
		switch name, foreign := foreignName(key); {
		case !foreign || waives(obj, key) || meansOff(set[key]) || isHonoured(obj, key):
		case foreignAllowList.MatchString(name), foreignDenyList.MatchString(name):
			r.enforce(guard, rangeList{name: key, field: annotationField(key),
				entries: splitList(set[key]), deny: foreignDenyList.MatchString(name)}, obj)
		case foreignGuard.MatchString(name):
			guard.Access = &towlinev1.Access{}
			r.warnf(ReasonForeignGuard, annotationField(key),
				RefusesAll+": annotation %s may guard this under another controller, and Towline cannot enforce it: "+
					"limit callers with annotation %s if need be, and then remove it, or list it in annotation %s",
				clip(key), names.AnnotationAllow, names.AnnotationWaiveGuards)
		}
	}
}

// warnOfForeign names the equivalent of each annotation of another controller that is no guard.
func (r *report) warnOfForeign(obj metav1.Object) {
	set := obj.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(set)) {
		name, foreign := foreignName(key)
		guards := foreignAllowList.MatchString(name) || foreignDenyList.MatchString(name) || foreignGuard.MatchString(name)
		if foreign && !guards && !waives(obj, key) && !meansOff(set[key]) && !isHonoured(obj, key) {
			r.warnf(ReasonForeignAnnotation, annotationField(key),
				"annotation %s is another controller's and has no effect: %s", clip(key), equivalentOf(name))
		}
	}
}

func equivalentOf(name string) string {
	for _, e := range equivalents {
		if e.name.MatchString(name) {
			return e.advice
		}
	}
	return "Towline has no equivalent, so remove it"
}
