package e2e_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/upstream"
)

// world is a cluster with Towline installed, its tailnet, and a user's laptop on it.
type world struct {
	cluster *lab.Cluster
	tailnet *control.Server
	laptop  *lab.Client
	// kernel and defaultClass are set by the flag -datapath.
	kernel       bool
	defaultClass string
	// lost says that the test has closed the cluster.
	lost bool
}

type worldOptions struct {
	// Cluster's Tailnet defaults to a new one, which nothing else uses.
	Cluster lab.ClusterOptions
	// Values are YAML files of Helm values.
	Values []string
	// Prepare runs before the chart is installed.
	Prepare func(*world) error
	// Upstream installs upstream's operator, with Values, in place of Towline.
	Upstream bool
	// UpstreamName, if set, renames that operator.
	UpstreamName string
}

// sharedWorld runs two operator replicas under the restricted Pod Security level.
var sharedWorld = sync.OnceValues(func() (*world, error) {
	return startLastingWorld(worldOptions{
		Cluster: lab.ClusterOptions{Tailnet: theLab.Tailnet},
		Values:  []string{"operatorConfig: {replicas: 2}"},
	})
})

// routedWorld has a dual-stack cluster and a laptop that accepts routes. Its
// tailnet is its own, so manifests can keep their everyday names and ranges.
var routedWorld = sync.OnceValues(func() (*world, error) {
	return startLastingWorld(worldOptions{
		Cluster: lab.ClusterOptions{Family: lab.DualStack},
		Prepare: func(w *world) error {
			_, err := w.laptop.Tailscale(context.Background(), "set", "--accept-routes")
			return err
		},
	})
})

// startLastingWorld starts a world that tests share, and that is searched for leaks after the last.
func startLastingWorld(opts worldOptions) (*world, error) {
	w, err := startWorld(context.Background(), opts)
	if err == nil {
		runningWorlds.Store(w, nil)
	}
	return w, err
}

var tailnets atomic.Int32

// newWorld starts a world that ends with the test.
func newWorld(t *testing.T, opts worldOptions) *world {
	t.Helper()
	ownTailnet := opts.Cluster.Tailnet == nil
	w, err := startWorld(t.Context(), opts)
	check(t, err)
	t.Cleanup(func() {
		if w.endWith(t); t.Failed() {
			w.cluster.Dump()
			t.Logf("the cluster's logs are in %s", w.cluster.LogDir())
		}
		_ = w.cluster.Close()
		_ = w.laptop.Close()
		if ownTailnet {
			_ = w.tailnet.Close()
		}
	})
	return w
}

func startWorld(ctx context.Context, opts worldOptions) (w *world, err error) {
	w = &world{tailnet: opts.Cluster.Tailnet}
	if w.tailnet == nil {
		// Its own domain keeps its certificates apart at the shared authority.
		if w.tailnet, err = theLab.NewTailnet(control.Options{Domain: fmt.Sprintf("net%d.ts.net", tailnets.Add(1))}); err != nil {
			return nil, err
		}
		opts.Cluster.Tailnet = w.tailnet
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		w.laptop, err = theLab.NewClient(ctx, lab.ClientOptions{Tailnet: w.tailnet})
		return err
	})
	group.Go(func() (err error) {
		if opts.Upstream {
			w.cluster, err = theLab.NewCluster(ctx, opts.Cluster)
			return err
		}
		return w.startCluster(ctx, opts.Cluster, opts.Values...)
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if opts.Prepare != nil {
		if err := opts.Prepare(w); err != nil {
			return nil, err
		}
	}
	if opts.Upstream {
		return w, upstream.InstallAs(ctx, w.cluster, opts.UpstreamName, opts.Values...)
	}
	return w, w.install(ctx, opts.Values...)
}

// fqdn is the tailnet name of a device or shared address.
func (w *world) fqdn(hostname string) string { return hostname + "." + w.tailnet.Domain() }

func (w *world) url(hostname, path string) string { return "https://" + w.fqdn(hostname) + path }
