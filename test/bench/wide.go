package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/proxy"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/crowd"
	"github.com/towline-k8s/towline/test/bench/report"
	"github.com/towline-k8s/towline/test/bench/usage"
)

const (
	wideName, crowdTag = "hosts", "tag:server"
	// fewPeers is the size against which the cost of one more is compared.
	fewPeers = 10

	writesAtFew, writesAtMany = "writes for one more, at 10", "writes for one more, at all"
	proxiesTime, poolMemory   = "proxies' CPU s", "proxies' MiB"
	deviceMemory              = "MiB for each further device"
	connectionCost            = "CPU µs/connection"

	viaService, viaPeer, viaSOCKS = "egress Service: ", "peer's name: ", "SOCKS5: "
)

var (
	widePeersRow = row{
		name: "wide-peers", subjects: []subject{ours}, lifetime: perTrial, run: (*trial).manyPeers,
		describe: func(s sizes) string {
			return fmt.Sprintf("%d WireGuard-only peers join, and one TailnetEgress matches them", s.crowd)
		},
	}
	wideNamespacesRow = row{
		name: "wide-namespaces", subjects: []subject{ours}, lifetime: perTrial, run: (*trial).manyNamespaces,
		describe: func(s sizes) string {
			return fmt.Sprintf("%d namespaces with a TailnetEgress each, %g s after the last has answered", s.standalone, s.settling().Seconds())
		},
	}
	widePathRow = row{
		name: "wide-path", subjects: []subject{ours}, lifetime: perTrial, run: (*trial).widePaths,
		describe: func(s sizes) string {
			return fmt.Sprintf("One stream to a peer for %g s each way, and %d connections of one request", s.transfer.Seconds(), s.idle)
		},
	}
)

func wideTargets() []report.Target {
	all := []report.Target{
		limit("TailnetEgress: s until all peers answer", widePeersRow.of(bringUpTime, ours), report.AtMost, 60),
		ratio("TailnetEgress: writes for one more peer, to those at 10", widePeersRow.of(writesAtMany, ours),
			widePeersRow.of(writesAtFew, ours), report.AtMost, 1),
		limit("TailnetEgress: MiB for each device", wideNamespacesRow.of(deviceMemory, ours), report.Below, 5),
	}
	toService := func(measure string, bound report.Bound, value float64) {
		all = append(all, ratio("TailnetEgress, to an egress Service: "+measure,
			widePathRow.of(viaPeer+measure, ours), widePathRow.of(viaService+measure, ours), bound, value))
	}
	for _, way := range directions {
		toService(way.rate(), report.AtLeast, 0.9)
	}
	toService(connectionCost, report.AtMost, 1/0.9)
	return all
}

func tailnetEgress(in string, to towlinev1.EgressTarget) *towlinev1.TailnetEgress {
	return &towlinev1.TailnetEgress{ObjectMeta: metav1.ObjectMeta{Namespace: in, Name: wideName},
		Spec: towlinev1.TailnetEgressSpec{To: []towlinev1.EgressTarget{to}, Ports: []towlinev1.TargetPort{{Port: 80}}}}
}

func inCluster(service, in string) string { return service + "." + in + ".svc.cluster.local." }

// awaitEgressPool waits until both Pods run, and so many devices of theirs are on the tailnet.
func (w *world) awaitEgressPool(ctx context.Context, devices int) error {
	w.idleProxies = replicas
	if err := w.awaitIdle(ctx); err != nil {
		return err
	}
	return lab.Wait(ctx, lab.Patience, func(context.Context) error {
		running := 0
		for _, device := range w.tailnet.Devices() {
			if device.Connected && len(device.Tags) > 0 {
				running++
			}
		}
		if running < devices {
			return fmt.Errorf("%d of %d devices run", running, devices)
		}
		return nil
	})
}

func (t *trial) manyPeers(ctx context.Context) error {
	pod, err := t.cluster.Agent.Network(namespace, firstBackend)
	if err != nil {
		return err
	}
	if err := t.cluster.Client.Create(ctx, tailnetEgress(namespace, towlinev1.EgressTarget{Tag: crowdTag})); err != nil {
		return err
	}
	if err := t.awaitEgressPool(ctx, replicas); err != nil {
		return err
	}
	peers := crowd.New(t.tailnet, lab.HubIPv4, func(hostname string, conn net.Conn) {
		_, _ = io.WriteString(conn, hostname)
		_ = conn.Close()
	})
	t.closers = append(t.closers, peers)
	// growTo returns once each new peer has answered with its own name.
	growTo := func(size int) error {
		first := peers.Len()
		if err := peers.Add(max(size-first, 0), crowdTag); err != nil {
			return err
		}
		return forEach(ctx, peers.Len()-first, func(ctx context.Context, i int) error {
			return awaitPeer(ctx, pod.DialContext, crowd.Hostname(first+i))
		})
	}
	oneMore := func(measure string) error {
		if err := t.awaitQuiet(ctx); err != nil {
			return err
		}
		changes, err := t.changesDuring(ctx, func() error { return errors.Join(growTo(peers.Len()+1), t.awaitQuiet(ctx)) }, 0)
		t.record(measure, float64(changes))
		return err
	}
	if err := errors.Join(growTo(fewPeers), oneMore(writesAtFew)); err != nil {
		return err
	}
	if err := t.profiled(ctx, func() error { return t.timeGrowth(ctx, func() error { return growTo(t.crowd) }) }); err != nil {
		return err
	}
	return oneMore(writesAtMany)
}

func (t *trial) timeGrowth(ctx context.Context, grow func() error) error {
	operator, operatorErr := t.processes(ctx, operatorPods)
	proxies, proxiesErr := t.processes(ctx, proxyPods)
	if err := errors.Join(operatorErr, proxiesErr); err != nil {
		return err
	}
	start := time.Now()
	var ofProxies time.Duration
	ofOperator, err := cpuDuring(operator, func() (err error) {
		ofProxies, err = cpuDuring(proxies, grow)
		return err
	})
	t.record(bringUpTime, time.Since(start).Seconds())
	t.record(operatorTime, ofOperator.Seconds())
	t.record(proxiesTime, ofProxies.Seconds())
	memory, memoryErr := proxies.PSS()
	t.record(poolMemory, memory/mebibyte)
	return errors.Join(err, memoryErr)
}

func cpuDuring(processes usage.Tree, work func() error) (time.Duration, error) {
	before, beforeErr := processes.CPU()
	err := work()
	after, afterErr := processes.CPU()
	return after - before, errors.Join(beforeErr, err, afterErr)
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

func (d dialFunc) Dial(network, address string) (net.Conn, error) {
	return d(context.Background(), network, address)
}

func awaitPeer(ctx context.Context, dial dialFunc, hostname string) error {
	const attemptTimeout = 2 * time.Second
	return lab.Wait(ctx, lab.Patience, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		conn, err := dial(ctx, "tcp", inCluster(hostname+"."+wideName, namespace)+":80")
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(attemptTimeout))
		if answer, err := io.ReadAll(conn); string(answer) != hostname {
			return errors.Join(fmt.Errorf("%s answers %q", hostname, answer), err)
		}
		return nil
	})
}

// manyNamespaces leaves out what the pool's Pods take with one object, which does not grow.
func (t *trial) manyNamespaces(ctx context.Context) error {
	if err := t.startPeer(ctx); err != nil {
		return err
	}
	added := 0
	memoryWith := func(objects int) (float64, error) {
		err := forEach(ctx, objects-added, func(ctx context.Context, _ int) error { return t.addTenant(ctx, newName("team")) })
		if added = objects; err != nil {
			return 0, err
		}
		if err := errors.Join(t.awaitEgressPool(ctx, objects*replicas), pause(ctx, t.settling())); err != nil {
			return 0, err
		}
		return t.memory(ctx, proxyPods)
	}
	first, err := memoryWith(1)
	if err != nil {
		return err
	}
	all, err := memoryWith(max(t.standalone, 2))
	t.record(deviceMemory, (all-first)/mebibyte/float64((added-1)*replicas))
	t.record(poolMemory, all/mebibyte)
	return err
}

// addTenant makes a namespace with a Pod and a TailnetEgress, and waits until the Pod reaches the peer.
func (w *world) addTenant(ctx context.Context, name string) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "app"},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "lab-app"}}}}
	egress := tailnetEgress(name, towlinev1.EgressTarget{Name: w.peer.FQDN})
	for _, obj := range []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, egress, pod} {
		// A Pod is refused until its namespace has a ServiceAccount.
		if err := lab.Wait(ctx, lab.Patience, func(ctx context.Context) error { return w.cluster.Client.Create(ctx, obj) }); err != nil {
			return err
		}
	}
	var dial dialFunc
	err := lab.Wait(ctx, lab.Patience, func(ctx context.Context) error {
		if err := w.cluster.Client.Get(ctx, client.ObjectKeyFromObject(egress), egress); err != nil {
			return err
		}
		if !meta.IsStatusConditionTrue(egress.Status.Conditions, towlinev1.ConditionReady) {
			return fmt.Errorf("%s is not ready: %v", name, egress.Status.Conditions)
		}
		network, err := w.cluster.Agent.Network(name, pod.Name)
		if err == nil {
			dial = network.DialContext
		}
		return err
	})
	if err != nil {
		return err
	}
	return awaitAnswer(ctx, oneShotClient(dial), "http://"+w.peerIn(name))
}

// peerIn is the peer's name for the Pods of a namespace.
func (w *world) peerIn(name string) string {
	label, _, _ := strings.Cut(w.peer.FQDN, ".")
	return inCluster(label+"."+wideName, name)
}

func oneShotClient(dial dialFunc) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

// widePaths sends the same traffic from one Pod to one peer by each way in turn.
func (t *trial) widePaths(ctx context.Context) error {
	access, err := t.startKind(ctx, egresses)
	if err != nil {
		return err
	}
	pod, podErr := t.cluster.Agent.Network(namespace, firstBackend)
	service := newName("app")
	if err := errors.Join(podErr, t.cluster.Client.Create(ctx, access.object(service)),
		t.cluster.Client.Create(ctx, tailnetEgress(namespace, towlinev1.EgressTarget{Name: t.peer.FQDN}))); err != nil {
		return err
	}
	socks, err := proxy.SOCKS5("tcp", fmt.Sprint(inCluster(names.ProxyService(wideName), namespace), ":", names.ProxyServicePort),
		nil, dialFunc(pod.DialContext))
	if err != nil {
		return err
	}
	paths := []path{
		{viaService, pod.DialContext, inCluster(service, namespace)},
		{viaPeer, pod.DialContext, t.peerIn(namespace)},
		{viaSOCKS, socks.(proxy.ContextDialer).DialContext, t.peer.FQDN},
	}
	for _, p := range paths {
		if err := awaitAnswer(ctx, oneShotClient(p.dial), "http://"+p.host); err != nil {
			return err
		}
	}
	t.idleProxies = 2 * replicas
	if err := errors.Join(t.awaitIdle(ctx), t.awaitQuiet(ctx)); err != nil {
		return err
	}
	return t.profiled(ctx, func() error {
		for _, p := range paths {
			if err := t.measurePath(ctx, p); err != nil {
				return fmt.Errorf("%s%w", p.label, err)
			}
		}
		return nil
	})
}

// measurePath charges a path with the CPU time of the two Pods that serve it.
func (t *trial) measurePath(ctx context.Context, p path) error {
	pods, err := t.pods(ctx, proxyPods)
	if err != nil {
		return err
	}
	proxies, err := t.processesOf(slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return strings.HasPrefix(pod.Name, names.EgressPool) == (p.label == viaService)
	})...)
	if err != nil {
		return err
	}
	requests := func(n int) error {
		return forEach(ctx, n, func(ctx context.Context, _ int) error {
			return get(ctx, oneShotClient(p.dial), "http://"+p.host, discard)
		})
	}
	// The warm-up gives both replicas a direct path.
	if err := requests(t.idle / 10); err != nil {
		return err
	}
	cpu, err := cpuDuring(proxies, func() error { return requests(t.idle) })
	t.record(p.label+connectionCost, float64(cpu.Microseconds())/float64(t.idle))
	for _, way := range directions {
		err = errors.Join(err, t.stream(ctx, p, way, proxies))
	}
	return err
}
