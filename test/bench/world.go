package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/lab/upstream"
	"github.com/towline-k8s/towline/test/bench/usage"
)

// replicas is the size of every group, and of the pool.
const replicas = 2

// worldSpec says what kind of world a trial needs.
type worldSpec struct {
	product       product
	volumeRefresh time.Duration
	// kubeProxyPause is zero for kube-proxy's default.
	kubeProxyPause time.Duration
	// linked worlds are for the rows with links, whose proxies stay from row to row.
	linked bool
	// onHeadscale worlds use the Headscale of HEADSCALE_BIN, and leave the lab's tailnet empty.
	onHeadscale bool
	lonePool    bool
}

func (s worldSpec) isTowline() bool { return s.product == towlineProduct || s.product == pooledProduct }

// world is a tailnet with a user's laptop and, if there is a product, a cluster that runs it and
// the backends.
type world struct {
	worldSpec
	lab     *lab.Lab
	tailnet *control.Server
	laptop  *lab.Client
	cluster *lab.Cluster
	// headscale is nil unless the world is onHeadscale.
	headscale *headscale.Server
	// peer is a stock tailscaled that serves the app, once startPeer has run.
	peer *lab.Client
	// watchers are laptops that each reach one replica of the ingress group.
	watchers []*lab.Client
	// sites are the laptops behind links, and backend is the end that they talk to in the cluster.
	sites   map[setting]*site
	backend *streamEnd

	// idleProxies is how many proxy Pods run while nothing is exposed.
	idleProxies int
	// exposed holds the standalone objects that clear removes.
	exposed []client.Object
	closers []io.Closer
}

// serial numbers tailnets and exposures, so that no name has been seen before.
var serial atomic.Int32

func newName(prefix string) string { return fmt.Sprint(prefix, serial.Add(1)) }

func (w *world) start(ctx context.Context, profiled bool) (err error) {
	// Each world has a lab of its own, because an authority gets slower with every certificate
	// that it has issued. The product's waits are those of a real installation.
	if w.lab, err = lab.Start(lab.Options{WaitScale: 1, Tailnet: control.Options{Domain: newName("net") + ".ts.net"}}); err != nil {
		return err
	}
	w.tailnet, w.closers = w.lab.Tailnet, append(w.closers, w.lab)
	var trust []byte
	if w.onHeadscale {
		if err := w.startHeadscale(ctx); err != nil {
			return err
		}
		trust = w.headscale.CA
	}
	if w.laptop, err = w.newLaptop(ctx); err != nil {
		return err
	}
	if w.product == noProduct {
		return w.startPeer(ctx)
	}
	w.cluster, err = w.lab.NewCluster(ctx, lab.ClusterOptions{
		Tailnet: w.tailnet, VolumeRefresh: w.volumeRefresh, KubeProxyPause: w.kubeProxyPause, PodSecurity: "privileged", AuditReads: true,
		Trust: trust,
	})
	if err != nil {
		return err
	}
	w.closers = append(w.closers, w.cluster)
	if err := w.install(ctx, profiled); err != nil {
		return err
	}
	if err := w.startBackends(ctx); err != nil {
		return err
	}
	return w.awaitIdle(ctx)
}

func (w *world) install(ctx context.Context, profiled bool) error {
	values, err := w.headscaleValues(ctx)
	if err != nil {
		return err
	}
	if w.product == upstreamProduct {
		return upstream.Install(ctx, w.cluster, values...)
	}
	if w.product == pooledProduct {
		if w.idleProxies = replicas; w.lonePool {
			w.idleProxies = 1
		}
		values = append(values, fmt.Sprintf("proxyConfig: {pool: {replicas: %d}}", w.idleProxies))
	}
	if profiled {
		values = append(values, profilingValues)
	}
	if err := w.cluster.Install(ctx, values...); err != nil {
		return err
	}
	return w.cluster.Apply(ctx, proxyClasses(profiled))
}

func (w *world) newLaptop(ctx context.Context) (_ *lab.Client, err error) {
	opts := lab.ClientOptions{Tailnet: w.tailnet}
	if w.onHeadscale {
		opts.LoginServer, opts.Trust = w.headscale.URL, w.headscale.CA
		if opts.AuthKey, err = w.headscale.AuthKey(ctx); err != nil {
			return nil, err
		}
	}
	laptop, err := w.lab.NewClient(ctx, opts)
	if err == nil {
		w.closers = append(w.closers, laptop)
	}
	return laptop, err
}

// startPeer serves the app on ports 80 and 443 of a further laptop, from this process.
func (w *world) startPeer(ctx context.Context) (err error) {
	if w.peer, err = w.newLaptop(ctx); err != nil {
		return err
	}
	server := app.NewServer(app.NewHandler(firstBackend, w.peer.FQDN))
	server.ErrorLog = log.New(io.Discard, "", 0) // every load ends by cutting connections off
	if server.TLSConfig, err = app.SelfSignedTLS(); err != nil {
		return err
	}
	w.closers = append(w.closers, server)
	plain, err := w.peer.Listen("tcp", ":80")
	if err != nil {
		return err
	}
	go func() { _ = server.Serve(plain) }() // a client notices if it ends early
	secure, err := w.peer.Listen("tcp", ":443")
	if err != nil {
		return err
	}
	go func() { _ = server.ServeTLS(secure, "", "") }()
	return nil
}

// transport connects from the laptop over HTTP/1.1.
func (w *world) transport() *http.Transport {
	transport := w.laptop.Transport()
	transport.ForceAttemptHTTP2 = false
	// The peer's certificate is self-signed.
	transport.TLSClientConfig.InsecureSkipVerify = w.product == noProduct
	return transport
}

// fallOutOfStep waits at random, so that what follows meets the volumes' refresh at any point of its period.
func (w *world) fallOutOfStep(ctx context.Context) error {
	return pause(ctx, rand.N(max(w.volumeRefresh, 500*time.Millisecond)))
}

func (w *world) fqdn(hostname string) string {
	if w.onHeadscale {
		return hostname + "." + headscale.Domain
	}
	return hostname + "." + w.tailnet.Domain()
}

// clear removes the standalone exposures, and waits until their proxies have gone.
func (w *world) clear(ctx context.Context) error {
	if w.cluster == nil {
		return nil
	}
	for _, obj := range w.exposed {
		if err := w.cluster.Client.Delete(ctx, obj); err != nil {
			return err
		}
		if err := w.awaitGone(ctx, obj); err != nil {
			return err
		}
	}
	w.exposed = nil
	return w.awaitIdle(ctx)
}

func (w *world) awaitIdle(ctx context.Context) error {
	return lab.Wait(ctx, lab.Patience, func(ctx context.Context) error {
		pods, err := w.pods(ctx, proxyPods)
		if err == nil && (len(pods) != w.idleProxies || slices.ContainsFunc(pods, isUnready)) {
			err = fmt.Errorf("there are %d proxy Pods, want %d that are ready", len(pods), w.idleProxies)
		}
		return err
	})
}

func isUnready(pod corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// role tells the operator's Pods from the others in its namespace.
type role bool

const operatorPods, proxyPods role = true, false

func (w *world) pods(ctx context.Context, wanted role) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := w.cluster.Client.List(ctx, &list, client.InNamespace(w.cluster.Namespace))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return role(pod.Labels["app"] == "operator") != wanted }), err
}

// processes returns those of the Pods in a role. With no cluster, the peer's tailscaled stands in.
func (w *world) processes(ctx context.Context, wanted role) (usage.Tree, error) {
	if w.cluster == nil {
		return usage.Find(w.peer.PID())
	}
	pods, err := w.pods(ctx, wanted)
	if err != nil {
		return nil, err
	}
	return w.processesOf(pods...)
}

func (w *world) processesOf(pods ...corev1.Pod) (_ usage.Tree, err error) {
	pids := make([]int, len(pods))
	for i, pod := range pods {
		if pids[i], err = w.cluster.Agent.PID(pod.Namespace, pod.Name, ""); err != nil {
			return nil, err
		}
	}
	return usage.Find(pids...)
}

// memory returns the PSS of the Pods in a role, in bytes.
func (w *world) memory(ctx context.Context, wanted role) (float64, error) {
	tree, err := w.processes(ctx, wanted)
	if err != nil {
		return 0, err
	}
	return tree.PSS()
}

func (w *world) dump() {
	if w.cluster != nil {
		w.cluster.Dump()
		log.Print("the cluster's logs are in ", w.cluster.LogDir())
	}
}

func (w *world) close() {
	for _, closer := range slices.Backward(w.closers) {
		_ = closer.Close() // the sandbox frees whatever is left
	}
}
