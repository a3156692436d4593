package nodes_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/upstream"
)

func TestUpgrade(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	earlier, err := programs.OldestRelease.Path(ctx)
	check(t, err)
	root, err := programs.Checkout()
	check(t, err)
	w := newWorld(t, lab.ClusterOptions{
		Chart:  programs.EarlierChart(earlier),
		Images: map[string]node.Image{"towline:earlier": {Program: earlier, User: 65532}},
	})
	check(t, w.cluster.Install(ctx, "operatorConfig: {image: {tag: earlier}}"))
	w.applyCommonKinds()
	w.awaitGroups()
	w.awaitPods()
	loads, before := w.startLoads(w.commonPaths("node-1"), patiently), w.identities()

	w.note("the upgrade")
	_, err = w.cluster.Helm(ctx, "upgrade", "towline", filepath.Join(root, "charts", "towline"), "--namespace="+lab.Namespace,
		"--disable-openapi-validation", "--reset-then-reuse-values", "--set=operatorConfig.image.tag=")
	check(t, err)
	w.awaitReleaseImage()
	w.endLoads(loads)
	w.checkGroupsRefusedNothing(loads)
	w.checkIdentities(before)
}

func TestTakeover(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	// Tailscale's groups are configured through volumes, and would take minutes to serve.
	w := newWorld(t, lab.ClusterOptions{VolumeRefresh: 5 * time.Second})
	check(t, upstream.Install(ctx, w.cluster))
	w.note("Tailscale's operator runs")
	w.applyCommonKinds()
	loads := w.startLoads(w.commonPaths("node-1"), briefly)
	w.awaitProxies(func(image string) bool { return strings.HasPrefix(image, "tailscale/") })
	before := w.identities()

	w.note("the takeover")
	values := filepath.Join(t.TempDir(), "values.yaml")
	check(t, os.WriteFile(values, fmt.Appendf(nil,
		"operatorConfig: {extraEnv: [{name: TOWLINE_ACME_DIRECTORY_URL, value: %q}]}", w.cluster.ACMEDirectory()), 0o600))
	out, err := w.cluster.Run(ctx, programs.Towline, "", "takeover", "--namespace="+lab.Namespace, "--values="+values, "--yes")
	t.Log(out)
	check(t, err)
	w.awaitReleaseImage()
	w.endLoads(loads)
	w.checkIdentities(before)
}

// awaitReleaseImage waits until the image of `make image` runs the operator and all of applyCommonKinds.
func (w world) awaitReleaseImage() {
	w.T.Helper()
	w.awaitProxies(func(image string) bool { return strings.HasPrefix(image, "towline:v") })
	w.awaitGroups()
	w.note("every Pod runs the new image")
}

// awaitProxies waits until the operator and the five proxies of applyCommonKinds are ready, with images that accept takes.
func (w world) awaitProxies(accept func(image string) bool) {
	w.T.Helper()
	w.Eventually(func(ctx context.Context) error {
		pods, err := w.pods(ctx, client.InNamespace(lab.Namespace))
		for _, pod := range pods {
			if image := pod.Spec.Containers[0].Image; !accept(image) || !isReady(&pod) {
				return fmt.Errorf("%s has the image %s, and ready is %t", pod.Name, image, isReady(&pod))
			}
		}
		if err == nil && len(pods) != 6 {
			return fmt.Errorf("the operator's namespace has %d Pods", len(pods))
		}
		return err
	})
}
