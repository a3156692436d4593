package controllers_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/internal/stage"
	"github.com/towline-k8s/towline/test/must"
)

// scene is one test's namespace, and the tailnet that the test looks at.
type scene struct {
	stage.Scene
	tailnet *control.Server
}

var scenes atomic.Int32

// newScene runs the test in parallel. A namespace cannot be deleted here, so the
// scene's has a number that no other has, in a repeated run too.
func newScene(t *testing.T, name string) (s scene, namespace string) {
	t.Helper()
	t.Parallel()
	return newLoneScene(t, name)
}

// newLoneScene is newScene for a test that must have the operator to itself.
func newLoneScene(t *testing.T, name string) (s scene, namespace string) {
	t.Helper()
	s = scene{stage.Scene{T: t, Client: theWorld.api.Client, Patience: *patience}, theWorld.tailnet}
	s = s.inNamespace(fmt.Sprintf("%s%03d", name, scenes.Add(1)))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the log of the operator and the stand-ins:\n", strings.Join(theWorld.log.with(s.Namespace), ""))
		}
	})
	return s, s.Namespace
}

// inNamespace is the scene in a new namespace.
func (s scene) inNamespace(name string) scene {
	s.T.Helper()
	s.Namespace = name
	must.Succeed(s.T, s.Client.Create(s.T.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return s
}

// ours writes the name of an object in the operator's namespace, for Key.
func ours(name string) string { return lab.Namespace + "/" + name }

// beginRemoval deletes an object that a finalizer is to hold.
func (s scene) beginRemoval(obj client.Object, name string) {
	s.T.Helper()
	s.Get(obj, name)
	must.Succeed(s.T, s.Client.Delete(s.T.Context(), obj))
}

// reportStatus patches the status of an object that has been read, as its controller would.
func (s scene) reportStatus(obj client.Object, status string) {
	s.T.Helper()
	must.Succeed(s.T, s.Client.Status().Patch(s.T.Context(), obj, client.RawPatch(client.Merge.Type(), []byte(`{"status":`+status+`}`))))
}

// replaceProxy has a new Pod, with a quirk, take the place of one.
func (s scene) replaceProxy(pod string, q quirk) {
	s.T.Helper()
	theWorld.proxies.set(pod, quirk{stalled: true})
	s.Remove(&corev1.Pod{}, ours(pod))
	theWorld.proxies.set(pod, q)
}

// awaitNoTrace waits until nothing that the operator has made has the text in its name.
func (s scene) awaitNoTrace(text string) {
	s.T.Helper()
	s.Eventually(func(ctx context.Context) error {
		all, err := lab.Inventory(ctx, s.Client, lab.Namespace, s.tailnet)
		if left := slices.DeleteFunc(all, func(item string) bool { return !strings.Contains(item, text) }); len(left) > 0 {
			return fmt.Errorf("left behind: %q", left)
		}
		return err
	})
}

// readyEndpoint is the EndpointSlice that Kubernetes would make for manifests.AppService, with one Pod.
func readyEndpoint(service string) string {
	return fmt.Sprintf(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: %[1]s
  labels: {kubernetes.io/service-name: %[1]s, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}
addressType: IPv4
endpoints: [{addresses: [192.0.2.1]}]
ports: [{name: http, port: 8080}, {name: echo-tcp, port: 7000}, {name: echo-udp, port: 7000, protocol: UDP}]`, service)
}
