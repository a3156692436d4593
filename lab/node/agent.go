// Package node stands in for the kubelet, the network plugin and cluster DNS. It runs each Pod from
// its spec, as processes in a network namespace of their own with bubblewrap for the file system,
// and needs neither a container engine nor cgroups.
//
// It is quicker than a kubelet in three ways: it probes often until a container's first success,
// it restarts containers after a short back-off, and it acts on readiness gates at once. It does
// not enforce resource limits, seccomp profiles or the egress rules of NetworkPolicies.
//
// The caller must be root, or mapped root in a user namespace that owns the network namespaces.
// Containers outlive a caller that crashes, unless it has a PID namespace of its own.
package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/towline-k8s/towline/lab/node/bwrap"
	"github.com/towline-k8s/towline/lab/node/clusterdns"
	"github.com/towline-k8s/towline/lab/node/podnet"
)

// retryInterval is the pause before a step that failed is tried again.
const retryInterval = 300 * time.Millisecond

// Agent runs the Pods of one cluster.
type Agent struct {
	cfg      Config
	client   kubernetes.Interface
	runtime  *bwrap.Runtime
	host     *podnet.Host
	cache    *clusterCache
	dns      *clusterdns.Handler
	policies *policyEnforcer

	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	running sync.WaitGroup
	close   func() error

	mu      sync.Mutex
	workers map[types.UID]*podWorker
	images  map[string]Image
	faults  []*faultRule
}

// Start registers the Nodes, serves DNS and runs Pods until Close. ctx bounds only the start.
func Start(ctx context.Context, cfg Config) (*Agent, error) {
	a, err := newAgent(cfg)
	if err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{a.writeSharedFiles, a.serveDNS, a.serveKubelet, a.watch, a.registerNodes} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("starting the node agent: %w", err), a.Close())
		}
	}
	return a, nil
}

func newAgent(cfg Config) (*Agent, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	a := &Agent{cfg: cfg, workers: map[types.UID]*podWorker{}, images: map[string]Image{}}
	maps.Copy(a.images, cfg.Images)
	restConfig := rest.CopyConfig(cfg.REST)
	restConfig.QPS, restConfig.ContentType, restConfig.UserAgent = -1, runtime.ContentTypeProtobuf, "lab-node"
	restConfig.WarningHandler = rest.NoWarnings{}
	if a.client, err = kubernetes.NewForConfig(restConfig); err != nil {
		return nil, fmt.Errorf("making the node agent's client: %w", err)
	}
	if a.runtime, err = bwrap.NewRuntime(); err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	for _, node := range cfg.Nodes {
		addrs = append(addrs, node.Addresses...)
	}
	if a.host, err = podnet.OpenHost(cfg.Netns, cfg.PodCIDRs, append(addrs, cfg.ClusterDNS)); err != nil {
		return nil, err
	}
	a.cache = newClusterCache(a.client)
	a.dns = clusterdns.NewHandler(a.cache, cfg.ClusterDomain, a.host.Dial)
	a.policies = &policyEnforcer{agent: a, changed: newSignal()}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	a.close = sync.OnceValue(func() error {
		a.cancel()
		a.cache.wait() // no handler starts another worker after this
		a.running.Wait()
		return a.host.Close()
	})
	return a, nil
}

// Close kills every container and waits for them. The logs stay in the work directory.
func (a *Agent) Close() error { return a.close() }

// sharedFiles are the same in every container.
func (a *Agent) sharedFiles() map[string]string {
	return map[string]string{
		caBundlePath:         string(a.cfg.CABundle),
		"/etc/passwd":        "root:x:0:0:root:/root:/bin/sh\nnonroot:x:65532:65532::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n",
		"/etc/group":         "root:x:0:\nnonroot:x:65532:\nnobody:x:65534:\n",
		"/etc/nsswitch.conf": "hosts: files dns\n",
	}
}

func (a *Agent) sharedPath(path string) string { return filepath.Join(a.cfg.WorkDir, "shared", path) }

func (a *Agent) writeSharedFiles(context.Context) error {
	for path, content := range a.sharedFiles() {
		if err := writeFile(a.sharedPath(path), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (a *Agent) logPath(namespace, pod string) string {
	return filepath.Join(a.cfg.WorkDir, "logs", namespace, pod+".log")
}

func (a *Agent) openLog(pod *corev1.Pod) (*os.File, error) {
	path := a.logPath(pod.Namespace, pod.Name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}

// podChanged hands a Pod to its worker, and starts one for a Pod newly bound to our Nodes.
func (a *Agent) podChanged(pod *corev1.Pod) {
	i := slices.IndexFunc(a.cfg.Nodes, func(n Node) bool { return n.Name == pod.Spec.NodeName })
	if i < 0 {
		return
	}
	a.mu.Lock()
	w, known := a.workers[pod.UID]
	if !known {
		w = newPodWorker(a, a.cfg.Nodes[i], pod)
		a.workers[pod.UID] = w
	}
	a.mu.Unlock()
	w.update(pod)
	if !known {
		a.running.Go(w.run)
	}
}

func (a *Agent) podRemoved(pod *corev1.Pod) {
	a.mu.Lock()
	w := a.workers[pod.UID]
	delete(a.workers, pod.UID)
	a.mu.Unlock()
	if w != nil {
		w.stopWithin(0)
	}
}

func (a *Agent) allWorkers() []*podWorker {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.workers))
}

// signal wakes one goroutine. Several raises before it looks count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func seconds[N int32 | int64](n N) time.Duration { return time.Duration(n) * time.Second }
