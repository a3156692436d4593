package kube

import (
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// bulkTurn is how many other requests may go ahead of the next bulk one.
const bulkTurn = 64

// Workers gives a controller n workers, and a queue in which bulk work, such
// as making a new object's parts, lets other requests go first. A burst of
// thousands then delays no status of what already serves. bulk is called with
// the queue locked, so it may read only the cache.
func Workers(n int, bulk func(reconcile.Request) bool) controller.Options {
	newQueue := func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		ordered := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[reconcile.Request]{Name: name, Queue: &lanes{
			isBulk: bulk, prompt: workqueue.DefaultQueue[reconcile.Request](), bulk: workqueue.DefaultQueue[reconcile.Request](),
		}})
		delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[reconcile.Request]{Name: name, Queue: ordered})
		return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{Name: name, DelayingQueue: delaying})
	}
	return controller.Options{MaxConcurrentReconciles: n, NewQueue: newQueue}
}

// lanes is the order within a work queue, whose lock guards it.
type lanes struct {
	isBulk       func(reconcile.Request) bool
	prompt, bulk workqueue.Queue[reconcile.Request]
	// ahead counts the requests since the last bulk one.
	ahead int
}

func (l *lanes) Touch(reconcile.Request) {}

func (l *lanes) Len() int { return l.prompt.Len() + l.bulk.Len() }

func (l *lanes) Push(req reconcile.Request) {
	if l.isBulk(req) {
		l.bulk.Push(req)
	} else {
		l.prompt.Push(req)
	}
}

func (l *lanes) Pop() reconcile.Request {
	if l.bulk.Len() > 0 && (l.prompt.Len() == 0 || l.ahead >= bulkTurn) {
		l.ahead = 0
		return l.bulk.Pop()
	}
	l.ahead++
	return l.prompt.Pop()
}
