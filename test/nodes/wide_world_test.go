package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"testing"

	"tailscale.com/types/dnstype"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/test/must"
)

// wideWorld is a world with Towline installed on one of the two control planes.
type wideWorld struct {
	world
	domain string
	// headscale is nil on the model of Tailscale's.
	headscale *headscale.Server
}

// onBothPlanes runs a test on the model of Tailscale's control plane, and on Headscale: the real one if HEADSCALE_BIN is set.
func onBothPlanes(t *testing.T, policy string, run func(wideWorld)) {
	t.Run("Tailscale", func(t *testing.T) {
		w := wideWorld{world: newWorld(t, lab.ClusterOptions{}), domain: lab.Domain}
		check(t, w.lab.Tailnet.SetPolicyFile(must.Get(model.ParsePolicyFile([]byte(policy)))))
		w.lab.Tailnet.SetSplitDNS(officeZone, &dnstype.Resolver{Addr: officeHost.String()})
		check(t, w.cluster.Install(t.Context()))
		run(w)
	})
	t.Run("Headscale", func(t *testing.T) {
		w := wideWorld{world: newWorld(t, lab.ClusterOptions{}), domain: headscale.Domain}
		w.headscale = must.Get(headscale.Start(t.Context(), headscale.Options{
			Addr: lab.HubIPv4, Log: filepath.Join(w.cluster.LogDir(), "headscale.log"), PolicyFile: []byte(policy),
			SplitDNS: map[string]netip.Addr{officeZone: officeHost},
		}))
		t.Cleanup(func() { _ = w.headscale.Close() })
		check(t, w.cluster.Install(t.Context(), w.headscale.Values(w.headscale.APIKey)))
		run(w)
	})
}

// inNamespace is the world in a new namespace that enforces the restricted level.
func (w wideWorld) inNamespace(name string) wideWorld {
	w.Apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
		name))
	w.Namespace = name
	return w
}

// restrictedPod is a Deployment of one Pod. containers are the fields of each in flow style, and more those of the Pod's spec.
func restrictedPod(name, app, more string, containers ...string) string {
	var list string
	for i, fields := range containers {
		list += fmt.Sprintf("{name: c%d, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}, %s}, ", i, fields)
	}
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {pod: %[1]s}},
  template: {metadata: {labels: {pod: %[1]s, app.kubernetes.io/name: %s}}, spec: {terminationGracePeriodSeconds: 1,
    securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, containers: [%s], %s}}}}`, name, app, list, more)
}

// join adds a machine that runs stock tailscaled.
func (w wideWorld) join(ctx context.Context, opts lab.ClientOptions) (_ *lab.Client, err error) {
	if w.headscale != nil {
		opts.LoginServer, opts.Trust = w.headscale.URL, w.headscale.CA
		if opts.AuthKey, err = w.headscale.AuthKey(ctx, opts.Tags...); err != nil {
			return nil, err
		}
	}
	return w.lab.NewClient(ctx, opts)
}

// devices gives the ID of each device by its hostname.
func (w wideWorld) devices() map[string]string {
	ids := map[string]string{}
	if w.headscale == nil {
		for _, device := range w.lab.Tailnet.Devices() {
			ids[device.Label] = device.ID
		}
		return ids
	}
	for _, node := range must.Get(w.headscale.Nodes(w.T.Context())) {
		ids[node.GivenName] = node.ID
	}
	return ids
}

// retire switches a machine off, and deletes it in the control plane.
func (w wideWorld) retire(machine *lab.Client, hostname string) error {
	id := w.devices()[hostname]
	if w.headscale == nil {
		return errors.Join(machine.Close(), w.lab.Tailnet.DeleteDevice(id))
	}
	return errors.Join(machine.Close(), w.headscale.Call(w.T.Context(), http.MethodDelete, "/node/"+id, nil, nil))
}
