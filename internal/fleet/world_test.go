package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"tailscale.com/types/key"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/fleettest"
	"github.com/towline-k8s/towline/internal/fleet/nodeport"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/fleet/workload"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// memoryPlane is a control plane whose devices the test edits. It always has a laptop.
type memoryPlane struct {
	tailnet.ControlPlane
	mu      sync.Mutex
	devices map[string]tailnet.Device
	minted  int
	// lookUpErr fails the look-up of single devices.
	lookUpErr error
	// keysErr fails the listing of keys.
	keysErr error
	retags  int
}

func (p *memoryPlane) edit(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (*memoryPlane) Capabilities() tailnet.Capabilities            { return tailnet.Capabilities{} }
func (p *memoryPlane) Keys(context.Context) ([]tailnet.Key, error) { return nil, p.keysErr }

func (p *memoryPlane) RetagDevice(context.Context, string, []string) error {
	p.edit(func() { p.retags++ })
	return nil
}

func (p *memoryPlane) MintKey(context.Context, tailnet.KeyRequest) (minted tailnet.Key, _ error) {
	p.edit(func() {
		p.minted++
		minted.Secret = tailnet.Secret(fmt.Sprint("key-", p.minted))
	})
	return minted, nil
}

func (p *memoryPlane) Devices(context.Context) (all []tailnet.Device, _ error) {
	p.edit(func() { all = slices.Collect(maps.Values(p.devices)) })
	return append(all, tailnet.Device{ID: "laptop"}), nil
}

func (p *memoryPlane) Device(_ context.Context, id string) (device tailnet.Device, err error) {
	p.edit(func() { device, err = p.devices[id], p.lookUpErr })
	if err == nil && device.ID == "" {
		err = &tailnet.Error{Kind: tailnet.NotFound}
	}
	return device, err
}

func (p *memoryPlane) DeleteDevice(_ context.Context, id string) error {
	p.edit(func() { delete(p.devices, id) })
	return nil
}

// world is one fleet of one, in which the test plays the Pod and the control plane.
type world struct {
	t       *testing.T
	client  client.WithWatch
	plane   *memoryPlane
	manager *Manager
	spec    Spec
	// loginServer is the operator's, and dryRunErr what a dry run of a Pod gives.
	loginServer string
	dryRunErr   error
}

func newWorld(t *testing.T, fleet render.Fleet) *world {
	fleet.Name = "edge"
	w := &world{
		t: t, plane: &memoryPlane{devices: map[string]tailnet.Device{}}, loginServer: "https://a.example",
		spec: Spec{Fleet: fleet, Hostnames: []string{"edge-0"}, Tags: []string{"tag:k8s"}},
	}
	builder := fleettest.NewBuilder(t, "ts")
	builder.WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.CreateOption) error {
			if strings.HasSuffix(obj.GetName(), "-trial") {
				return w.dryRunErr
			}
			return c.Create(ctx, obj, options...)
		},
	})
	w.must(nodeport.AddIndexes(t.Context(), builder))
	w.client = builder.Build()
	w.startOperator("v1")
	return w
}

// noUpgrades lets every upgrade wait.
type noUpgrades struct{}

func (noUpgrades) Request(context.Context, *appsv1.StatefulSet, state.Replicas) (workload.Permit, error) {
	return workload.Permit{}, nil
}

func (noUpgrades) Cancel(string) {}

func newStandalone(t *testing.T) *world {
	return newWorld(t, render.Fleet{Parent: render.Parent{Type: names.ParentService, Namespace: "shop", Name: "edge", UID: "uid"}})
}

func (w *world) startOperator(image string) {
	config := install.Config{Install: render.Install{Namespace: "ts", Image: image}}
	w.manager = New(client.WithFieldOwner(w.client, "test"), w.client, config, func(context.Context, string) (*tailnet.Tailnet, error) {
		return tailnet.New(w.plane, w.loginServer, 0), nil
	}, noUpgrades{})
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// ensure makes a few passes, and gives what the user's object would show after the last.
func (w *world) ensure() (shown *towlinev1.Problem) {
	if w.spec.Recorder != nil {
		w.spec.Recorder.LoginServer = w.loginServer
	}
	for range 3 {
		problem, err := w.manager.Ensure(w.t.Context(), w.spec)
		shown = kube.Worst(kube.Explain(err), problem)
	}
	return shown
}

// pass is ensure for a step whose effect the test looks for elsewhere.
func (w *world) pass() { _ = w.ensure() }

func (w *world) shows(reason towlinev1.Reason, text string) {
	w.t.Helper()
	if shown := w.ensure(); shown == nil || shown.Reason != reason || !strings.Contains(shown.Message, text) {
		w.t.Errorf("the object shows %+v, want %s with %q", shown, reason, text)
	}
}

func (w *world) read(name string, obj client.Object) {
	w.t.Helper()
	w.must(w.client.Get(w.t.Context(), w.manager.Key(name), obj))
}

func (w *world) edit(name string, obj client.Object, change func()) {
	w.t.Helper()
	w.read(name, obj)
	change()
	w.must(w.client.Update(w.t.Context(), obj))
}

func (w *world) statefulSet() *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{}
	w.read("edge", set)
	return set
}

func (w *world) config() wire.Config {
	secret := &corev1.Secret{}
	w.read(w.spec.ConfigSecretName(0), secret)
	config, _, err := wire.ReadConfig(secret)
	w.must(err)
	return config
}

func (w *world) store(values map[string][]byte) {
	secret := &corev1.Secret{}
	w.edit("edge-0", secret, func() {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		maps.Copy(secret.Data, values)
	})
}

func (w *world) loseState() {
	w.must(w.client.Delete(w.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: "edge-0"}}))
}

const testDigest = "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

// runPod makes the StatefulSet's Pod, as if it had run for an hour.
func (w *world) runPod() {
	template, since := w.statefulSet().Spec.Template, metav1.NewTime(time.Now().Add(-time.Hour))
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name, pod.UID, pod.CreationTimestamp = "ts", "edge-0", "pod-uid", since
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: since}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, ImageID: "docker.io/tailscale/tsrecorder" + testDigest,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: since}},
	}}
	w.must(w.client.Create(w.t.Context(), pod))
}

// register adds a device that is online, and stores its identity.
func (w *world) register(id string) {
	machine := key.NewMachine()
	text, err := machine.MarshalText()
	w.must(err)
	w.plane.edit(func() {
		w.plane.devices[id] = tailnet.Device{
			ID: id, Name: "edge-0", MachineKey: machine.Public().String(), Tags: w.spec.Tags, Authorized: true, Online: true,
		}
	})
	w.store(map[string][]byte{wire.KeyMachineKey: text, wire.KeyDeviceID: []byte(id)})
}

// join brings the fleet to where its Pod runs as the device n1.
func (w *world) join() *world {
	w.pass()
	w.runPod()
	w.register("n1")
	if shown := w.ensure(); shown != nil {
		w.t.Fatalf("the fleet starts with %+v", shown)
	}
	return w
}

func (w *world) report(device wire.Device) {
	cm := &corev1.ConfigMap{}
	w.edit("edge-0-report", cm, func() { w.must(wire.Report{PodUID: "pod-uid", Device: device}.WriteTo(cm)) })
}

func (w *world) editDevice(change func(*tailnet.Device)) {
	w.plane.edit(func() {
		if device, exists := w.plane.devices["n1"]; exists {
			change(&device)
			w.plane.devices["n1"] = device
		}
	})
}

func (w *world) disconnect() { w.editDevice(func(d *tailnet.Device) { d.Online = false }) }

// expectDevice checks whether n1 is still there, and has kept its identity.
func (w *world) expectDevice(kept bool) {
	w.t.Helper()
	var there bool
	w.plane.edit(func() { _, there = w.plane.devices["n1"] })
	if revoked := w.config().Settings.Revoked == "n1"; there != kept || revoked == kept {
		w.t.Errorf("the device exists: %t, and is revoked: %t; want it kept: %t", there, revoked, kept)
	}
}
