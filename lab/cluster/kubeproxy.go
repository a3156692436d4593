package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/towline-k8s/towline/lab/programs"
)

// kubeProxyConfig leaves alone the settings that belong to the whole machine.
const kubeProxyConfig = `apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
clientConnection: {kubeconfig: %q}
hostnameOverride: %q
clusterCIDR: %q
nodePortAddresses: ["0.0.0.0/0", "::/0"]
oomScoreAdj: 0
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
nftables: {minSyncPeriod: %s}
`

// DelayKubeProxy makes kube-proxy learn of every change d late, as on a large or busy cluster.
// That comes on top of its usual second between syncs. Zero ends the delay.
func (c *Cluster) DelayKubeProxy(d time.Duration) { c.kubeProxyDelay.Store(int64(d)) }

func (c *Cluster) startKubeProxy(ctx context.Context, pause time.Duration) error {
	relay, err := c.Netns.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c.cleanup.Add(relay.Close)
	go relayLate(relay, c.Network.apiServer().String(), func() time.Duration { return time.Duration(c.kubeProxyDelay.Load()) })

	kubeconfig, err := c.writeKubeconfig(kubeProxyUser, "https://"+relay.Addr().String())
	if err != nil {
		return err
	}
	n := c.Network
	path := c.statePath("kube-proxy.yaml")
	config := fmt.Appendf(nil, kubeProxyConfig, kubeconfig, n.Nodes[0].Name, commaList(n.Pods), cmp.Or(pause, time.Second))
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	process, err := c.launch(ctx, programs.KubeProxy, "--config="+path)
	if err != nil {
		return err
	}
	return process.Await(ctx, func(ctx context.Context) error {
		conn, err := (&net.Dialer{Timeout: 200 * time.Millisecond}).DialContext(ctx, "tcp", n.apiService().String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
