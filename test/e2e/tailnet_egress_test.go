package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

func TestTailnetEgressTellsNamespacesApart(t *testing.T) {
	s := newScene(t, "wide")
	other := s.scene(t, "wide-other")
	t.Cleanup(other.clear)
	spec := fmt.Sprintf("podSelector: {matchLabels: {app: client}}, to: [{name: %q}], "+
		"ports: [{port: 7000}, {port: 7000, protocol: UDP}, {port: 7001}]", s.fqdn("wide-peer*"))
	s.apply(manifests.TailnetEgress("wide-hosts", spec))
	other.apply(manifests.TailnetEgress("wide-hosts", spec+", tags: ['tag:egress']"))
	ours, theirs, stranger := s.clientPod("client"), other.clientPod("client"), s.clientPod("stranger")
	s.awaitCondition(&towlinev1.TailnetEgress{}, "wide-hosts", towlinev1.ConditionReady, false, "NoMatch")

	listener := must.Get(s.egressPeer(lab.ClientOptions{Hostname: "wide-peer"}).Listen("tcp", ":7001"))
	t.Cleanup(func() { _ = listener.Close() })
	go tellCallers(listener)
	const peer = "wide-peer.wide-hosts.wide.svc.cluster.local."
	s.awaitCondition(&towlinev1.TailnetEgress{}, "wide-hosts", towlinev1.ConditionReady, true)
	ours.reaches(peer+":7000", "wide-peer")
	for _, pod := range []clientPod{ours, theirs} {
		pod.awaitSeenAsItsObject(peer+":7001", "wide-hosts")
	}
	s.awaitPrinted("status -n wide", 0, `tailnetegress/wide-hosts +Serving +to wide-peer`)
	s.awaitPrinted("doctor -n wide te/wide-hosts", 0, "Pod client", "wide-hosts lists 1 peer")
	s.awaitPrinted("doctor -n wide te/wide-hosts --policy", 0, `"dst": +\["100\.[0-9.]+"\]`, `"tcp:7000", "udp:7000", "tcp:7001"`)
	if stranger.try(t.Context(), 10*time.Second, "tcp", peer+":7000", "wide-peer") == nil {
		t.Error("a Pod that is not selected gets through")
	}
	s.patch(&corev1.Pod{}, "client", `{"metadata": {"labels": {"app": "former"}}}`)
	ours.misses(peer+":7000", "wide-peer")

	for _, each := range []*scene{s, other} {
		each.remove(&towlinev1.TailnetEgress{}, "wide-hosts")
		each.awaitGone(&corev1.Service{}, "wide-hosts")
		each.awaitGone(&corev1.Service{}, "wide-hosts-proxy")
	}
	for _, trace := range []string{"wide-hosts", "wide-peer", "towline-egress"} {
		s.awaitNoTrace(trace)
	}
}

// tellCallers answers each connection with its source address.
func tellCallers(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
		_, _ = io.WriteString(conn, host)
		_ = conn.Close()
	}
}

// awaitSeenAsItsObject waits for an answer from tellCallers, which must be a device of the TailnetEgress beside the Pod.
func (p clientPod) awaitSeenAsItsObject(address, name string) {
	p.s.t.Helper()
	var seen []byte
	p.s.eventually(func(ctx context.Context) error {
		conn, err := p.DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
		if seen, err = io.ReadAll(conn); len(seen) == 0 {
			return errors.Join(errors.New("no answer"), err)
		}
		return nil
	})
	p.s.exposure(towlinev1.SourceTailnetEgress, name, func(e *towlinev1.Exposure) bool {
		return slices.ContainsFunc(e.Status.Devices, func(d towlinev1.DeviceStatus) bool { return slices.Contains(d.Addresses, string(seen)) })
	})
}
