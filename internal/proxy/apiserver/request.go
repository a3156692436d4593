package apiserver

import (
	"net/http"
	"path"
	"strings"

	"tailscale.com/sessionrecording"
)

type requestInfo = sessionrecording.KubernetesRequestInfo

// describe says what a request asks of the API, in the terms of RBAC.
func describe(r *http.Request) requestInfo {
	info := requestInfo{Path: r.URL.Path, Verb: strings.ToLower(r.Method)}
	// Cleaning keeps another spelling of a path from escaping a recording.
	parts := strings.Split(strings.Trim(path.Clean("/"+r.URL.Path), "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		info.APIPrefix, info.APIVersion, parts = parts[0], parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		info.APIPrefix, info.APIGroup, info.APIVersion, parts = parts[0], parts[1], parts[2], parts[3:]
	default:
		return info
	}
	watching := parts[0] == "watch" && len(parts) > 1
	if watching {
		parts = parts[1:]
	}
	if parts[0] == "namespaces" && len(parts) > 1 {
		info.Namespace = parts[1]
		if len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
			parts = parts[2:]
		}
	}
	info.IsResourceRequest, info.Parts = true, parts
	for i, field := range []*string{&info.Resource, &info.Name, &info.Subresource} {
		if i < len(parts) {
			*field = parts[i]
		}
	}

	query := r.URL.Query()
	info.Verb = verb(r.Method, info.Name != "", watching || info.Name == "" && isTrue(query["watch"]))
	if info.Name == "" && info.Verb != "create" {
		info.FieldSelector, info.LabelSelector = query.Get("fieldSelector"), query.Get("labelSelector")
	}
	return info
}

func verb(method string, named, watching bool) string {
	switch reading := method == http.MethodGet || method == http.MethodHead; {
	case reading && watching:
		return "watch"
	case reading && named:
		return "get"
	case reading:
		return "list"
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method == http.MethodDelete && !named:
		return "deletecollection"
	}
	return strings.ToLower(method)
}

// isTrue reads a query parameter as the API server does.
func isTrue(values []string) bool {
	return len(values) > 0 && values[0] != "0" && !strings.EqualFold(values[0], "false")
}

// isSession reports whether a request opens an exec or attach stream.
func isSession(r *http.Request, info requestInfo) bool {
	onPod := info.APIGroup == "" && info.Resource == "pods"
	return onPod && (info.Subresource == "exec" || info.Subresource == "attach") && len(r.Header["Upgrade"]) > 0
}
