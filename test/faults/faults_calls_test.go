package faults_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// spoiledCalls is how many calls in a row get a bad reply. It outlasts the retries of one request.
const spoiledCalls = 4

func (w *world) injector(server plan.Server) *fault.Injector {
	if server == plan.APIServer {
		return w.apiServer
	}
	return w.plane.injector()
}

// caller names the Pod that makes a call. It gives "" for the laptop's, for streams, which have
// no one reply, and for the lease and events, which would use up the faults meant for real work.
func (w *world) caller(c fault.Call) string {
	stream := strings.Contains(c.Query, "watch=true") || strings.Contains(c.Body, `"Stream":true`)
	aside := strings.Contains(c.Path, "/leases") || strings.Contains(c.Path, "/events") || strings.HasSuffix(c.Path, "/update-health")
	if stream || aside {
		return ""
	}
	return w.cluster.Agent.PodAt(c.From)
}

func isOperator(pod string) bool { return strings.HasPrefix(pod, "operator-") }

// fromNth accepts what match does, from its nth match on.
func fromNth(n int, match func(fault.Call) bool) func(fault.Call) bool {
	return func(c fault.Call) bool {
		if !match(c) {
			return false
		}
		n-- // The injector's lock is held.
		return n <= 0
	}
}

// killAtWrite kills whoever makes a write, while the server holds it: either
// before it takes effect, or after that and before the reply.
func (r *run) killAtWrite(ctx context.Context, f plan.Fault) ending {
	ofOperator := f.Harm == plan.KillOperatorBefore || f.Harm == plan.KillOperatorAfter
	var mu sync.Mutex
	var over, struck bool
	kill := func(c fault.Call) {
		mu.Lock()
		defer mu.Unlock()
		if pod := r.caller(c); !over {
			r.note("  killing %s at %s %s", pod, c.Method, c.Path)
			struck = r.kill(ctx, pod) == nil
		}
	}
	hook := fault.Fault{Times: 1, Reply: fault.ReplyLost, When: fromNth(f.Nth, func(c fault.Call) bool {
		pod := r.caller(c)
		return c.IsWrite() && pod != "" && isOperator(pod) == ofOperator
	})}
	if f.Harm == plan.KillOperatorBefore || f.Harm == plan.KillProxyBefore {
		hook.Before, hook.Status = kill, http.StatusServiceUnavailable
	} else {
		hook.After = kill
	}
	injected := r.injector(f.Server).Inject(hook)
	return func() bool {
		injected.Remove()
		mu.Lock()
		defer mu.Unlock()
		over = true
		return struck
	}
}

// spoilCalls makes a server refuse every call for a while, or answer a few of them badly.
func (r *run) spoilCalls(f plan.Fault) ending {
	spoil := fault.Fault{
		Times:  spoiledCalls,
		When:   fromNth(f.Nth, func(c fault.Call) bool { return r.caller(c) != "" && (c.IsWrite() || f.Harm != plan.LoseReply) }),
		Before: func(c fault.Call) { r.note("  %s: %s %s of %s", f.Harm, c.Method, c.Path, r.caller(c)) },
	}
	switch f.Harm {
	case plan.Throttle:
		spoil.Times, spoil.Before, spoil.Status, spoil.RetryAfter = 0, nil, http.StatusTooManyRequests, time.Second
	case plan.Fail:
		spoil.Times, spoil.Before, spoil.Status = 0, nil, http.StatusInternalServerError
	case plan.TimeOut:
		// The API server gives up on a call itself. With the control plane, the caller must.
		spoil.Times, spoil.Status, spoil.Delay = 1, http.StatusGatewayTimeout, 3*time.Second
		if f.Server == plan.ControlPlane {
			spoil.Delay = 20 * time.Second
		}
	case plan.LoseReply:
		spoil.Reply = fault.ReplyLost
	case plan.EmptyReply:
		spoil.Reply = fault.ReplyEmpty
	case plan.MalformedReply:
		spoil.Reply = fault.ReplyMalformed
	}
	injected := r.injector(f.Server).Inject(spoil)
	return func() bool {
		injected.Remove()
		return injected.Hits() > 0
	}
}
