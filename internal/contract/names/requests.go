package names

import "strings"

// Annotations that guard the requests of an Ingress, a Gateway or a route.
// Their comments are the text of docs/reference/annotations.md.
const (
	// How many requests each caller may make to an Ingress, Gateway or route, such as 5/s, 300/10s or 100/h. The rest get 429.
	AnnotationRateLimit = "towline.dev/rate-limit"
	// The largest body of a request to an Ingress, Gateway or route, such as 512Ki or 10Mi. A larger one gets 413.
	AnnotationMaxBodySize = "towline.dev/max-body-size"
	// Opens only these paths of a standalone Ingress or Gateway to the internet. On a route it hides the others.
	AnnotationFunnelPaths = "towline.dev/funnel-paths"
	// How many requests each public address may make to an Ingress or Gateway. The default is 500/10s.
	AnnotationFunnelRateLimit = "towline.dev/funnel-rate-limit"
	// The URL of a Service that must approve each request to an Ingress, Gateway or route with a status of 2xx.
	AnnotationAuthURL = "towline.dev/auth-url"
	// Where a caller is redirected when that Service answers 401.
	AnnotationAuthSignIn = "towline.dev/auth-signin"
	// The headers of that Service's answer that the backend gets, separated by commas.
	AnnotationAuthResponseHeaders = "towline.dev/auth-response-headers"
	// The paths about which no authenticator of the object is asked, such as its own login pages.
	AnnotationAuthSkipPaths = "towline.dev/auth-skip-paths"
	// "true" gives the backends of an Ingress, Gateway or route a signed token about the caller, in the header Towline-Assertion.
	AnnotationSignIdentity = "towline.dev/sign-identity"
	// A further header, such as X-WEBAUTH-USER, in which the backends get the caller's login. Callers cannot set it.
	AnnotationUserHeader = "towline.dev/user-header"
)

const (
	// HeaderAssertion carries the signed identity.
	HeaderAssertion = "Towline-Assertion"
	// JWKSPath is where a site that signs serves its public keys.
	JWKSPath = "/.well-known/towline/jwks.json"
	// JWKSConfigMap holds the public keys for a namespace's objects. Its name is fixed, so that the operator's rights can end there.
	JWKSConfigMap = "towline-jwks"
	// AnnotationRotated is when a site's Secret of signing keys last rotated. Without it, a rotation is due.
	AnnotationRotated = "towline.dev/rotated"
)

// JWKSKey is an object's key in JWKSConfigMap.
func JWKSKey(kind, name string) string { return strings.ToLower(kind) + "." + Shorten(name) + ".json" }
