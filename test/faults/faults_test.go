package faults_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/lab/authority"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// ending ends a fault that is in force, and says whether it struck.
type ending func() (struck bool)

// errMissed says that an earlier step took a fault's target away.
var errMissed = errors.New("there is nothing to harm")

func missed(err error) bool {
	return errors.Is(err, errMissed) || apierrors.IsNotFound(err) || errors.As(err, new(*model.NotFoundError))
}

// inject starts a fault. One that is over at once has no ending.
func (r *run) inject(ctx context.Context, f plan.Fault) (ending, error) {
	switch f.Harm {
	case plan.KillOperatorBefore, plan.KillOperatorAfter, plan.KillProxyBefore, plan.KillProxyAfter:
		return r.killAtWrite(ctx, f), nil
	case plan.Throttle, plan.Fail, plan.TimeOut, plan.LoseReply, plan.EmptyReply, plan.MalformedReply:
		return r.spoilCalls(f), nil
	case plan.KillOperator, plan.DeleteLeader, plan.CutOffLeader:
		return r.harmLeader(ctx, f.Harm)
	case plan.Away:
		return r.takeAway(ctx, f)
	case plan.RefuseOrder:
		return r.refuseOrder(f), nil
	case plan.SpoilAuthKey:
		return r.plane.spoilAuthKey(ctx), nil
	case plan.DeleteNamespace:
		return nil, r.cluster.Client.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.plan.Doomed}})
	}
	return r.harmPart(ctx, f)
}

// takeAway stops a server. No step can be taken without the API server, so that fault is waited out here.
func (r *run) takeAway(ctx context.Context, f plan.Fault) (ending, error) {
	if f.Server == plan.ControlPlane {
		if err := r.excuseRoutes(ctx); err != nil {
			return nil, err
		}
		r.plane.setOutage(true)
		return func() bool { r.plane.setOutage(false); return true }, nil
	}
	r.cluster.StopAPIServer()
	time.Sleep(f.For)
	if err := r.cluster.StartAPIServer(ctx); err != nil {
		return nil, fmt.Errorf("starting the API server again: %w", err)
	}
	return nil, nil
}

// excuseRoutes counts the witnesses behind routes as touched by an outage of Headscale. That gives
// an offline node no route, so a client that is back before the proxy loses it for a while.
func (r *run) excuseRoutes(ctx context.Context) error {
	for _, o := range witnesses {
		if *controlName == headscaleName && (o.Shared() || o.Kind == plan.Connector) {
			p, err := r.partsOf(ctx, o)
			if err != nil {
				return err
			}
			r.traffic.touch(p.pod)
		}
	}
	return nil
}

// refuseOrder fails one order, with a server error or a rate limit. After a
// second the product would rightly wait for minutes.
func (r *run) refuseOrder(f plan.Fault) ending {
	refusal := authority.Refusal{Name: r.plane.fqdn(f.Target), Status: http.StatusInternalServerError, Times: 1}
	if f.Nth > 1 {
		refusal.Status, refusal.RetryAfter = http.StatusTooManyRequests, 2*time.Second
	}
	remove := r.lab.Authority.Refuse(refusal)
	return func() bool {
		remove()
		return slices.ContainsFunc(r.lab.Authority.Orders(refusal.Name), func(o authority.Order) bool { return o.Status == refusal.Status })
	}
}
