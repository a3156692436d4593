package main

import (
	"context"
	"fmt"
	"time"

	"github.com/towline-k8s/towline/lab/node"
)

// product is what is installed in a world.
type product int

const (
	noProduct product = iota // there is no cluster, only a second stock tailscaled
	upstreamProduct
	towlineProduct
	pooledProduct // Towline with a pool
)

// subject is a product, used in one way.
type subject struct {
	name    string
	product product
	// class is the ProxyClass that its Services name, if any.
	class string
}

var (
	theirs  = subject{name: "upstream", product: upstreamProduct}
	ours    = subject{name: "towline", product: towlineProduct}
	kernel  = subject{name: "towline-kernel", product: towlineProduct, class: kernelClass}
	pooled  = subject{name: "towline-pool", product: pooledProduct}
	ceiling = subject{name: "ceiling", product: noProduct}
	nginx   = subject{name: "nginx", product: noProduct}
)

func subjectNames() []string { return namesOf([]subject{theirs, ours, kernel, pooled, ceiling, nginx}) }

func namesOf(subjects []subject) (names []string) {
	for _, s := range subjects {
		names = append(names, s.name)
	}
	return names
}

// lifetime says how long a world serves.
type lifetime int

const (
	// shared worlds go from row to row. Each trial makes new proxies and removes them.
	shared lifetime = iota
	// perRow worlds are prepared once, and their trials leave them as they were.
	perRow
	// perTrial worlds are for trials that would meet the caches and heaps of earlier ones.
	perTrial
)

// row is one scenario.
type row struct {
	name     string
	subjects []subject
	// describe names every size that the row uses.
	describe func(sizes) string
	lifetime lifetime
	// slowVolumes makes volumes refresh once a minute, and not at once.
	slowVolumes bool
	// onHeadscale rows run against a real Headscale, and only if there is one.
	onHeadscale bool
	// lonePool gives the pool one Pod.
	lonePool bool
	// overlap makes all trials run at once, each in a world of its own. It is for rows that mostly wait.
	overlap bool
	// prepare, if set, runs once in each perRow world.
	prepare func(*trial, context.Context) error
	run     func(*trial, context.Context) error
	// grid, if set, takes the place of run: the row consists of its cells.
	grid *grid
}

func (r row) worldFor(s subject) worldSpec {
	spec := worldSpec{product: s.product, volumeRefresh: node.AtOnce, linked: r.grid != nil, onHeadscale: r.onHeadscale, lonePool: r.lonePool}
	if r.slowVolumes {
		spec.volumeRefresh = time.Minute
	}
	if r.lifetime == shared {
		// kube-proxy syncs for a new Service, and by default only a second later for its
		// endpoints. No proxy could answer before that, however soon it was up.
		spec.kubeProxyPause = time.Millisecond
	}
	return spec
}

// withSlowVolumes is the same row with volumes as slow as a kubelet's.
func (r row) withSlowVolumes() row {
	describe := r.describe
	r.name, r.slowVolumes = r.name+"-60s", true
	r.describe = func(s sizes) string { return describe(s) + ", with volumes refreshing every 60 s" }
	return r
}

// overlapping is the same row with all its trials at once.
func (r row) overlapping() row {
	r.lifetime, r.overlap = perTrial, true
	return r
}

var (
	httpsRow = row{
		name: "https", subjects: []subject{theirs, ours, ceiling, nginx}, run: (*trial).httpsRequests,
		describe: func(s sizes) string {
			return fmt.Sprintf("%d connections to a standalone Ingress for %g s", s.connections, s.load.Seconds())
		},
	}
	tcpRow = row{
		name: "tcp", subjects: []subject{theirs, ours, kernel, ceiling}, run: (*trial).tcpThroughput,
		describe: func(s sizes) string {
			return fmt.Sprintf("One stream to a standalone Service for %g s each way", s.transfer.Seconds())
		},
	}
	idleRow = row{
		name: "idle", subjects: []subject{theirs, ours, kernel}, run: (*trial).idleConnections,
		describe: func(s sizes) string {
			return fmt.Sprintf("%d idle connections to a standalone Service, and up to %g s to give memory back", s.idle, s.giveBack.Seconds())
		},
	}
	stalledRow = row{
		name: "stalled", subjects: []subject{theirs, ours}, run: (*trial).stalledDownloads,
		describe: func(s sizes) string {
			return fmt.Sprintf("%d downloads on one standalone proxy, unread for %g s", s.stalled, s.transfer.Seconds())
		},
	}
	firstAnswerRow = row{
		name: "first-answer", subjects: []subject{theirs, ours, pooled}, run: (*trial).firstAnswer,
		describe: func(sizes) string { return "One new standalone Service" },
	}
	memoryRow = row{
		name: "memory", subjects: []subject{theirs, ours, pooled}, lifetime: perTrial, run: (*trial).standaloneMemory,
		describe: func(s sizes) string {
			return fmt.Sprintf("%d standalone Services, %g s after the last has answered", s.standalone, s.settling().Seconds())
		},
	}
	atRestRow = row{
		name: "at-rest", subjects: []subject{theirs, ours}, run: (*trial).writesAtRest,
		describe: func(s sizes) string {
			return fmt.Sprintf("Four exposures, with writes counted for %g s", s.rest.Seconds())
		},
	}.overlapping()

	routeEditRow = routeEdits("route-edit", func(s sizes) (int, int) { return s.edits, 1 })
	crowdedRow   = routeEdits("route-edit-crowded", func(s sizes) (int, int) { return s.edits, s.crowd })
	slowEditRow  = routeEdits("route-edit", func(s sizes) (int, int) { return s.slowEdits, 1 }).withSlowVolumes().overlapping()

	scaleIngressRow = bringUp("scale-ingress", ingresses, func(s sizes) int { return s.exposures }, theirs, ours)
	scaleEgressRow  = bringUp("scale-egress", egresses, func(s sizes) int { return s.exposures }, theirs, ours)
	largeIngressRow = bringUp("large-ingress", ingresses, func(s sizes) int { return s.large }, ours)
	largeEgressRow  = bringUp("large-egress", egresses, func(s sizes) int { return s.large }, ours)
)

// rows run in this order. Those that share worlds follow each other, and the slowest come last.
var rows = []row{
	httpsRow, tcpRow, idleRow, stalledRow, firstAnswerRow, firstAnswerRow.withSlowVolumes(),
	headscaleAnswerRow, headscaleSharedRow, headscaleFailoverRow, poolCrashRow,
	linkRow, relayedRow, smallBuffersRow, mtuRow, fairnessRow,
	routeEditRow, crowdedRow, slowEditRow, memoryRow, atRestRow,
	widePathRow, widePeersRow, wideNamespacesRow,
	scaleIngressRow, scaleEgressRow, largeIngressRow, largeEgressRow,
	scaleIngressRow.withSlowVolumes(), scaleEgressRow.withSlowVolumes(),
}

func rowNames() (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}
