package l7

import (
	"net/http"
	"net/url"
)

// refusal is an answer that the proxy gives in a backend's place.
type refusal struct {
	status int
	text   string
}

var (
	refuseNoRoute   = &refusal{http.StatusNotFound, "no route matches this host and path"}
	refuseAmbiguous = &refusal{http.StatusBadRequest,
		"the path could mean more than one route: remove its dot segments and encoded or doubled slashes"}
	refuseTarget      = &refusal{http.StatusBadRequest, "the request target is not a valid path"}
	refuseMethod      = &refusal{http.StatusBadRequest, "the method is not a valid name"}
	refuseHost        = &refusal{http.StatusBadRequest, "the Host header is not a plain name or address"}
	refuseLongPath    = &refusal{http.StatusRequestURITooLong, "the path is too long"}
	refuseConnect     = &refusal{http.StatusMethodNotAllowed, "CONNECT is not served"}
	refuseMisdirected = &refusal{http.StatusMisdirectedRequest, "this connection was made for another host: open a new one"}
	refuseCaller      = &refusal{http.StatusForbidden, "your identity or address is not allowed here"}
	refuseInvalid     = &refusal{http.StatusInternalServerError, "the route has no valid backend"}
	refuseRule        = &refusal{http.StatusInternalServerError, "the route is refused as written: its status in the cluster says why"}
	refuseTimeout     = &refusal{http.StatusGatewayTimeout, "the backend did not answer within the route's timeout"}
)

// write answers over HTTP, or in gRPC's own terms.
func (r *refusal) write(w http.ResponseWriter, req *http.Request) {
	if !isGRPC(req) {
		http.Error(w, r.text, r.status)
		return
	}
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", r.grpcStatus())
	w.Header().Set("Grpc-Message", url.PathEscape(r.text))
	w.WriteHeader(http.StatusOK)
}

func (r *refusal) grpcStatus() string {
	const deadlineExceeded, permissionDenied, unimplemented, internal, unavailable = "4", "7", "12", "13", "14"
	const resourceExhausted, unauthenticated = "8", "16"
	switch r.status {
	case http.StatusTooManyRequests, http.StatusRequestEntityTooLarge:
		return resourceExhausted
	case http.StatusUnauthorized:
		return unauthenticated
	case http.StatusGatewayTimeout:
		return deadlineExceeded
	case http.StatusForbidden:
		return permissionDenied
	case http.StatusNotFound:
		return unimplemented
	case http.StatusBadRequest, http.StatusRequestURITooLong:
		return internal
	default:
		return unavailable
	}
}
