package tailscale_test

import (
	"context"
	"net/netip"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/contracttest"
	"github.com/towline-k8s/towline/internal/tailnet/tailscale"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

func TestContract(t *testing.T) {
	for _, c := range contracttest.Cases {
		t.Run(c.Name, func(t *testing.T) {
			s := startServer(t)
			must.Succeed(t, c.Run(t.Context(), contracttest.Setup{
				Tailnet: admin{s, t}, Plane: s.Connect(t), Tag: "tag:k8s", OtherTag: "tag:prod",
			}))
		})
	}
}

// server is the lab's model of the hosted control plane, on loopback.
type server struct{ *control.Server }

func startServer(t *testing.T) server {
	t.Helper()
	s, err := control.Start(control.Options{})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, s.Close()) })
	return server{s}
}

func fixed(cred control.Credential) func(context.Context) (tailscale.Credential, error) {
	return func(context.Context) (tailscale.Credential, error) {
		return tailscale.Credential{ClientID: cred.ClientID, ClientSecret: tailnet.Secret(cred.Secret)}, nil
	}
}

// client fills in the server's URL, and short waits and a new credential
// unless o has its own.
func (s server) client(t *testing.T, o tailscale.Options) *tailscale.Client {
	t.Helper()
	o.BaseURL = s.URL() + "/"
	if o.Scale == 0 {
		o.Scale = 0.001
	}
	if o.Credentials == nil {
		o.Credentials = fixed(s.AddCredential(control.Credential{}))
	}
	c, err := tailscale.New(o)
	must.Succeed(t, err)
	return c
}

// count gives the number of calls with this method whose path contains part.
func (s server) count(method, part string) (n int) {
	for _, call := range s.Calls() {
		if call.Method == method && strings.Contains(call.Path, part) {
			n++
		}
	}
	return n
}

func (s server) Connect(t *testing.T) tailnet.ControlPlane { return s.client(t, tailscale.Options{}) }

func (s server) AddDevice(_ *testing.T, hostname string) string {
	return s.AddOfflineDevice(hostname, "tag:k8s").ID
}

// admin is the server as a contracttest.Tailnet.
type admin struct {
	server server
	t      *testing.T
}

func (a admin) Connect() (tailnet.ControlPlane, error) { return a.server.Connect(a.t), nil }

func (a admin) AddDevice(_ context.Context, hostname string, _ ...netip.Prefix) (string, error) {
	return a.server.AddDevice(a.t, hostname), nil
}

func (a admin) ExpireDevice(_ context.Context, id string) error { return a.server.ExpireDevice(id) }

func (a admin) ApproveRoute(_ context.Context, id string, route netip.Prefix) error {
	return a.server.ApproveRoutes(id, route)
}

func (a admin) AddForeignAddress(_ context.Context, name string) error {
	_, err := a.server.PutService(control.ServiceSpec{Name: "svc:" + name, Ports: []string{"tcp:22"}})
	return err
}
