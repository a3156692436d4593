package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/lab/sandbox"
)

const (
	addressTime = "apply to address, s"
	shownEarly  = "addresses shown before they answer"
	failoverGap = "gap after kill -9, s"

	// synRepeat is when TCP first sends a SYN again. A try that takes less has lost none.
	synRepeat = time.Second
	// headscaleCycle is the time in which Headscale's two batching timers, of 500 and 800 ms, go through all their phases.
	headscaleCycle = 4 * time.Second
)

var (
	headscaleAnswerRow = row{
		name: "headscale-first-answer", subjects: []subject{theirs, ours, pooled}, onHeadscale: true,
		describe: func(sizes) string { return "One new standalone Service on Headscale, tried when its address shows" },
		run: func(t *trial, ctx context.Context) error {
			return t.timeFirstTry(ctx, loadBalancer(newName("web"), ""))
		},
	}
	headscaleSharedRow = row{
		name: "headscale-shared", subjects: []subject{ours}, onHeadscale: true, lifetime: perRow, prepare: (*trial).startIngressGroup,
		describe: func(sizes) string { return "One new Service on a group on Headscale, tried when its address shows" },
		run: func(t *trial, ctx context.Context) error {
			return t.timeFirstTry(ctx, loadBalancer(newName("web"), ingressGroup))
		},
	}
	headscaleFailoverRow = row{
		name: "headscale-failover", subjects: []subject{ours}, onHeadscale: true, lifetime: perRow, prepare: (*trial).startIngressGroup,
		describe: func(sizes) string { return "The serving replica of a group on Headscale is killed, and stays down" },
		run:      (*trial).timeFailover,
	}
)

func (w *world) startHeadscale(ctx context.Context) (err error) {
	w.headscale, err = headscale.Start(ctx, headscale.ForTowline(lab.HubIPv4, filepath.Join(sandbox.RunDir(), newName("headscale")+".log")))
	if err == nil {
		w.closers = append(w.closers, w.headscale)
	}
	return err
}

// headscaleValues point the world's product at its Headscale, if it has one.
func (w *world) headscaleValues(ctx context.Context) ([]string, error) {
	switch {
	case !w.onHeadscale:
		return nil, nil
	case w.isTowline():
		return []string{w.headscale.Values(w.headscale.APIKey)}, nil
	}
	id, secret, err := w.headscale.OAuthClient(ctx)
	return []string{fmt.Sprintf("{loginServer: %q, oauth: {clientId: %q, clientSecret: %q}}", w.headscale.URL, id, secret)}, err
}

func (t *trial) startIngressGroup(ctx context.Context) error { return t.startGroup(ctx, ingressGroup) }

// loadBalancer shows its address in its status. Without a group it is standalone.
func loadBalancer(name, group string) *corev1.Service {
	svc := serviceFor(name, firstBackend)
	svc.Spec.Type, svc.Spec.LoadBalancerClass = corev1.ServiceTypeLoadBalancer, new("tailscale")
	svc.Annotations = map[string]string{"tailscale.com/hostname": name}
	if group != "" {
		svc.Annotations[groupAnnotation] = group
	}
	return svc
}

// awaitAddress gives the name and the IPv4 address in a Service's status, as soon as it has both.
func (w *world) awaitAddress(ctx context.Context, svc *corev1.Service) (host string, addr netip.Addr, err error) {
	const interval = 20 * time.Millisecond
	for err == nil {
		if err := w.cluster.Client.Get(ctx, client.ObjectKeyFromObject(svc), svc); err != nil {
			return "", addr, err
		}
		for _, shown := range svc.Status.LoadBalancer.Ingress {
			if ip, _ := netip.ParseAddr(shown.IP); ip.Is4() {
				addr = ip
			}
			host = cmp.Or(host, shown.Hostname)
		}
		if host != "" && addr.IsValid() {
			break
		}
		err = pause(ctx, interval)
	}
	return host, addr, err
}

// timeFirstTry acts as a script would: it waits for the address, and makes one request at a time until one is answered.
func (t *trial) timeFirstTry(ctx context.Context, svc *corev1.Service) error {
	const retryPause, tryTimeout = 100 * time.Millisecond, 30 * time.Second
	if err := pause(ctx, rand.N(headscaleCycle)); err != nil {
		return err
	}
	start := time.Now()
	if err := t.expose(ctx, svc); err != nil {
		return err
	}
	host, _, err := t.awaitAddress(ctx, svc)
	if err != nil {
		return err
	}
	shown, early := time.Since(start), 0.0
	from := t.newConnections(tryTimeout)
	for {
		if _, err := ask(ctx, from, "http://"+host); err == nil {
			break
		} else if early = 1; pause(ctx, retryPause) != nil {
			return err
		}
	}
	answered := time.Since(start)
	if answered-shown >= synRepeat {
		early = 1
	}
	t.record(answerTime, answered.Seconds())
	t.record(addressTime, shown.Seconds())
	t.record(shownEarly, early)
	return nil
}

// newConnections is a client on the laptop that connects anew for each request.
func (w *world) newConnections(timeout time.Duration) *http.Client {
	transport := w.transport()
	transport.DisableKeepAlives = true
	return &http.Client{Transport: transport, Timeout: timeout}
}

func (t *trial) timeFailover(ctx context.Context) error {
	svc := loadBalancer(newName("web"), ingressGroup)
	if err := t.expose(ctx, svc); err != nil {
		return err
	}
	_, addr, err := t.awaitAddress(ctx, svc)
	if err != nil {
		return err
	}
	from, url := t.newConnections(0), "http://"+addr.String()
	primary, err := t.awaitStandby(ctx, netip.PrefixFrom(addr, addr.BitLen()))
	if err == nil {
		err = errors.Join(awaitAnswer(ctx, from, url), pause(ctx, rand.N(headscaleCycle)))
	}
	if err != nil {
		return err
	}
	start := time.Now()
	release, err := t.cluster.Agent.KillAndHold(t.cluster.Namespace, primary, "")
	if err != nil {
		return err
	}
	defer release()
	err = firstSuccess(ctx, func(ctx context.Context) error {
		_, err := ask(ctx, from, url)
		return err
	})
	t.record(failoverGap, time.Since(start).Seconds())
	return err
}

// awaitStandby waits until every replica is ready and could have a route, and names the one that has it.
func (w *world) awaitStandby(ctx context.Context, route netip.Prefix) (primary string, _ error) {
	w.idleProxies = replicas
	if err := w.awaitIdle(ctx); err != nil {
		return "", err
	}
	err := lab.Wait(ctx, lab.Patience, func(ctx context.Context) error {
		nodes, err := w.headscale.Nodes(ctx)
		nodes = slices.DeleteFunc(nodes, func(n headscale.Node) bool {
			return !n.Online || !slices.Contains(n.AvailableRoutes, route) || !slices.Contains(n.ApprovedRoutes, route)
		})
		i := slices.IndexFunc(nodes, func(n headscale.Node) bool { return slices.Contains(n.SubnetRoutes, route) })
		if len(nodes) != replicas || i < 0 {
			return errors.Join(err, fmt.Errorf("the nodes with %s are %+v", route, nodes))
		}
		primary = nodes[i].GivenName
		return nil
	})
	return primary, err
}
