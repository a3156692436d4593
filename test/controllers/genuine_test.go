package controllers_test

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"tailscale.com/envknob"
	"tailscale.com/net/netns"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/proxy"
	"github.com/towline-k8s/towline/internal/proxy/background"
)

// This file runs the proxy itself for a Pod, on loopback.

// confineProxies keeps genuine proxies quiet, and from looking for a router.
func confineProxies() {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	netns.SetEnabled(false)
	envknob.Setenv("TS_DISABLE_PORTMAPPER", "true")
	envknob.Setenv("TS_PANIC_IF_HIT_MAIN_CONTROL", "true")
}

// runGenuine starts a Pod's proxy if need be, and writes a kubelet's status for it.
func (p *proxies) runGenuine(ctx context.Context, pod *corev1.Pod) error {
	if p.sessions[pod.UID] == nil {
		dir, err := os.MkdirTemp(theWorld.dir, "proxy-")
		if err != nil {
			return err
		}
		opts := proxy.Options{
			Fleet: metav1.GetControllerOf(pod).Name, Private: pod.Labels[names.LabelParentType] != names.ParentProxyGroup,
			Pod: pod.Name, Namespace: pod.Namespace, PodUID: pod.UID, PodIPs: []netip.Addr{loopback},
			Dir: dir, HealthAddrs: []string{cmp.Or(p.quirks[pod.Name].metricsAt, "127.0.0.1:0")}, NeverUploadLogs: true, Scale: 0.1,
		}
		p.sessions[pod.UID] = background.Start(func(ctx context.Context) {
			log.Log.WithName("stand-ins").Info("a proxy has ended", "pod", opts.Pod, "cause", proxy.Run(ctx, theWorld.api.Config, opts))
		})
	}
	if p.quirks[pod.Name].stopped {
		return kube.UpdateStatus(ctx, p.client, pod, func() {
			for i := range pod.Status.Conditions {
				pod.Status.Conditions[i].Status = corev1.ConditionFalse
			}
			pod.Status.ContainerStatuses[0].Ready = false
			pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}}
		})
	}
	stored := &corev1.ConfigMap{}
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: names.Report(pod.Name)}, stored); err != nil {
		return err
	}
	report, err := wire.ReadReport(stored)
	if err != nil {
		return err
	}
	return reportRunning(ctx, p.client, pod, report.Device.Running)
}

var loopback = netip.MustParseAddr("127.0.0.1")
