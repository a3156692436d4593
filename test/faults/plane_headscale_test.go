package faults_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/lab/sandbox"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// notOnHeadscale are the kinds of fault that are left out there.
var notOnHeadscale = []plan.Sort{
	// It has no Services, and the operator signs the certificates.
	{Harm: plan.DeleteService}, {Harm: plan.RefuseOrder},
	// A relay cannot see a proxy's calls, which are encrypted.
	{Harm: plan.KillProxyBefore, Server: plan.ControlPlane}, {Harm: plan.KillProxyAfter, Server: plan.ControlPlane},
}

// headscaleValues let the seeds' objects choose tags and addresses. Headscale spends a bcrypt
// on every call to its API, so the lab's usual pace of polling would swamp a small machine.
const headscaleValues = `{tenants: {` + plan.Namespace + `: {allowedTags: ["*"], allowedAddresses: ["*"]}},
  operatorConfig: {extraEnv: [{name: TOWLINE_WAIT_SCALE, value: "0.25"}]}}`

// headscalePlane is a Headscale, real or modelled, and seen through its API alone.
type headscalePlane struct {
	world  *world
	server *headscale.Server
	// foreignKey is the ID of an unused key of someone else's.
	foreignKey string
}

func startHeadscale(ctx context.Context, w *world) (*headscalePlane, error) {
	opts := headscale.ForTowline(lab.HubIPv4, filepath.Join(sandbox.RunDir(), "headscale-"+w.tailnet.Domain()+".log"))
	tags := []string{plan.UsualTag, plan.OtherTag}
	opts.AutoApprove = map[netip.Prefix][]string{headscale.Range: tags, netip.MustParsePrefix("10.0.0.0/8"): tags}
	server, err := headscale.Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	version, err := server.Version(ctx)
	log.Printf("Headscale calls itself %q, and %s is %q", version, headscale.BinVariable, os.Getenv(headscale.BinVariable))
	return &headscalePlane{world: w, server: server}, err
}

func (p *headscalePlane) laptopOptions(ctx context.Context) (lab.ClientOptions, error) {
	key, err := p.server.AuthKey(ctx)
	return lab.ClientOptions{LoginServer: p.server.URL, AuthKey: key, Trust: p.server.CA}, err
}

func (p *headscalePlane) values() []string {
	return []string{p.server.Values(p.server.APIKey), headscaleValues}
}

func (p *headscalePlane) secret() string            { return p.server.APIKey }
func (p *headscalePlane) close()                    { _ = p.server.Close() } // The sandbox frees what is left.
func (*headscalePlane) refusal() string             { return tsv1.ConditionIngressSvcConfigured }
func (p *headscalePlane) injector() *fault.Injector { return &p.server.Faults }
func (p *headscalePlane) setOutage(down bool)       { p.server.SetOutage(down) }

func (p *headscalePlane) trustSites(ctx context.Context) error {
	var published corev1.ConfigMap
	err := p.world.cluster.Client.Get(ctx, p.world.ours("towline-ca"), &published)
	p.world.laptop.Roots.AppendCertsFromPEM([]byte(published.Data[ca.PublishedKey]))
	return err
}

func (*headscalePlane) fqdn(o plan.Object) string {
	if o.Shared() {
		return o.Hostname() + "." + headscale.Zone
	}
	return o.Hostname() + "." + headscale.Domain
}

// claim gives a shared address no tag, which Headscale could not enforce. A rival asks for the laptop's address.
func (p *headscalePlane) claim(o plan.Object) string {
	switch {
	case o.Kind == plan.Rival:
		return fmt.Sprint("towline.dev/address: ", p.world.laptop.IPv4)
	case o.Shared():
		return ""
	}
	return tagAnnotation(o)
}

func (*headscalePlane) needs(o plan.Object) (kinds []string) {
	if o.Shared() {
		kinds = append(kinds, "ConfigMap") // the record of its address
	}
	if o.Kind == plan.Ingress {
		kinds = append(kinds, "Secret")
	}
	if o.Kind == plan.Ingress && !o.Shared() {
		kinds = append(kinds, "Role", "RoleBinding") // for that certificate
	}
	return kinds
}

func (p *headscalePlane) devices(ctx context.Context) (devices, error) {
	nodes, err := p.server.Nodes(ctx)
	all := devices{}
	for _, n := range nodes {
		d := device{id: n.ID, connected: n.Online, expired: !n.Expiry.IsZero() && n.Expiry.Before(time.Now()), tags: n.Tags}
		for _, route := range n.AvailableRoutes {
			switch {
			case !slices.Contains(n.ApprovedRoutes, route): // It counts as missing.
			case headscale.Range.Contains(route.Addr()):
				d.shared = append(d.shared, route)
			default:
				d.routes = append(d.routes, route)
			}
		}
		all[n.GivenName] = d
	}
	return all, err
}

func (p *headscalePlane) checkAddress(ctx context.Context, o plan.Object, want []string, all devices) error {
	routes, err := p.world.routedAddresses(ctx)
	var hosts []string
	for label, d := range all {
		if slices.Contains(d.shared, routes[serviceName(o)]) {
			hosts = append(hosts, label)
		}
	}
	if slices.Sort(hosts); err == nil && !slices.Equal(hosts, want) {
		return fmt.Errorf("the address %s of %s has the hosts %v", routes[serviceName(o)], o.Name, hosts)
	}
	return err
}

// unusedKeys lists IDs, the oldest first.
func (p *headscalePlane) unusedKeys(ctx context.Context) (ids []string, err error) {
	var reply struct {
		PreAuthKeys []struct {
			ID         string
			Used       bool
			Expiration time.Time
		}
	}
	err = p.server.Call(ctx, http.MethodGet, "/preauthkey", nil, &reply)
	for _, key := range reply.PreAuthKeys {
		if !key.Used && key.Expiration.After(time.Now()) {
			ids = append(ids, key.ID)
		}
	}
	return ids, err
}

// inventory has the nodes, and the routes to addresses that no object has. It leaves out unused keys: Headscale
// stores no description, so one whose secret was lost in a crash cannot be told from others', and stays for its hour.
func (p *headscalePlane) inventory(ctx context.Context) (items []string, _ error) {
	all, devicesErr := p.devices(ctx)
	routes, routesErr := p.world.routedAddresses(ctx)
	given := slices.Collect(maps.Values(routes))
	for label, d := range all {
		items = append(items, "device "+label)
		for _, route := range d.shared {
			if !slices.Contains(given, route) {
				items = append(items, fmt.Sprintf("route %s", route))
			}
		}
	}
	// Every ingress group has the route to the nameserver.
	nameserver := fmt.Sprintf("route %s/32", headscale.Range.Addr().Next())
	return slices.DeleteFunc(items, func(item string) bool { return item == nameserver }), errors.Join(devicesErr, routesErr)
}

func (p *headscalePlane) addForeign(ctx context.Context) error {
	if _, err := p.server.AddOfflineNode(ctx, plan.TakenName+"-proxy", plan.UsualTag, netip.MustParsePrefix("10.250.0.0/24")); err != nil {
		return err
	}
	var reply struct{ PreAuthKey struct{ ID string } }
	err := p.server.Call(ctx, http.MethodPost, "/preauthkey",
		map[string]any{"expiration": time.Now().AddDate(0, 0, 7), "aclTags": []string{plan.UsualTag}}, &reply)
	p.foreignKey = reply.PreAuthKey.ID
	return err
}

func (p *headscalePlane) describeForeign(ctx context.Context) (lines []string, _ error) {
	nodes, nodesErr := p.server.Nodes(ctx)
	for _, n := range nodes {
		if strings.HasPrefix(n.GivenName, plan.TakenName) {
			lines = append(lines, fmt.Sprintf("node %+v", n))
		}
	}
	keys, keysErr := p.unusedKeys(ctx)
	return append(lines, fmt.Sprint("their key is unused: ", slices.Contains(keys, p.foreignKey))), errors.Join(nodesErr, keysErr)
}

func (p *headscalePlane) deleteDevice(ctx context.Context, id string) error {
	return p.harmNode(ctx, http.MethodDelete, id, "")
}

func (p *headscalePlane) expireDevice(ctx context.Context, id string) error {
	return p.harmNode(ctx, http.MethodPost, id, "/expire")
}

// harmNode misses if the node has gone, of which Headscale's versions tell in different ways.
func (p *headscalePlane) harmNode(ctx context.Context, method, id, path string) error {
	err := p.server.Call(ctx, method, "/node/"+id+path, struct{}{}, nil)
	if err == nil {
		return nil
	}
	nodes, listErr := p.server.Nodes(ctx)
	if listErr == nil && !slices.ContainsFunc(nodes, func(n headscale.Node) bool { return n.ID == id }) {
		return errMissed
	}
	return err
}

// spoilAuthKey deletes the newest key before the operator hears of it.
func (p *headscalePlane) spoilAuthKey(ctx context.Context) ending {
	var struck atomic.Bool
	injected := p.server.Faults.Inject(fault.Fault{Method: http.MethodPost, Path: "/preauthkey", Times: 1, After: func(fault.Call) {
		if ids, _ := p.unusedKeys(ctx); len(ids) > 0 && ids[len(ids)-1] != p.foreignKey {
			struck.Store(p.server.Call(ctx, http.MethodDelete, "/preauthkey?id="+ids[len(ids)-1], nil, nil) == nil)
		}
	}})
	return func() bool {
		injected.Remove()
		return struck.Load()
	}
}
