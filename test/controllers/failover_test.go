package controllers_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

var calm = flag.Duration("calm", 2*time.Second, "how long routes on Headscale are watched for a move before a replica stops")

// pair is a fleet of two genuine proxies on Headscale, and a route that both advertise.
type pair struct {
	scene
	server *headscale.Server
	// fleet and hostname are the stems of its Pods' and its nodes' names.
	fleet, hostname string
	route           netip.Prefix
}

// primary fails unless both nodes could have the route. It gives the ordinal of the one that does.
func (p pair) primary(nodes []headscale.Node) (int, error) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n headscale.Node) bool {
		return !n.Online || !slices.Contains(n.AvailableRoutes, p.route) || !slices.Contains(n.ApprovedRoutes, p.route)
	})
	for _, node := range nodes {
		if ordinal, ours := names.Ordinal(p.hostname, node.GivenName); ours && len(nodes) == 2 && slices.Contains(node.SubnetRoutes, p.route) {
			return ordinal, nil
		}
	}
	return 0, fmt.Errorf("the candidates for %s are %+v", p.route, nodes)
}

// awaitPrimary waits until primary gives one of the ordinals.
func (p pair) awaitPrimary(among ...int) (ordinal int) {
	p.T.Helper()
	p.Eventually(func(ctx context.Context) error {
		nodes, err := p.server.Nodes(ctx)
		if err != nil {
			return err
		}
		if ordinal, err = p.primary(nodes); err == nil && !slices.Contains(among, ordinal) {
			err = fmt.Errorf("replica %d has %s", ordinal, p.route)
		}
		return err
	})
	return ordinal
}

func (p pair) awaitOwing(owing bool) {
	p.T.Helper()
	stored := &corev1.ConfigMap{}
	p.AwaitObject(stored, ours(names.Ledger(p.fleet)), func() bool {
		ledger, err := state.ReadLedger(stored)
		return err == nil && (len(ledger.Owed) > 0) == owing
	})
}

// startPairs gives a group, whose route the policy approves, and a Connector, whose route a person does.
func startPairs(s scene, name string) []pair {
	t := s.T
	server, err := headscale.Start(t.Context(), headscale.ForTowline(loopback, filepath.Join(t.TempDir(), "headscale.log")))
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, server.Close()) })
	group := pair{scene: s, server: server, fleet: name, hostname: name}
	router := pair{s, server, names.Child(names.ParentConnector, "", name), name + "-router", netip.MustParsePrefix("10.77.0.0/24")}
	for ordinal := range 2 {
		theWorld.proxies.set(names.Replica(group.fleet, ordinal), quirk{genuine: true})
		theWorld.proxies.set(names.Replica(router.fleet, ordinal), quirk{genuine: true})
	}
	s.storeTailnetSecret(fmt.Sprintf("api_key: %q, ca.crt: %q", server.APIKey, server.CA))
	s.Apply(manifests.Tailnet(name, server.URL))
	s.SetAnnotation(&tsv1.Tailnet{}, name, "towline.dev/address-range", headscale.Range.String())
	s.Apply(manifests.Group(name, "ingress", 2, "tailnet: "+name), readyEndpoint(name),
		manifests.AppService(name, `tailscale.com/expose: "true"`, manifests.On(name)),
		fmt.Sprintf(`{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: %[1]s},
  spec: {tailnet: %[1]s, hostnamePrefix: %s, replicas: 2, subnetRouter: {advertiseRoutes: [%s]}}}`, name, router.hostname, router.route))
	for ordinal := range 2 {
		s.Eventually(func(ctx context.Context) error {
			node, err := server.Node(ctx, names.Replica(router.hostname, ordinal))
			if err != nil {
				return err
			}
			return server.ApproveRoutes(ctx, node.ID, router.route)
		})
	}
	onBoth := func(e *towlinev1.Exposure) bool { return e.Ready() && e.Status.Serving == 2 && e.Status.Problem == nil }
	group.route = netip.MustParsePrefix(s.Exposure(towlinev1.SourceService, name, onBoth).Status.Addresses[0] + "/32")
	s.Exposure(towlinev1.SourceConnector, name, onBoth)
	return []pair{group, router}
}

// Only the kubelet's word changes here. The proxies stay online, so Headscale itself would never move a route.
func TestRoutesOnHeadscaleMoveOnlyFromAStoppedReplica(t *testing.T) {
	s, name := newScene(t, "failover")
	pairs := startPairs(s, name)
	server, first := pairs[0].server, []int{pairs[0].awaitPrimary(0, 1), pairs[1].awaitPrimary(0, 1)}

	approvals, looks := server.Faults.Inject(fault.Fault{Path: "/approve_routes"}), 0
	for began := time.Now(); time.Since(began) < *calm; looks++ {
		time.Sleep(time.Second)
		nodes, err := server.Nodes(t.Context())
		must.Succeed(t, err)
		for i, p := range pairs {
			if now, err := p.primary(nodes); err != nil || now != first[i] || approvals.Hits() > 0 {
				t.Fatalf("after %s and %d edits of approvals, %s went from replica %d to %d (%v)",
					time.Since(began), approvals.Hits(), p.route, first[i], now, err)
			}
		}
	}
	approvals.Remove()
	t.Logf("no route moved in %s, in %d looks", *calm, looks)

	for i, p := range pairs {
		// Headscale takes the approval, and then refuses to give it back for a while.
		taking := server.Faults.Inject(fault.Fault{Path: "/approve_routes", Times: 1})
		refusing := server.Faults.Inject(fault.Fault{Path: "/approve_routes", Status: http.StatusInternalServerError})
		pod := names.Replica(p.fleet, first[i])
		theWorld.proxies.set(pod, quirk{genuine: true, stopped: true})
		s.Eventually(func(context.Context) error {
			if refusing.Hits() == 0 {
				return fmt.Errorf("%d approvals were taken, and none is being given back", taking.Hits())
			}
			return nil
		})
		p.awaitOwing(true)
		refusing.Remove()
		p.awaitOwing(false)
		p.awaitPrimary(1 - first[i])
		theWorld.proxies.set(pod, quirk{genuine: true})
	}

	s.Remove(&corev1.Service{}, name)
	s.Remove(&tsv1.Connector{}, name)
	s.Remove(&tsv1.ProxyGroup{}, name)
	s.Remove(&tsv1.Tailnet{}, name)

}
