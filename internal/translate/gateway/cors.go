package gateway

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// defaultMaxAge is the Gateway API's, in seconds.
const defaultMaxAge = 5

// originPattern finds an origin's scheme, host and port.
var originPattern = regexp.MustCompile(`^(https?)://(\*|(?:\*\.)?[a-z0-9-]+(?:\.[a-z0-9-]+)*)(?::([0-9]{1,5}))?$`)

func (c *compiler) cors(given *gatewayv1.HTTPCORSFilter, field string) *towlinev1.CORS {
	field += ".cors"
	out := &towlinev1.CORS{
		Credentials: ptr.Deref(given.AllowCredentials, false), MaxAge: cmp.Or(given.MaxAge, defaultMaxAge),
		Methods:       tokens(given.AllowMethods, field+".allowMethods", &c.invalid),
		Headers:       tokens(given.AllowHeaders, field+".allowHeaders", &c.invalid),
		ExposeHeaders: tokens(given.ExposeHeaders, field+".exposeHeaders", &c.invalid),
	}
	for _, text := range given.AllowOrigins {
		origin, ok := ParseOrigin(string(text))
		if !ok {
			c.invalid.warnf(reasonUnsupported, field+".allowOrigins",
				"%.300q is not an origin: write it like https://app.example.com or https://*.example.com:8443, with no path", text)
		}
		out.Origins = append(out.Origins, origin)
	}
	return out
}

// ParseOrigin spells an entry of allowOrigins as browsers spell an origin.
func ParseOrigin(text string) (string, bool) {
	parts := originPattern.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return text, text == "*"
	}
	origin := parts[1] + "://" + parts[2]
	if parts[3] == "" {
		return origin, true
	}
	port, err := strconv.ParseUint(parts[3], 10, 16)
	if usual := parts[1] == "http" && port == 80 || parts[1] == "https" && port == 443; !usual {
		origin += ":" + strconv.FormatUint(port, 10)
	}
	return origin, err == nil && port > 0
}

// tokens reads the names of methods or headers.
func tokens[T ~string](given []T, field string, f *faults) (out []string) {
	for _, name := range given {
		if !httpguts.ValidHeaderFieldName(string(name)) {
			f.warnf(reasonUnsupported, field, "%.300q is not a name: list each by itself, without spaces or commas", name)
		}
		out = append(out, string(name))
	}
	return out
}
