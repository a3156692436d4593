package l7

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// filters change a request and its answer.
type filters struct {
	request, response headerEdits
	redirect          *towlinev1.Redirect
	// host and path are for the backend, or with a redirect for the client.
	host    string
	path    *towlinev1.PathChange
	mirrors []*mirror
	cors    *cors
}

// compileFilters joins layers, of which the last wins. It gives nil if they do nothing.
func (c compiler) compileFilters(layers ...towlinev1.Filters) (*filters, error) {
	f := &filters{}
	for _, in := range layers {
		if err := cmp.Or(f.request.add(in.RequestHeaders), f.response.add(in.ResponseHeaders)); err != nil {
			return nil, err
		}
		f.host = cmp.Or(hostSetBy(in.RequestHeaders), f.host)
		if in.Rewrite != nil {
			f.host, f.path = cmp.Or(in.Rewrite.Host, f.host), cmp.Or(in.Rewrite.Path, f.path)
		}
		f.redirect, f.cors = cmp.Or(in.Redirect, f.redirect), cmp.Or((*cors)(in.CORS), f.cors)
		c.hasCORS = c.hasCORS || f.cors != nil
		for _, spec := range in.Mirrors {
			// A mirror never affects the answer, even by being wrong.
			if m, err := c.compileMirror(spec); err != nil {
				c.note("a mirror", err)
			} else {
				f.mirrors = append(f.mirrors, m)
			}
		}
	}
	if f.redirect != nil {
		f.host, f.path = f.redirect.Host, f.redirect.Path
	}
	if f.path != nil {
		f.path = &towlinev1.PathChange{Value: escapePath(f.path.Value), Prefix: f.path.Prefix}
	}
	if len(f.request)+len(f.response)+len(f.mirrors) == 0 && f.redirect == nil && f.host == "" && f.path == nil && f.cors == nil {
		return nil, nil
	}
	return f, nil
}

// escapePath keeps a path's own escapes, and adds those that it lacks.
func escapePath(path string) string {
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	return (&url.URL{Path: decodeLeniently(path), RawPath: path}).EscapedPath()
}

// changePath gives the path that replaces raw, which matched prefix.
func (f *filters) changePath(raw, prefix string) (string, *refusal) {
	switch {
	case f == nil || f.path == nil:
		return raw, nil
	case !f.path.Prefix:
		return f.path.Value, nil
	}
	rest := afterSegments(raw, strings.Count(prefix, "/"))
	if mayClimb(rest) {
		// It stays inside the old prefix, but might leave the new one.
		return "", refuseAmbiguous
	}
	return cmp.Or(strings.TrimRight(f.path.Value, "/")+rest, "/"), nil
}

// location gives the URL that a request is redirected to.
func (f *filters) location(r *http.Request, arrival Arrival, path string) string {
	scheme, port := "http", int(arrival.Port)
	if arrival.TLS {
		scheme = "https"
	}
	if f.redirect.Scheme != "" {
		scheme = f.redirect.Scheme
		port = cmp.Or(usualPort(scheme), port)
	}
	host := cmp.Or(f.host, withoutPort(r.Host))
	if port = cmp.Or(int(f.redirect.Port), port); port != usualPort(scheme) {
		host += ":" + strconv.Itoa(port)
	}
	location := scheme + "://" + host + path
	if _, query, ok := strings.Cut(r.RequestURI, "?"); ok {
		location += "?" + query
	}
	return location
}

func usualPort(scheme string) int {
	switch scheme {
	case "http":
		return httpPort
	case "https":
		return httpsPort
	default:
		return 0
	}
}
