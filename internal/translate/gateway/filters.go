package gateway

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

const reasonIncompatible = string(gatewayv1.RouteReasonIncompatibleFilters)

// framingHeaders belong to one connection, so the proxy skips changes to them.
var framingHeaders = []string{"connection", "content-length", "host", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}

// filters reads the filters of a rule or of one of its backends.
func (c *compiler) filters(given []gatewayv1.HTTPRouteFilter, parent string) towlinev1.Filters {
	var out towlinev1.Filters
	seen := map[gatewayv1.HTTPRouteFilterType]bool{}
	for i, filter := range given {
		field := fmt.Sprintf("%s.filters[%d]", parent, i)
		if seen[filter.Type] && filter.Type != gatewayv1.HTTPRouteFilterRequestMirror {
			c.invalid.warnf(reasonIncompatible, field, "filter %s is repeated: merge the two", filter.Type)
		}
		seen[filter.Type] = true
		c.filter(&out, filter, field)
	}
	if out.Redirect != nil && out.Rewrite != nil {
		c.invalid.warnf(reasonIncompatible, parent+".filters", "RequestRedirect and URLRewrite exclude each other: remove one")
	}
	return out
}

func (c *compiler) filter(out *towlinev1.Filters, f gatewayv1.HTTPRouteFilter, field string) {
	switch {
	case f.Type == gatewayv1.HTTPRouteFilterRequestHeaderModifier && f.RequestHeaderModifier != nil:
		out.RequestHeaders = c.headerChanges(f.RequestHeaderModifier, field, requestHeaderFix)
	case f.Type == gatewayv1.HTTPRouteFilterResponseHeaderModifier && f.ResponseHeaderModifier != nil:
		out.ResponseHeaders = c.headerChanges(f.ResponseHeaderModifier, field, headerFix)
	case f.Type == gatewayv1.HTTPRouteFilterRequestRedirect && f.RequestRedirect != nil:
		out.Redirect = c.redirect(f.RequestRedirect, field)
	case f.Type == gatewayv1.HTTPRouteFilterURLRewrite && f.URLRewrite != nil:
		out.Rewrite = &towlinev1.Rewrite{Host: string(ptr.Deref(f.URLRewrite.Hostname, "")), Path: c.pathChange(f.URLRewrite.Path, field)}
	case f.Type == gatewayv1.HTTPRouteFilterRequestMirror && f.RequestMirror != nil:
		// A mirror that leads nowhere is left out, and the request goes on.
		if backend, ok := c.backend(f.RequestMirror.BackendRef, field); ok {
			out.Mirrors = append(out.Mirrors, mirror(backend, f.RequestMirror))
		}
	case f.Type == gatewayv1.HTTPRouteFilterCORS && f.CORS != nil:
		out.CORS = c.cors(f.CORS, field)
	default:
		c.invalid.warnf(reasonUnsupported, field, "filter %.300q is not supported, or lacks its settings: "+
			"use RequestHeaderModifier, ResponseHeaderModifier, RequestRedirect, URLRewrite, RequestMirror or CORS", f.Type)
	}
}

// headerChanges reads a header filter. fix says what to do about a name that it may not touch.
func (c *compiler) headerChanges(given *gatewayv1.HTTPHeaderFilter, field string, fix func(name string) string) *towlinev1.HeaderChanges {
	checkName := func(name string) {
		if advice := fix(strings.ToLower(name)); advice != "" {
			c.invalid.warnf(reasonUnsupported, field, "header %.300q cannot be changed: %s", name, advice)
		} else if slices.Contains(framingHeaders, strings.ToLower(name)) {
			c.skipped.warnf(reasonUnsupported, field,
				"the change to header %.300q is skipped, as the proxy writes its own: remove it from the filter", name)
		}
	}
	read := func(headers []gatewayv1.HTTPHeader) (out []towlinev1.Header) {
		for _, h := range headers {
			if checkName(string(h.Name)); !httpguts.ValidHeaderFieldValue(h.Value) {
				c.invalid.warnf(reasonUnsupported, field,
					"the value of header %.300q has a line break or another control character: remove that", h.Name)
			}
			// Of several entries for one name, the Gateway API keeps the first.
			if !slices.ContainsFunc(out, func(earlier towlinev1.Header) bool { return strings.EqualFold(earlier.Name, string(h.Name)) }) {
				out = append(out, towlinev1.Header{Name: string(h.Name), Value: h.Value})
			}
		}
		return out
	}
	for _, name := range given.Remove {
		checkName(name)
	}
	return &towlinev1.HeaderChanges{Remove: slices.Clone(given.Remove), Set: read(given.Set), Add: read(given.Add)}
}

func headerFix(name string) string {
	if !httpguts.ValidHeaderFieldName(name) {
		return "write its name without spaces, colons or other separators"
	}
	return ""
}

func requestHeaderFix(name string) string {
	switch {
	case name == "host":
		return "use a URLRewrite filter with a hostname"
	case strings.HasPrefix(strings.ReplaceAll(name, "_", "-"), "tailscale-"):
		return "only the proxy says who the caller is, so choose another name"
	}
	return headerFix(name)
}

func (c *compiler) redirect(given *gatewayv1.HTTPRequestRedirectFilter, field string) *towlinev1.Redirect {
	status, scheme := ptr.Deref(given.StatusCode, 302), ptr.Deref(given.Scheme, "")
	if !slices.Contains([]int{301, 302, 303, 307, 308}, status) {
		c.invalid.warnf(reasonUnsupported, field, "statusCode %d is no redirect: write 301, 302, 303, 307 or 308", status)
	}
	if scheme != "" && scheme != "http" && scheme != "https" {
		c.invalid.warnf(reasonUnsupported, field, "scheme is %.300q: write http or https", scheme)
	}
	return &towlinev1.Redirect{
		Status: int32(status), Scheme: scheme, Host: string(ptr.Deref(given.Hostname, "")),
		Port: ptr.Deref(given.Port, 0), Path: c.pathChange(given.Path, field),
	}
}

func (c *compiler) pathChange(given *gatewayv1.HTTPPathModifier, field string) *towlinev1.PathChange {
	var change towlinev1.PathChange
	switch {
	case given == nil:
		return nil
	case given.Type == gatewayv1.FullPathHTTPPathModifier && given.ReplaceFullPath != nil:
		change.Value = *given.ReplaceFullPath
	case given.Type == gatewayv1.PrefixMatchHTTPPathModifier && given.ReplacePrefixMatch != nil:
		change.Value, change.Prefix = *given.ReplacePrefixMatch, true
	default:
		c.invalid.warnf(reasonUnsupported, field,
			"a path of type %.300q is not supported, or lacks its value: use ReplaceFullPath or ReplacePrefixMatch", given.Type)
	}
	if change.Value != "" && !strings.HasPrefix(change.Value, "/") || strings.ContainsAny(change.Value, "?#\r\n") {
		c.invalid.warnf(reasonUnsupported, field,
			"%.300q is not a path: begin it with a slash, and leave out any query or fragment", change.Value)
	}
	return &change
}

func mirror(backend towlinev1.Backend, given *gatewayv1.HTTPRequestMirrorFilter) towlinev1.Mirror {
	const percent = 100
	switch {
	case given.Fraction != nil:
		return towlinev1.Mirror{Backend: backend, Numerator: given.Fraction.Numerator,
			Denominator: ptr.Deref(given.Fraction.Denominator, percent)}
	case given.Percent != nil:
		return towlinev1.Mirror{Backend: backend, Numerator: *given.Percent, Denominator: percent}
	}
	return towlinev1.Mirror{Backend: backend}
}
