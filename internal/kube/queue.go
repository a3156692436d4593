package kube

import (
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Queue is the work queue of a controller.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// maxAheadOfBulk is how many other requests may go ahead of the next bulk one.
const maxAheadOfBulk = 64

// longestBackOff is how soon a failure clears once its cause has gone, of which no event may tell.
const longestBackOff = 30 * time.Second

// BackOff paces a controller's retries: for each request, and overall.
func BackOff() workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedWithMaxWaitRateLimiter(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request](), longestBackOff)
}

// Workers gives a controller n workers, and a queue in which bulk work, such
// as making a new object's parts, lets other requests go first. A burst of
// thousands then delays no status of what already serves. bulk is called with
// the queue locked, so it may read only the cache.
//
// The priorities of controller-runtime's own queue are strict. With it, nothing
// would be made or deleted for as long as polls keep every worker busy.
func Workers(n int, bulk func(reconcile.Request) bool) controller.Options {
	type request = reconcile.Request
	newQueue := func(name string, limiter workqueue.TypedRateLimiter[request]) Queue {
		order := &weightedQueue{bulk, workqueue.DefaultQueue[request](), workqueue.DefaultQueue[request](), 0}
		ordered := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[request]{Name: name, Queue: order})
		delaying := workqueue.NewTypedDelayingQueueWithConfig(
			workqueue.TypedDelayingQueueConfig[request]{Name: name, Queue: ordered})
		return workqueue.NewTypedRateLimitingQueueWithConfig(limiter,
			workqueue.TypedRateLimitingQueueConfig[request]{Name: name, DelayingQueue: delaying})
	}
	return controller.Options{MaxConcurrentReconciles: n, NewQueue: newQueue, RateLimiter: BackOff(), UsePriorityQueue: new(false)}
}

// weightedQueue is the order within a work queue, whose lock guards it.
type weightedQueue struct {
	isBulk       func(reconcile.Request) bool
	prompt, bulk workqueue.Queue[reconcile.Request]
	// ahead counts the requests since the last bulk one.
	ahead int
}

func (q *weightedQueue) Touch(reconcile.Request) {}

func (q *weightedQueue) Len() int { return q.prompt.Len() + q.bulk.Len() }

func (q *weightedQueue) Push(req reconcile.Request) {
	if q.isBulk(req) {
		q.bulk.Push(req)
	} else {
		q.prompt.Push(req)
	}
}

func (q *weightedQueue) Pop() reconcile.Request {
	if q.bulk.Len() > 0 && (q.prompt.Len() == 0 || q.ahead >= maxAheadOfBulk) {
		q.ahead = 0
		return q.bulk.Pop()
	}
	q.ahead++
	return q.prompt.Pop()
}
