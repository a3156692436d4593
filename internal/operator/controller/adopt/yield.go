package adopt

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// yieldPatience fits into a Pod's default grace period.
	yieldPatience = 20 * time.Second
	// lookPatience keeps a silent API server from holding up a restart.
	lookPatience = 5 * time.Second
)

// Yield stops the API server proxy if Tailscale's operator is back on its device, and
// leaves StatefulSets that the next operator can update. Call it last, even if ctx has ended: when the other's Deployment
// takes the place of ours, being told to stop is the only notice. That
// Deployment starts its Pod after ours has ended, so Yield waits for the proxy.
func (g *Guard) Yield(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), yieldPatience)
	defer cancel()
	looking, endLook := context.WithTimeout(ctx, lookPatience)
	defer endLook()
	stopped, err := g.stopAPIProxy(looking)
	logYieldFailure(ctx, err)
	if g.successorNeedsOrder(looking) {
		g.restoreOrder(ctx)
	}
	for stopped && g.Client.Get(ctx, g.key(names.Replica(install.APIProxyName, 0)), &corev1.Pod{}) == nil {
		if wait.Sleep(ctx, awaitInterval) != nil {
			return
		}
	}
}

func logYieldFailure(ctx context.Context, err error) {
	if err != nil {
		log.FromContext(ctx).Error(err,
			"cannot make sure that the API server proxy shares no device with Tailscale's operator; if that is back, delete the StatefulSet",
			"statefulSet", install.APIProxyName)
	}
}

// stopAPIProxy deletes only the StatefulSet, which the proxy's Exposure makes
// again once the controllers run. It needs no right that Tailscale's Role lacks,
// as that may have replaced ours.
func (g *Guard) stopAPIProxy(ctx context.Context) (stopped bool, err error) {
	set := &appsv1.StatefulSet{}
	if err := g.Client.Get(ctx, g.key(install.APIProxyName), set); err != nil || upstream.ParentOf(set).Type != names.ParentOperator {
		return false, client.IgnoreNotFound(err)
	}
	if back, err := g.runsHere(ctx); !back {
		return false, err
	}
	ours, theirs := &corev1.Secret{}, &corev1.Secret{}
	err = errors.Join(
		client.IgnoreNotFound(g.Client.Get(ctx, g.key(names.Replica(install.APIProxyName, 0)), ours)),
		client.IgnoreNotFound(g.Client.Get(ctx, g.key(g.UpstreamSecret), theirs)))
	if id := wire.NodeID(ours); err != nil || id == "" || id != wire.NodeID(theirs) {
		return false, err
	}
	log.FromContext(ctx).Info("stopping the API server proxy while Tailscale's operator runs as its device", "statefulSet", set.Name)
	err = kube.Delete(ctx, g.Client, set)
	return err == nil, err
}

// runsHere looks only in our namespace: an operator elsewhere has a device of its own.
func (g *Guard) runsHere(ctx context.Context) (bool, error) {
	deployments, deploymentsErr := incluster.Operators(ctx, g.Client, client.InNamespace(g.Namespace))
	pods, podsErr := incluster.OperatorPods(ctx, g.Client, g.Namespace)
	active := func(d appsv1.Deployment) bool { return upstream.Active(&d) }
	theirs := func(pod corev1.Pod) bool { return upstream.RunsOperator(pod.Spec) }
	return slices.ContainsFunc(deployments, active) || slices.ContainsFunc(pods, theirs), errors.Join(deploymentsErr, podsErr)
}

func (g *Guard) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: g.Namespace, Name: name}
}
