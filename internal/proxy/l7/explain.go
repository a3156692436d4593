package l7

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/access"
)

// Explain routes a request as a Site with this spec would, and sends it nowhere. The caller is taken to have any
// client certificate that is needed. It reports false if the spec has no HTTP listener for the request's port and host.
func Explain(spec towlinev1.HTTP, asked wire.Request, caller Caller) (ruling wire.Ruling, taken bool) {
	listeners := spec.Listeners()
	for i := range listeners {
		listeners[i].Clients = nil
	}
	t, _ := newTable(towlinev1.HTTP{Site: towlinev1.NewSite(listeners...)}, newTransports(nil), &table{}) // The table answers for its faults.
	host, p := routeHost(asked.Host), t.find(asked.Port)
	if p == nil {
		return ruling, false
	}
	if l := p.listener(host); l != nil && l.relayed {
		return ruling, false
	}
	target, err := url.ParseRequestURI(asked.Target)
	if err != nil {
		return wire.Ruling{Refusal: refuseTarget.String()}, true
	}
	x := &exchange{
		conn:          &conn{arrival: Arrival{TLS: p.tls, Port: asked.Port, Origin: caller.Origin, Source: caller.Source}, serverName: host},
		in:            &http.Request{Method: asked.Method, Host: asked.Host, RequestURI: asked.Target, URL: target, Header: asked.Header},
		record:        Record{Caller: caller},
		callerHeaders: callerHeaders(caller, p.tls),
	}
	refused := x.route(t)
	if x.listener != nil {
		guards := []*access.Guard{&x.listener.guard}
		q := question{Request: x.in, host: host, caller: &caller, stated: x.callerHeaders}
		if found := x.listener.lookup(&q, literally.read(x.record.Path)); found != nil {
			ruling.Rule, guards = &found.position, append(guards, &found.guard)
		}
		ruling.Grounds, ruling.Denied = access.Explain(caller.forGuards(), guards...)
	}
	switch {
	case refused == refuseHidden:
		ruling.Denied, ruling.Grounds = true, []string{"the path is not one of those that are open to the internet"}
	case refused == nil:
		ruling.Grounds = append(ruling.Grounds, x.groundsOf(t)...)
	case ruling.Denied:
	case refused == refuseInvalid: // That is one share of the rule, which the spec shows whole.
	case refused == refuseCaller:
		ruling.Denied = true
		ruling.Grounds = append(ruling.Grounds, "a backend could take the path for that of a rule which refuses the caller")
	default:
		ruling.Refusal = refused.String()
	}
	return ruling, true
}

func (r *refusal) String() string { return fmt.Sprintf("%d, %s", r.status, r.text) }

// Handshake starts TLS on a connection to a backend as a request would, if the backend has TLS.
// It leaves out one that is shown a client certificate, and might refuse a handshake without.
func Handshake(ctx context.Context, raw net.Conn, backend towlinev1.Backend) (err error) {
	config := &tls.Config{InsecureSkipVerify: true}
	switch {
	case backend.TLS != nil && backend.TLS.Certificate != nil, backend.TLS == nil && backend.Protocol != towlinev1.BackendHTTPS:
		return nil
	case backend.TLS != nil:
		if config, err = verifying(backend.TLS); err != nil {
			return err
		}
	}
	return tls.Client(raw, config).HandshakeContext(ctx)
}

// TakesFunnel reports whether a Site with this spec would serve a connection from Funnel to a port.
func TakesFunnel(spec towlinev1.HTTP, port uint16) bool {
	t, _ := newTable(spec, newTransports(nil), &table{}) // The table answers for its faults.
	return t.admits(Arrival{TLS: true, Port: port, Origin: FromFunnel})
}
