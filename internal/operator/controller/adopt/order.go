package adopt

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/towline-k8s/towline/internal/fleet/recreate"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// annotationPodManagement is on the chart's Deployment. An operator without it, such as
	// Tailscale's, asks for OrderedReady, and so has each update of a Parallel StatefulSet refused.
	annotationPodManagement = "towline.dev/pod-management"
	orderInterval           = 200 * time.Millisecond
)

// successorNeedsOrder reports whether a rollback has put such an operator into our Deployment.
func (g *Guard) successorNeedsOrder(ctx context.Context) bool {
	d := &appsv1.Deployment{}
	return g.Client.Get(ctx, g.key(g.Deployment), d) == nil && d.Annotations[annotationPodManagement] == ""
}

func (g *Guard) restoreOrder(ctx context.Context) {
	for {
		left, err := recreate.StepToOrdered(ctx, g.Client, g.Namespace)
		if err == nil && len(left) == 0 {
			return
		}
		if len(left) == 0 || wait.Sleep(ctx, orderInterval) != nil {
			log.FromContext(ctx).Error(err, "the next operator may be unable to update Parallel StatefulSets; "+
				"delete those with kubectl delete --cascade=orphan", "statefulSets", left)
			return
		}
	}
}
