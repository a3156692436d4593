package exposure

import (
	"strings"
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
)

func TestStatusFollowsTraffic(t *testing.T) {
	type spec = towlinev1.ExposureSpec
	port, api := wire.BackendPort{Protocol: "TCP", Port: 80}, wire.BackendPort{Namespace: "team", Service: "api", Protocol: "TCP", Port: 80}
	fails := func(f wire.Failing) wire.Entry { return wire.Entry{Serving: true, Failing: &f} }
	site := func(kind towlinev1.SourceKind) spec {
		return spec{Source: towlinev1.Source{Kind: kind}, HTTP: &towlinev1.HTTP{Site: towlinev1.NewSite(towlinev1.Listener{
			Protocol: towlinev1.ListenHTTP, Port: 80, Rules: []towlinev1.Rule{{Targets: []towlinev1.Target{
				{Weight: 1, Backend: towlinev1.Backend{Namespace: "team", Service: "api", Port: 80}},
				{Weight: 1, Backend: towlinev1.Backend{Service: "shop", Port: 80}},
			}}}})}}
	}
	var (
		service = spec{Source: towlinev1.Source{Namespace: "shop", Name: "web"},
			Forward: &towlinev1.Forward{Ports: []towlinev1.ForwardPort{{Protocol: "TCP", Port: 80}}}}
		egress  = spec{Egress: &towlinev1.Egress{FQDN: "db.ts.net", Ports: []towlinev1.EgressPort{{Protocol: "TCP", Port: 80}}}}
		refused = fails(wire.Failing{Backend: port, Cause: wire.CauseRefused, Total: true})
		blocked = fails(wire.Failing{Backend: api, Cause: wire.CauseUnreachable, Total: true})
	)
	for name, c := range map[string]struct {
		spec    spec
		entries []wire.Entry
		ready   bool
		says    string
	}{
		"the replica that has the clients": {service, []wire.Entry{serving, refused}, false,
			"port 80/TCP of Service shop/web refuses connections: check that the Service's targetPort"},
		"part of the traffic": {service, []wire.Entry{fails(wire.Failing{Backend: port, Cause: wire.CauseRefused, Partly: true})}, true, "for part of"},
		"an Ingress":          {site(towlinev1.SourceIngress), []wire.Entry{blocked}, false, "team/api cannot be reached: check that a NetworkPolicy"},
		"one of a Gateway's":  {site(towlinev1.SourceGateway), []wire.Entry{blocked}, true, "team/api cannot be reached"},
		"all of a Gateway's": {site(towlinev1.SourceGateway),
			[]wire.Entry{fails(wire.Failing{Backend: api, Cause: wire.CauseRefused, Others: 1 << 30, Total: true})}, false, "and 1 more fail"},
		"every egress replica": {egress, []wire.Entry{refused, refused}, false, "port 80/TCP of db.ts.net refuses connections: the port is closed"},
		"one egress replica":   {egress, []wire.Entry{serving, refused}, true, "from Pod"},
		"a forged backend":     {service, []wire.Entry{blocked}, true, ""},
		"a forged cause":       {service, []wire.Entry{fails(wire.Failing{Backend: port, Cause: "\x1b[2J", Total: true})}, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := sharedExposure()
			e.Spec = c.spec
			e.Status = statusOf(e, reporting(e, c.entries...), factsOf(e.Status))
			problem := e.Status.Problem
			if e.Ready() != c.ready || (problem == nil) != (c.says == "") || problem != nil && !strings.Contains(problem.Message, c.says) {
				t.Errorf("ready is %t, with %+v", e.Ready(), problem)
			}
			if !state.Serves(e) || !e.Status.Published || int(e.Status.Serving) != len(c.entries) {
				t.Errorf("something was withdrawn: %+v", e.Status)
			}
		})
	}
}

func TestAnExposureIsNotReadyWhenEveryReplicaHasLostItsUplink(t *testing.T) {
	e := sharedExposure()
	replicas := reporting(e, serving, serving)
	replicas[0].Report.Device.UplinkLost, replicas[1].Report.Device.UplinkLost = true, true
	e.Status = statusOf(e, replicas, factsOf(e.Status))
	if e.Ready() || e.Status.Problem.Reason != reason.UplinkLost || e.Status.Serving != 2 {
		t.Errorf("got %+v", e.Status)
	}
}
