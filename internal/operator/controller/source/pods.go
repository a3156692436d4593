package source

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch

// firstListing is how long a namespace's Pods may take to list before they count as unknown.
const firstListing = 30 * time.Second

// podWatch follows the Pods of the namespaces that have a TailnetEgress, and of no
// others: the manager's cache would hold every Pod of the cluster, in every install.
type podWatch struct {
	client client.Reader
	core   toolscache.Getter

	mu sync.Mutex
	// begin is set once the controller has started.
	begin      func(namespace string) *namespacePods
	namespaces map[string]*namespacePods
}

type namespacePods struct {
	store    toolscache.Store
	synced   toolscache.InformerSynced
	deadline time.Time
	stop     context.CancelFunc
	// forbidden is true while the store is stale because the operator has lost its right to it.
	forbidden atomic.Bool
}

// attach ties the podWatch to the controller of TailnetEgress objects.
func (w *podWatch) attach(b *builder.Builder) {
	b.WatchesRawSource(source.Func(func(ctx context.Context, queue kube.Queue) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.namespaces = map[string]*namespacePods{}
		w.begin = func(namespace string) *namespacePods { return w.follow(ctx, namespace, queue) }
		return nil
	}))
	b.Watches(&towlinev1.TailnetEgress{}, handler.Funcs{DeleteFunc: func(ctx context.Context, e event.DeleteEvent, _ kube.Queue) {
		w.endIfUnused(ctx, e.Object.GetNamespace())
	}})
}

func (w *podWatch) follow(ctx context.Context, namespace string, queue kube.Queue) *namespacePods {
	ctx, stop := context.WithCancel(ctx)
	changed := func(any) {
		for _, request := range kube.Requests(ctx, w.client, &towlinev1.TailnetEgressList{}, client.InNamespace(namespace)) {
			queue.Add(request)
		}
	}
	followed := &namespacePods{deadline: time.Now().Add(firstListing), stop: stop}
	pods := toolscache.NewListWatchFromClient(w.core, "pods", namespace, fields.Everything())
	startWatch := pods.WatchFuncWithContext
	pods.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		events, err := startWatch(ctx, options)
		if forbidden := apierrors.IsForbidden(err); (forbidden || err == nil) && followed.forbidden.Swap(forbidden) != forbidden {
			changed(nil)
		}
		return events, err
	}
	store, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ObjectType:    &corev1.Pod{},
		ListerWatcher: pods,
		Transform:     trimCaller,
		Handler: toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(before, after any) {
			was, is := before.(*corev1.Pod), after.(*corev1.Pod)
			if !reflect.DeepEqual(was.Labels, is.Labels) || !reflect.DeepEqual(was.Status.PodIPs, is.Status.PodIPs) {
				changed(after)
			}
		}},
	})
	go informer.RunWithContext(ctx)
	followed.store, followed.synced = store, informer.HasSynced
	return followed
}

// trimCaller keeps a Pod's name, its labels and the addresses that stand for it.
func trimCaller(obj any) (any, error) {
	pod, ok := obj.(*corev1.Pod)
	if !ok {
		return obj, nil
	}
	trimmed := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion, Labels: pod.Labels,
	}}
	if len(translate.CallerAddresses(pod)) > 0 {
		trimmed.Status.PodIPs = pod.Status.PodIPs
	}
	return trimmed, nil
}

// pods gives a namespace's Pods, which must not be changed, and follows them from now on.
func (w *podWatch) pods(ctx context.Context, namespace string) (pods []*corev1.Pod, known bool) {
	w.mu.Lock()
	if w.namespaces[namespace] == nil {
		w.namespaces[namespace] = w.begin(namespace)
	}
	followed := w.namespaces[namespace]
	w.mu.Unlock()

	ctx, cancel := context.WithDeadline(ctx, followed.deadline)
	defer cancel()
	if followed.forbidden.Load() || !followed.synced() && !toolscache.WaitForCacheSync(ctx.Done(), followed.synced) {
		return nil, false
	}
	for _, pod := range followed.store.List() {
		pods = append(pods, pod.(*corev1.Pod))
	}
	return pods, true
}

func (w *podWatch) endIfUnused(ctx context.Context, namespace string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	left, err := kube.Count(w.client, &towlinev1.TailnetEgressList{}, client.InNamespace(namespace))(ctx)
	if followed := w.namespaces[namespace]; followed != nil && left == 0 && err == nil {
		followed.stop()
		delete(w.namespaces, namespace)
	}
}
