// Package nodes_test runs the image of `make image` on real nodes: kubelet, containerd, runc, the
// reference network plugins, kube-proxy and CoreDNS. Kubernetes and Towline keep their default timings.
package nodes_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/realnode"
	"github.com/towline-k8s/towline/lab/upstream"
	"github.com/towline-k8s/towline/test/must"
)

func TestMain(m *testing.M) {
	if err := realnode.Check(); err != nil {
		fmt.Fprintln(os.Stderr, "test/nodes cannot run:", err)
		os.Exit(1)
	}
	// The tests mostly wait, so each sort runs at once whatever the number of cores. -parallel overrides this.
	if err := flag.Set("test.parallel", "3"); err != nil {
		panic(err)
	}
	lab.Main(m, slices.Concat(lab.RealNodePrograms(), upstream.Programs(),
		[]programs.Program{programs.Recorder, programs.Prometheus, programs.HTTPBin, programs.OldestRelease, gatewayapi.Previous})...)
}

var check = must.Succeed

// TestEachKind has one cluster for all its parts, each of which can also run alone.
func TestEachKind(t *testing.T) {
	t.Parallel()
	machine := machineSettings(t)
	w := newWorld(t, lab.ClusterOptions{})
	w.installEveryKind()
	for _, part := range []struct {
		name string
		run  func(world)
	}{
		{"each kind of object runs in containerd", world.checkContainers},
		{"the machine is left alone", func(w world) { w.checkMachine(machine) }},
		{"Pods resolve tailnet names through CoreDNS", world.checkClusterDNS},
	} {
		if !t.Run(part.name, func(t *testing.T) { part.run(w.in(t)) }) {
			return
		}
	}
}
