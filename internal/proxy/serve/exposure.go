package serve

import (
	"net"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/types"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// handler does with traffic what an Exposure says.
type handler interface {
	// apply makes traffic go as the Exposure says, and draws none. A part that is
	// unusable serves nothing: what an older spec allowed never stands in for it.
	apply(e *towlinev1.Exposure)
	// update applies the Exposure, and does what else it takes to serve it.
	update(e *towlinev1.Exposure, device *node.Status) handlerState
	// tcp and udp take inbound flows, as in tsinternal.Handler, on any goroutine.
	tcp(src, dst netip.AddrPort) func(net.Conn)
	udp(src, dst netip.AddrPort) func(net.Conn)
	// retire ends background work and keeps serving. An update undoes it.
	retire()
	// close ends every flow.
	close()
}

// handlerState is the state of a handler, and what it needs from its binding.
type handlerState struct {
	// Entry.Serving says that traffic would be handled, if it arrived.
	wire.Entry
	tcpPorts, udpPorts []uint16
	// advertise is true when clients should be sent to this replica.
	advertise bool
}

// binding brings traffic to a handler under an identity. Each way of hosting a
// shared address is one.
type binding interface {
	// update reports whether traffic arrives, and if it knows, why not.
	update(e *towlinev1.Exposure, device *node.Status, need handlerState) (reachable bool, problem *towlinev1.Problem)
	// affected reports whether a change of the device calls for an update.
	affected(old, now *node.Status) bool
	// withdraw stops attracting clients, and reports whether that is in effect.
	// What still arrives is served. An update undoes it.
	withdraw(device *node.Status) bool
	// release stops all traffic.
	release()
}

type handlerKind int

const (
	kindUnknown handlerKind = iota
	kindHTTP
	kindForward
	kindEgress
	kindRouter
	kindAPIServer
	kindIssuer
	kindWide
)

// shape is the part of an Exposure that cannot change under open connections.
type shape struct {
	uid    types.UID
	kind   handlerKind
	shared string // the hostname
	routed bool
}

func shapeOf(e *towlinev1.Exposure) shape {
	s := shape{uid: e.UID, routed: e.Status.Routed}
	if e.Spec.Shared != nil {
		s.shared = e.Spec.Shared.Hostname
	}
	switch {
	case e.Spec.HTTP != nil && e.Spec.HTTP.APIServer != "":
		s.kind = kindAPIServer
	case e.Spec.Issuer() != nil:
		s.kind = kindIssuer
	case e.Spec.HTTP != nil:
		s.kind = kindHTTP
	case e.Spec.Forward != nil:
		s.kind = kindForward
	case e.Spec.Egress != nil:
		s.kind = kindEgress
	case e.Spec.Router != nil:
		s.kind = kindRouter
	case e.Spec.WideEgress != nil:
		s.kind = kindWide
	}
	return s
}

// served is an Exposure that has handlers on this replica.
type served struct {
	shape   shape
	handler handler
	binding binding
	// retired is when it was withdrawn, or zero.
	retired time.Time
}

// serve applies an Exposure and reports on it.
func (r *reconciler) serve(e *towlinev1.Exposure) (settled bool) {
	if problem := r.unsuitable(e); problem != nil {
		r.drop(e.Name)
		r.report.Set(e.Name, wire.Entry{Revision: wire.Revision(e), Problem: problem})
		return true
	}
	s := r.served[e.Name]
	if s == nil || s.shape != shapeOf(e) {
		r.drop(e.Name)
		r.metrics.exposures.Add(e)
		s = r.build(e)
		r.served[e.Name] = s
	}
	s.retired = time.Time{}

	result := s.handler.update(e, r.status)
	reachable, problem := s.binding.update(e, r.status, result)
	entry := result.Entry
	entry.Revision = wire.Revision(e)
	entry.Serving = entry.Serving && reachable
	entry.Problem = wire.Worst(problem, r.status.Notice, entry.Problem)
	if result.Serving {
		r.reach.Follow(e)
	} else {
		r.reach.Forget(e.Name)
	}
	entry.Problem = wire.Worst(entry.Problem, r.refusals.problem(e, r.peersOf))
	entry.Failing = r.reach.Failing(e.Name)
	r.report.Set(e.Name, entry)
	r.metrics.exposures.SetState(e.Name, entry)

	if entry.Problem.Blocks() {
		// The operator clears addresses, and must not find the Pod unready for lack of them.
		return r.status.Running && (entry.Problem.Severity == towlinev1.Failure || entry.Problem.Reason == reason.ExternalNameNotCleared)
	}
	// One that wants no traffic has nothing to wait for.
	return entry.Serving || r.status.Running && result.Serving && !result.advertise
}

// unsuitable says why this fleet cannot serve an Exposure, or is nil.
func (r *reconciler) unsuitable(e *towlinev1.Exposure) *towlinev1.Problem {
	var ok bool
	switch kind := shapeOf(e).kind; {
	case kind == kindUnknown:
	case kind == kindWide || r.host.Wide != nil:
		ok = kind == kindWide && r.host.Wide != nil
	case e.Spec.Shared != nil:
		ok = kind == kindHTTP || kind == kindAPIServer || kind == kindIssuer || kind == kindForward
	case e.Spec.Device != nil:
		ok = r.opts.Private
	default:
		ok = kind == kindEgress
	}
	if ok {
		return nil
	}
	return &towlinev1.Problem{Reason: reason.Unsupported,
		Message: "the proxy does not know how to serve this: run the same version of Towline in the operator and its proxies"}
}

func (r *reconciler) build(e *towlinev1.Exposure) *served {
	s := &served{shape: shapeOf(e)}
	later := func(delay time.Duration) { r.enqueueAfter(e.Name, delay) }
	switch s.shape.kind {
	case kindHTTP, kindAPIServer:
		s.handler = newHTTPHandler(r.Device, e, later)
	case kindIssuer:
		s.handler = newIssuerHandler(r.Device, e, later)
	case kindForward:
		s.handler = newForwardHandler(r.Device, e, func() { later(0) })
	case kindRouter:
		s.handler = newRouterHandler(r.Device, e.Name)
	case kindWide:
		s.handler = &wideHandler{Device: r.Device, changed: func() { later(0) }}
	default:
		s.handler = &egressHandler{server: r.egress, name: e.Name, notice: r.opts.Datapath.problem}
	}
	if e.Spec.Shared != nil {
		s.binding = newServiceBinding(r.Device, e, s.handler, later)
		if s.shape.routed {
			s.binding = &routeBinding{Device: r.Device, handler: s.handler}
		}
		r.startup.shared = r.startup.shared || !r.startup.listed
	} else {
		s.binding = &deviceBinding{handlers: r.handlers, handler: s.handler}
	}
	return s
}

// retire withdraws an Exposure, and drops it once clients have had time to
// move. Edits apply until then. It reports whether the withdrawal is in effect.
func (r *reconciler) retire(e *towlinev1.Exposure) (withdrawn bool) {
	name, s := e.Name, r.served[e.Name]
	if s == nil {
		return true
	}
	if s.retired.IsZero() {
		s.retired = time.Now()
		s.handler.retire()
		r.metrics.exposures.SetState(name, wire.Entry{})
	}
	switch now := shapeOf(e); {
	case now.uid != s.shape.uid: // a successor, which has no address yet
	case now.kind == s.shape.kind:
		s.handler.apply(e)
	default:
		r.drop(name)
		return true
	}
	withdrawn = s.binding.withdraw(r.status)
	if remaining := r.host.Scale.Of(DrainTime) - time.Since(s.retired); remaining > 0 {
		r.enqueueAfter(name, remaining)
		return withdrawn
	}
	r.drop(name)
	return true
}

func (r *reconciler) drop(name string) {
	if s := r.served[name]; s != nil {
		s.binding.release()
		s.handler.close()
		r.reach.Forget(name)
		r.refusals.forget(name)
		delete(r.served, name)
		r.metrics.exposures.Remove(name)
	}
}

// invalid gives nil for no error.
func invalid(err error) *towlinev1.Problem {
	if err == nil {
		return nil
	}
	return &towlinev1.Problem{Reason: reason.NotApplied, Message: "the proxy leaves out what it cannot apply: " + err.Error()}
}
