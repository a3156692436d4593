package controllers_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

// promptListings is the most listings that a change may take to show. A settled
// Exposure that heard of it by no event would take over 70.
const promptListings = 35

// listings counts how often the operator has listed the devices of the scene's own tailnet.
func (s scene) listings() int {
	other := func(c control.Call) bool { return !strings.HasSuffix(c.Path, "/devices") }
	return len(slices.DeleteFunc(s.tailnet.Calls(), other))
}

func (s scene) awaitListings(n int) {
	s.T.Helper()
	goal := s.listings() + n
	s.Eventually(func(context.Context) error {
		if missing := goal - s.listings(); missing > 0 {
			return fmt.Errorf("%d listings to go", missing)
		}
		return nil
	})
}

// A deleted device is left out, as the stand-in would report that itself.
func TestASettledDeviceFollowsTheControlPlane(t *testing.T) {
	for _, tt := range []struct {
		name   string
		change func(s scene, e *towlinev1.Exposure, id string)
		want   reason.Reason
	}{
		{"expired", func(s scene, _ *towlinev1.Exposure, id string) {
			must.Succeed(s.T, s.tailnet.ExpireDevice(id))
		}, reason.DeviceGone},
		{"offline", func(s scene, e *towlinev1.Exposure, _ string) {
			s.disconnect(names.Replica(e.Spec.Fleet, 0))
		}, reason.DeviceOffline},
		{"unlisted", func(s scene, _ *towlinev1.Exposure, _ string) {
			// An outage that is not retried. After a refusal, the Tailnet's own check could be first to make it unusable.
			s.tailnet.Inject(control.Fault{Path: "/devices", Status: http.StatusConflict})
		}, reason.ControlPlaneUnavailable},
	} {
		t.Run(tt.name, func(t *testing.T) {
			home, name := newScene(t, tt.name)
			s := home.connectedTailnet()
			s.Apply(fmt.Sprintf(`{apiVersion: tailscale.com/v1alpha1, kind: Connector,
  metadata: {name: %[1]s}, spec: {tailnet: %[1]s, hostname: %[1]s, appConnector: {}}}`, name))
			e := s.Exposure(towlinev1.SourceConnector, name, func(e *towlinev1.Exposure) bool {
				return e.Ready() && e.Status.Problem == nil
			})
			s.awaitListings(3)

			device, _ := s.tailnet.DeviceNamed(name)
			before := s.listings()
			tt.change(s, e, device.ID)
			s.AwaitEvent(&tsv1.Connector{}, name, "Warning "+string(tt.want))
			if took := s.listings() - before; took > promptListings {
				t.Errorf("it showed after %d listings", took)
			}
		})
	}
}

// disconnect cuts a Pod's device off from the control plane, which its proxy does not notice.
func (s scene) disconnect(podName string) {
	pod, p := &corev1.Pod{}, theWorld.proxies
	s.Get(pod, ours(podName))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sessions[pod.UID]()
	p.sessions[pod.UID] = func() {}
}
