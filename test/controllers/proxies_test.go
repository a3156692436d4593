package controllers_test

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/wait"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/apiserver"
	"github.com/towline-k8s/towline/lab/control"
)

// standInPace is the pause between two passes of the stand-ins, which read only their cache.
const standInPace = 50 * time.Millisecond

// proxies stands in for the proxy of every Pod. Each joins its tailnet, and
// confirms every Exposure of its fleet unless a test has given it a quirk.
type proxies struct {
	cache  cache.Cache
	client client.Client

	// mu is held for a whole pass, so a quirk applies to every report that is written after it was set.
	mu       sync.Mutex
	tailnets map[string]*control.Server // by URL
	quirks   map[string]quirk           // by the name of a Pod
	faults   map[string]nodeFault       // by the name of a Node
	devices  map[types.UID]*device      // by the UID of a state Secret
	sessions map[types.UID]func()       // the way to disconnect, by the UID of a Pod, and in the egress pool that of an Exposure after it
	peers    map[string][]string        // by namespace
}

// quirk is how a replica differs from a healthy proxy of this release.
type quirk struct {
	// noSchema reports none, like the releases before schema 3.
	noSchema bool
	// stalled leaves the report as it is.
	stalled bool
	// certificateExpiry is reported for each Exposure.
	certificateExpiry time.Time
	// node is where a new Pod goes, unless that has a fault.
	node string
	// genuine runs the proxy itself, in this process.
	genuine bool
	// metricsAt is where a genuine proxy serves its probes and metrics, if that matters.
	metricsAt string
	// stopped has the kubelet say that the container has ended. A genuine proxy runs on.
	stopped bool
}

// nodeFault is what has become of a Node. Its kubelet does nothing in either case.
type nodeFault string

const (
	cutOffFromCluster nodeFault = "its devices stay online"
	poweredOff        nodeFault = "its devices go offline"
)

func (p *proxies) fail(node string, fault nodeFault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults[node] = fault
}

func newProxies(api *apiserver.Server) (*proxies, error) {
	p := &proxies{
		tailnets: map[string]*control.Server{}, quirks: map[string]quirk{}, faults: map[string]nodeFault{},
		devices: map[types.UID]*device{}, sessions: map[types.UID]func(){}, peers: map[string][]string{},
	}
	var err error
	scheme := api.Client.Scheme()
	watched := map[string]cache.Config{lab.Namespace: {}}
	if p.cache, err = cache.New(api.Config, cache.Options{Scheme: scheme, DefaultNamespaces: watched}); err != nil {
		return nil, err
	}
	p.client, err = client.New(api.Config, client.Options{Scheme: scheme, Cache: &client.CacheOptions{Reader: p.cache}})
	return p, err
}

// know lets proxies join a tailnet.
func (p *proxies) know(tailnet *control.Server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tailnets[tailnet.URL()] = tailnet
}

// set gives a Pod, which need not exist yet, a quirk in place of its last.
func (p *proxies) set(pod string, q quirk) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.quirks[pod] = q
}

func (p *proxies) run(ctx context.Context) error {
	var passes sync.WaitGroup
	defer func() {
		passes.Wait()
		for _, end := range p.sessions {
			end()
		}
	}()
	passes.Go(func() {
		for wait.Sleep(ctx, standInPace) == nil {
			if err := p.pass(ctx); err != nil {
				log.Log.WithName("stand-ins").Info("trying again", "cause", err)
			}
		}
	})
	return p.cache.Start(ctx)
}

func (p *proxies) pass(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var (
		workloads appsv1.StatefulSetList
		pods      corev1.PodList
		exposures towlinev1.ExposureList
	)
	err := errors.Join(p.client.List(ctx, &workloads), p.client.List(ctx, &pods), p.client.List(ctx, &exposures))
	if err != nil {
		return err
	}
	for _, set := range workloads.Items {
		err = errors.Join(err, p.syncStatefulSet(ctx, &set, pods.Items))
	}
	stopped := sets.KeySet(p.sessions)
	for _, pod := range pods.Items {
		fault := p.faults[pod.Spec.NodeName]
		if fault != poweredOff {
			stopped.Delete(pod.UID)
			for _, e := range exposures.Items {
				if wire.AssignmentOf(&e).Release == "" {
					stopped.Delete(pod.UID + e.UID)
				}
			}
		}
		if fault == "" {
			err = errors.Join(err, p.runPod(ctx, &pod, exposures.Items))
		}
	}
	for pod := range stopped {
		p.sessions[pod]()
		delete(p.sessions, pod)
	}
	return err
}

func (p *proxies) runPod(ctx context.Context, pod *corev1.Pod, exposures []towlinev1.Exposure) error {
	if pod.DeletionTimestamp != nil && pod.Spec.NodeName != "" {
		return client.IgnoreNotFound(p.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}))
	}
	if pod.DeletionTimestamp != nil {
		return client.IgnoreNotFound(kube.RemoveFinalizers(ctx, p.client, pod, stillRunning))
	}
	if orphan, err := collectOrphan(ctx, p.client, pod); orphan || err != nil {
		return err
	}
	if p.quirks[pod.Name].genuine {
		return p.runGenuine(ctx, pod)
	}
	if metav1.GetControllerOf(pod).Name == names.EgressPool {
		return p.runEgressPool(ctx, pod, exposures)
	}
	self, err := p.join(ctx, pod, pod.UID)
	ready := self.Running && !p.quirks[pod.Name].stopped
	if err := errors.Join(err, reportRunning(ctx, p.client, pod, ready)); err != nil || p.quirks[pod.Name].stalled {
		return err
	}
	report := wire.Report{PodUID: pod.UID, Schema: towlinev1.Schema, Device: self, Exposures: map[string]wire.Entry{}}
	if p.quirks[pod.Name].noSchema {
		report.Schema = 0
	}
	for _, e := range exposures {
		if e.Spec.Fleet == metav1.GetControllerOf(pod).Name && e.DeletionTimestamp == nil {
			down := e.Spec.Forward != nil && e.Spec.Forward.Down
			advertised := e.Spec.Shared == nil || len(e.Status.Addresses) > 0 && !down
			report.Exposures[e.Name] = wire.Entry{Revision: wire.Revision(&e), Serving: self.Running && advertised,
				CertificateExpiry: p.quirks[pod.Name].certificateExpiry}
		}
	}
	return p.report(ctx, pod, report)
}

func (p *proxies) report(ctx context.Context, pod *corev1.Pod, report wire.Report) error {
	stored := &corev1.ConfigMap{}
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: names.Report(pod.Name)}, stored); err != nil {
		return err
	}
	next := stored.DeepCopy()
	if err := report.WriteTo(next); err != nil || equality.Semantic.DeepEqual(next, stored) {
		return err
	}
	return p.client.Update(ctx, next)
}
