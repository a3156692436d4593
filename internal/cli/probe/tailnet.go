package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"tailscale.com/ipn"
	"tailscale.com/net/tsaddr"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/contracttest"
	"github.com/towline-k8s/towline/internal/tailnet/headscale"
	"github.com/towline-k8s/towline/internal/tailnet/tailscale"
)

// Connect implements contracttest.Tailnet, with the operator's own clients.
func (p *Probe) Connect() (tailnet.ControlPlane, error) {
	if p.onHeadscale() {
		return headscale.New(headscale.Options{
			URL: p.LoginServer, Hosting: tailnet.Hosting{CA: p.CA, Range: p.spare}, Scale: p.Scale,
			APIKey: func(context.Context) (tailnet.Secret, error) { return p.APIKey, nil },
		})
	}
	return tailscale.New(tailscale.Options{
		BaseURL: p.api.server, HTTP: p.api.http, Scale: p.Scale,
		Credentials: func(context.Context) (tailscale.Credential, error) {
			return tailscale.Credential{ClientID: p.ClientID, ClientSecret: p.ClientSecret}, nil
		},
	})
}

// AddDevice implements contracttest.Tailnet. The device never offers to be an exit node, which a user might then pick.
func (p *Probe) AddDevice(ctx context.Context, hostname string, advertised ...netip.Prefix) (string, error) {
	m, err := p.join(ctx, hostname, slices.DeleteFunc(slices.Clone(advertised), tsaddr.IsExitRoute)...)
	if err != nil {
		return "", err
	}
	return m.id, nil
}

// ExpireDevice implements contracttest.Tailnet.
func (p *Probe) ExpireDevice(ctx context.Context, id string) error {
	const action = "expire a key"
	if p.onHeadscale() {
		return p.administer(ctx, action, http.MethodPost, "/node/"+id+"/expire", nil)
	}
	// A tagged device starts with expiry turned off.
	expiry := struct {
		Disabled bool `json:"keyExpiryDisabled"`
	}{}
	if err := p.administer(ctx, action, http.MethodPost, "/device/"+id+"/key", expiry); err != nil {
		return err
	}
	return p.administer(ctx, action, http.MethodPost, "/device/"+id+"/expire", nil)
}

// ApproveRoute implements contracttest.Tailnet.
func (p *Probe) ApproveRoute(ctx context.Context, id string, route netip.Prefix) error {
	path := "/device/" + id + "/routes"
	if p.onHeadscale() {
		path = "/node/" + id + "/approve_routes"
	}
	return p.administer(ctx, "approve a route, which needs the scope devices:routes", http.MethodPost, path, struct {
		Routes []netip.Prefix `json:"routes"`
	}{[]netip.Prefix{route}})
}

// AddForeignAddress implements contracttest.Tailnet.
func (p *Probe) AddForeignAddress(ctx context.Context, name string) error {
	return p.administer(ctx, "make a Service with no owner", http.MethodPut, servicePath(name), p.unownedService(name))
}

func servicePath(name string) string { return servicesPath + "/svc:" + name }

type service struct {
	Name  string   `json:"name"`
	Ports []string `json:"ports"`
	Tags  []string `json:"tags"`
}

func (p *Probe) unownedService(name string) service {
	return service{"svc:" + name, []string{"tcp:443"}, []string{p.Tag}}
}

// administer does what the operator never does, and so what its credential or its control plane may not allow.
func (p *Probe) administer(ctx context.Context, action, method, path string, in any) error {
	got, err := p.api.call(ctx, method, path, in)
	switch {
	case err != nil || got.ok():
		return err
	case got.passing():
		return fmt.Errorf("cannot %s: the control plane answers %s", action, got)
	}
	return contracttest.Skip(fmt.Sprintf("cannot %s: the control plane answers %s", action, p.quote(got)))
}

// join adds a device for the present step, and finds its ID.
func (p *Probe) join(ctx context.Context, hostname string, advertised ...netip.Prefix) (*machine, error) {
	m, got, err := p.register(ctx, hostname, advertised...)
	if err == nil && !got.ok() {
		err = fmt.Errorf("the control plane answers %s", got)
	}
	if err != nil {
		return nil, fmt.Errorf("adding a device: %w", err)
	}
	_, listed, err := p.await(ctx, patience, func() (bool, error) {
		devices, err := p.plane.Devices(ctx)
		if i := slices.IndexFunc(devices, func(d tailnet.Device) bool { return d.MachineKey == m.key.Public().String() }); i >= 0 {
			m.id = devices[i].ID
			p.private.hide(devices[i].Domain, "<tailnet>")
		}
		return m.id != "", err
	})
	if err == nil && !listed {
		err = errors.New("a device that has logged in is not listed with its machine key")
	}
	return m, err
}

// register logs a new machine in with a key of its own, which is then deleted.
func (p *Probe) register(ctx context.Context, hostname string, advertised ...netip.Prefix) (*machine, reply, error) {
	m, err := p.newMachine(ctx, hostname, advertised)
	if err != nil {
		return nil, reply{}, err
	}
	p.machines = append(p.machines, m)
	key, err := p.plane.MintKey(ctx, tailnet.KeyRequest{Tags: []string{p.Tag}, Description: hostname, Lifetime: contracttest.KeyLifetime})
	if err != nil {
		return nil, reply{}, err
	}
	p.private.hide(string(key.Secret), "<secret>")
	got, err := m.register(ctx, key.Secret)
	return m, got, errors.Join(err, p.plane.DeleteKey(ctx, key.ID))
}

// describeServer names the kind of control plane, and not its address.
func (p *Probe) describeServer(ctx context.Context) string {
	if p.LoginServer == ipn.DefaultControlURL {
		return "Tailscale's hosted service"
	}
	api := "a server with Tailscale's API"
	if p.onHeadscale() {
		api = "a server with Headscale's API"
	}
	var about struct{ Version string }
	if p.api.fetch(ctx, p.LoginServer+"/version", &about) != nil || about.Version == "" {
		return api
	}
	return fmt.Sprintf("%s, version %.60q", api, about.Version)
}
