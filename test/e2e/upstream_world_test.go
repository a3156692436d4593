package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/towline-k8s/towline/lab"
)

// newUpstreamWorld starts a world in which upstream's operator is installed, and Towline is not.
func newUpstreamWorld(t *testing.T, opts worldOptions) *world {
	t.Helper()
	opts.Upstream, opts.Cluster.PodSecurity = true, "privileged"
	return newWorld(t, opts)
}

// servedPath is one way for traffic into or out of a cluster.
type servedPath struct {
	name string
	// probe makes one request on a new connection, with no retries.
	probe func(context.Context) error
}

const probeTimeout = 3 * time.Second

// exposeUnderUpstream applies one of each kind of exposure, and waits until all of them serve. They
// are the Services "web" and "ha-web", the Ingresses "site" and "ha-site", the egress Services
// "db" and "ha-db", the Connector "router", and the groups "in" and "out" of two replicas.
func (s *scene) exposeUnderUpstream() []servedPath {
	s.t.Helper()
	host := netip.MustParseAddr("192.168.70.10")
	peer := s.egressPeer(lab.ClientOptions{Hostname: "database"})
	s.apply(
		group("in", "ingress", 2), group("out", "egress", 2), routedHost(host),
		tailnetService("web", ourLoadBalancer+toApp("host")),
		tailnetService("ha-web", ourLoadBalancer+toApp("host"), on("in")),
		ingress("site", toService("host")),
		ingress("ha-site", toService("host"), on("in")),
		egressTo("db", peer.FQDN, []string{"7000"}),
		egressTo("ha-db", peer.FQDN, []string{"7000"}, on("out")),
		connectorWith("router", fmt.Sprintf("hostname: router, subnetRouter: {advertiseRoutes: [%s/32]}", host)),
	)
	_, err := s.laptop.Tailscale(s.t.Context(), "set", "--accept-routes")
	check(s.t, err)
	pod := s.clientPod("client")
	egress := func(service string) func(context.Context) error {
		return func(ctx context.Context) error {
			return pod.try(ctx, probeTimeout, "tcp", service+"."+s.ns+".svc.cluster.local.:7000", "database")
		}
	}
	paths := []servedPath{
		{"standalone Service", s.probeApp("http://"+s.fqdn("web"), "host")},
		{"standalone Ingress", s.probeApp(s.url("site", "/"), "host")},
		{"standalone egress", egress("db")},
		{"egress on a group", egress("ha-db")},
		{"Connector", s.probeApp(appAt(host, 80), "host")},
		{"Ingress on a group", s.probeApp(s.url("ha-site", "/"), "host")},
		{"Service on a group", s.probeApp("http://"+s.fqdn("ha-web"), "host")},
	}
	s.awaitPaths(paths)
	return paths
}

// probeApp is a probe that passes if the named app answers a URL.
func (w *world) probeApp(url, name string) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		reply, err := w.fetch(ctx, url)
		if err == nil && reply.Name != name {
			err = fmt.Errorf("%s is answered by %q, want %q", url, reply.Name, name)
		}
		return err
	}
}

// awaitPaths waits until every path has served. It names each one that does not.
func (s *scene) awaitPaths(paths []servedPath) {
	s.t.Helper()
	results := make(chan error)
	for _, path := range paths {
		go func() {
			err := lab.Wait(s.t.Context(), *patience, path.probe)
			if err != nil {
				err = fmt.Errorf("%s: %w", path.name, err)
			}
			results <- err
		}()
	}
	var errs []error
	for range paths {
		errs = append(errs, <-results)
	}
	check(s.t, errors.Join(errs...))
}
