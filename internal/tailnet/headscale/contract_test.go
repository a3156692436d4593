package headscale_test

import (
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"testing"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/contracttest"
	"github.com/towline-k8s/towline/internal/tailnet/headscale"
	labheadscale "github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/test/must"
)

var twoAddresses = netip.MustParsePrefix("100.100.0.0/30")

func TestContract(t *testing.T) {
	for _, c := range contracttest.Cases {
		t.Run(c.Name, func(t *testing.T) {
			s := startServer(t)
			must.Succeed(t, c.Run(t.Context(), contracttest.Setup{
				Tailnet: admin{s, t}, Plane: s.Connect(t), Tag: "tag:k8s", OtherTag: "tag:prod", Range: twoAddresses,
			}))
		})
	}
}

// server is real Headscale if HEADSCALE_BIN is set, else the lab's model, on loopback.
type server struct{ *labheadscale.Server }

func startServer(t *testing.T) server {
	t.Helper()
	s, err := labheadscale.Start(t.Context(),
		labheadscale.Options{Addr: netip.MustParseAddr("127.0.0.1"), Log: filepath.Join(t.TempDir(), "log")})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, s.Close()) })
	return server{s}
}

func fixed(key string) headscale.APIKey {
	return func(context.Context) (tailnet.Secret, error) { return tailnet.Secret(key), nil }
}

func (s server) options() headscale.Options {
	return headscale.Options{URL: s.URL + "/", APIKey: fixed(s.APIKey), Hosting: tailnet.Hosting{CA: string(s.CA), Range: twoAddresses}}
}

func connect(t *testing.T, o headscale.Options) *headscale.Client {
	t.Helper()
	o.Scale = 0.001
	c, err := headscale.New(o)
	must.Succeed(t, err)
	return c
}

func (s server) Connect(t *testing.T) tailnet.ControlPlane { return connect(t, s.options()) }

func (s server) AddDevice(t *testing.T, hostname string) string { return s.AddRouter(t, hostname) }

func (s server) AddRouter(t *testing.T, hostname string, routes ...netip.Prefix) string {
	node, err := s.AddOfflineNode(t.Context(), hostname, "tag:k8s", routes...)
	must.Succeed(t, err)
	return node.ID
}

// admin is the server as a contracttest.Tailnet.
type admin struct {
	server server
	t      *testing.T
}

func (a admin) Connect() (tailnet.ControlPlane, error) { return a.server.Connect(a.t), nil }

func (a admin) AddDevice(_ context.Context, hostname string, advertised ...netip.Prefix) (string, error) {
	return a.server.AddRouter(a.t, hostname, advertised...), nil
}

func (a admin) ExpireDevice(ctx context.Context, id string) error {
	return a.server.Call(ctx, "POST", "/node/"+id+"/expire", nil, nil)
}

func (a admin) ApproveRoute(ctx context.Context, id string, route netip.Prefix) error {
	return a.server.ApproveRoutes(ctx, id, route)
}

func (admin) AddForeignAddress(context.Context, string) error { return errors.ErrUnsupported }
