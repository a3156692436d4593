package node

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/towline-k8s/towline/lab/node/netpol"
	"github.com/towline-k8s/towline/lab/node/podnet"
)

// policyEnforcer keeps the Nodes' nftables in step with the NetworkPolicies.
type policyEnforcer struct {
	agent   *Agent
	changed signal

	mu      sync.Mutex
	applied string
}

func (e *policyEnforcer) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.changed:
		}
		if err := e.sync(ctx); err != nil && sleep(ctx, retryInterval) {
			e.agent.cfg.Log.Error("cannot enforce NetworkPolicies", "error", err)
			e.changed.raise()
		}
	}
}

func (e *policyEnforcer) sync(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	policies := typed[networkingv1.NetworkPolicy](e.agent.cache.policies.GetStore().List())
	if len(policies) == 0 && e.applied == "" {
		return nil
	}
	script := netpol.Render(podnet.LinkPrefix, policies, e.pods())
	if script == e.applied {
		return nil
	}
	return e.agent.host.Do(func() error {
		cmd := exec.CommandContext(ctx, "nft", "-f", "-")
		cmd.Stdin = strings.NewReader(script)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("applying NetworkPolicies with nft: %w: %s", err, output)
		}
		e.applied = script
		return nil
	})
}

func (e *policyEnforcer) pods() []netpol.Pod {
	var pods []netpol.Pod
	for _, w := range e.agent.allWorkers() {
		network := w.currentNetwork()
		if network == nil {
			continue
		}
		pod := netpol.Pod{Pod: w.currentPod(), Addrs: network.Addrs}
		if namespace := cached[corev1.Namespace](e.agent.cache.namespaces, pod.Namespace); namespace != nil {
			pod.NamespaceLabels = namespace.Labels
		}
		pods = append(pods, pod)
	}
	return pods
}
