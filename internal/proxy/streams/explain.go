package streams

import (
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/l4"
)

// Explain routes a flow as a Server with these listeners would, and relays nothing. name is its TLS server name.
func Explain(listeners []towlinev1.Listener, flow l4.Flow, name string, caller access.Caller) wire.Ruling {
	t, _ := newTable(listeners) // The table answers for its faults.
	l, r := t.route(flow, name)
	if r == nil {
		return wire.Ruling{Refusal: "a closed port, as no listener and route match"}
	}
	grounds, denied := access.Explain(caller, &l.guard, &r.guard)
	return wire.Ruling{Rule: &r.position, Grounds: grounds, Denied: denied}
}
