package e2e_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/lab/sandbox"
)

const (
	headscaleZone = headscale.Zone
	// headscaleGroup lasts as long as the world, and is the first to serve its zone.
	headscaleGroup = "edge"
	// trustedNamespace is the value that lets the namespace "trusted" take any tag and address.
	trustedNamespace = `tenants: {trusted: {allowedTags: ["*"], allowedAddresses: ["*"]}}`
)

var headscaleRange = headscale.Range

// headscaleScene is a scene whose tailnet is Headscale's, so the world's own is nil.
type headscaleScene struct {
	*scene
	server *headscale.Server
	// apiKey is the operator's.
	apiKey string
	// values are those that the chart was installed with.
	values []string
}

// newHeadscaleScene follows docs/operate/headscale.md up to the first site, "first".
func newHeadscaleScene(t *testing.T, granted ...headscale.Capability) headscaleScene {
	ctx := t.Context()
	opts := headscale.ForTowline(lab.HubIPv4, filepath.Join(sandbox.RunDir(), t.Name()+"-headscale.log"))
	opts.Capabilities = []headscale.Capability{
		{Name: deviceCapability, Value: grantedValue, From: robotTag, To: "tag:k8s"},
		{Name: sharedCapability, Value: grantedValue, From: robotTag, To: headscaleRange.String()},
	}
	opts.Capabilities = append(opts.Capabilities, granted...)
	server, err := headscale.Start(ctx, opts)
	check(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	h, w := headscaleScene{server: server}, &world{}
	h.apiKey, err = server.NewAPIKey(ctx)
	check(t, err)

	var starting errgroup.Group
	starting.Go(func() (err error) {
		w.laptop, err = h.join(ctx, "laptop")
		return err
	})
	starting.Go(func() error { return w.startCluster(ctx, lab.ClusterOptions{}) })
	check(t, starting.Wait())
	t.Cleanup(func() {
		if w.endWith(t, h.apiKey); t.Failed() {
			w.cluster.Dump()
			t.Logf("the cluster's logs are in %s", w.cluster.LogDir())
		}
		_, _ = w.cluster.Close(), w.laptop.Close()
	})
	h.values = []string{
		server.Values(h.apiKey),
		"tenants: {headscale: {allowedAddresses: [100.64.0.0/10]}}", trustedNamespace,
		// Headscale spends a bcrypt on every API call, so the lab's usual pace of polling swamps a small machine.
		`operatorConfig: {extraEnv: [{name: TOWLINE_WAIT_SCALE, value: "0.25"}]}`,
	}
	check(t, w.install(ctx, h.values...))

	h.scene = w.scene(t, "headscale")
	h.apply(group(headscaleGroup, "ingress", 1), backend("web"), ingress("first", toService("web"), on(headscaleGroup)))
	published := &corev1.ConfigMap{}
	h.get(published, h.ours("towline-ca"))
	w.laptop.Roots.AppendCertsFromPEM([]byte(published.Data["ca.crt"]))
	h.awaitApp(inZone("first"), "web")
	return h
}

func (h headscaleScene) join(ctx context.Context, hostname string) (*lab.Client, error) {
	key, err := h.server.AuthKey(ctx)
	if err != nil {
		return nil, err
	}
	return theLab.NewClient(ctx,
		lab.ClientOptions{Hostname: hostname, LoginServer: h.server.URL, AuthKey: key, Trust: h.server.CA, AcceptRoutes: hostname != "laptop"})
}

// part makes a check one of the parts for sideBySide.
func (h headscaleScene) part(test func(headscaleScene)) func(*scene) {
	return func(s *scene) { test(headscaleScene{s, h.server, h.apiKey, h.values}) }
}

func inZone(hostname string) string { return "https://" + hostname + "." + headscaleZone + "/" }

func amongNodes(hostname string) string { return "https://" + hostname + "." + headscale.Domain + "/" }

// node waits for a node, and until accept takes it.
func (h headscaleScene) node(name string, accept func(headscale.Node) bool) (node headscale.Node) {
	h.t.Helper()
	h.eventually(func(ctx context.Context) (err error) {
		if node, err = h.server.Node(ctx, name); err == nil && !accept(node) {
			err = fmt.Errorf("the node is %+v", node)
		}
		return err
	})
	return node
}

func isOnline(n headscale.Node) bool { return n.Online }

// awaitNoNode waits until no node matches.
func (h headscaleScene) awaitNoNode(match func(headscale.Node) bool) {
	h.t.Helper()
	h.eventually(func(ctx context.Context) error {
		nodes, err := h.server.Nodes(ctx)
		if i := slices.IndexFunc(nodes, match); i >= 0 {
			return fmt.Errorf("there is node %+v", nodes[i])
		}
		return err
	})
}

// route waits until every replica serves an object, and gives the route to its address.
func (h headscaleScene) route(kind towlinev1.SourceKind, name string) netip.Prefix {
	h.t.Helper()
	return netip.MustParsePrefix(h.exposure(kind, name, onEveryReplica).Status.Addresses[0] + "/32")
}

// serveCertificate writes a TLS Secret that is its own authority, and waits until host is served with it.
func (s *scene) serveCertificate(namespace, name, dnsName, host string) {
	s.t.Helper()
	issued := newCertificate(s.t, dnsName)
	check(s.t, s.cluster.Apply(s.t.Context(), issued.secret(namespace, name)))
	s.eventually(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		conn, err := s.laptop.DialContext(ctx, "tcp", host+":443")
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		return tls.Client(conn, &tls.Config{RootCAs: trusting(issued), ServerName: host}).HandshakeContext(ctx)
	})
}
