package probe

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/contracttest"
)

const noCertificates = "this tailnet gives its devices no certificates"

// online adds a device, and waits for its first network map.
func (p *Probe) online(ctx context.Context) (*machine, error) {
	m, err := p.join(ctx, p.prefix()+"host")
	if err == nil {
		err = m.connect(ctx)
	}
	if err != nil {
		return nil, err
	}
	_, came, err := p.awaitTold(ctx, m, patience, func(t told) bool { return t.self != nil })
	if err == nil && !came {
		err = errors.New("a device gets no network map")
	}
	return m, err
}

// certifiable is online, and also gives the name for which the device may get a certificate.
func (p *Probe) certifiable(ctx context.Context) (*machine, string, error) {
	m, err := p.online(ctx)
	if err != nil {
		return nil, "", err
	}
	if names := m.view().certDomains; len(names) > 0 {
		return m, names[0], nil
	}
	return nil, "", contracttest.Skip(noCertificates)
}

func (p *Probe) awaitTold(ctx context.Context, m *machine, limit time.Duration, holds func(told) bool) (time.Duration, bool, error) {
	return p.await(ctx, limit, func() (bool, error) {
		view := m.view()
		return holds(view), view.err
	})
}

// host is a device that has a Service in its configuration.
type host struct {
	*machine
	service  tailcfg.ServiceName
	approved bool
}

func (h *host) path() string { return "/tailnet/-/services/" + string(h.service) }

// newHost waits until the control plane knows what the device offers.
func (p *Probe) newHost(ctx context.Context, advertises bool) (*host, error) {
	if p.noServices != "" {
		return nil, contracttest.Skip(p.noServices)
	}
	name := p.prefix() + "site"
	if _, err := p.plane.Claim(ctx, p.claim(name)); err != nil {
		return nil, err
	}
	m, err := p.online(ctx)
	if err != nil {
		return nil, err
	}
	h := &host{machine: m, service: tailcfg.ServiceName("svc:" + name)}
	if err := m.offer(ctx, h.service, advertises); err != nil {
		return nil, err
	}
	_, listed, err := p.await(ctx, patience, func() (bool, error) {
		var listing struct {
			Hosts []struct{ StableNodeID, ApprovalLevel string }
		}
		got, err := p.api.call(ctx, http.MethodGet, h.path()+"/devices", nil)
		if err == nil {
			err = got.decode(&listing)
		}
		for _, listed := range listing.Hosts {
			if listed.StableNodeID == m.id {
				h.approved = strings.HasPrefix(listed.ApprovalLevel, "approved")
				return true, nil
			}
		}
		return false, errors.Join(err, m.view().err)
	})
	if err == nil && !listed {
		err = fmt.Errorf("a device that offers a Service (advertising: %t) is not among its hosts after %s", advertises, patience)
	}
	return h, err
}

func (p *Probe) approve(ctx context.Context, h *host, approved bool) error {
	return p.administer(ctx, "set a host's approval", http.MethodPost, h.path()+"/device/"+h.id+"/approved", struct {
		Approved bool `json:"approved"`
	}{approved})
}

func (p *Probe) nameBeforeAdvertising(ctx context.Context) (string, error) {
	h, err := p.newHost(ctx, false)
	if err != nil {
		return "", err
	}
	if len(h.view().certDomains) == 0 {
		return open(noCertificates)
	}
	if !h.approved {
		if err := p.approve(ctx, h, true); err != nil {
			return "", err
		}
	}
	named := func(t told) bool {
		return slices.ContainsFunc(t.certDomains, func(name string) bool { return tailnet.FirstLabel(name) == h.service.WithoutPrefix() })
	}
	if took, came, err := p.awaitTold(ctx, h.machine, p.window, named); came || err != nil {
		return fmt.Sprintf("yes: %s after it is an approved host", took), err
	}
	if err := h.offer(ctx, h.service, true); err != nil {
		return "", err
	}
	took, came, err := p.awaitTold(ctx, h.machine, patience, named)
	if err == nil && !came {
		return open("the name does not come within %s of advertising either", patience)
	}
	return fmt.Sprintf("no, not within %s: it comes %s after the host advertises", p.window, took), err
}

func (p *Probe) hostWithoutApproval(ctx context.Context) (string, error) {
	h, err := p.newHost(ctx, true)
	if err != nil {
		return "", err
	}
	hosts := func(t told) bool {
		all, _ := tailcfg.UnmarshalNodeCapJSON[tailcfg.ServiceIPMappings](t.self.CapMap, tailcfg.NodeAttrServiceHost) // A fault names none.
		return slices.ContainsFunc(all, func(addresses tailcfg.ServiceIPMappings) bool { return len(addresses[h.service]) > 0 })
	}
	if !h.approved {
		if _, came, err := p.awaitTold(ctx, h.machine, p.window, hosts); came || err != nil {
			return "no: a host that awaits approval has it", err
		}
		if err := p.approve(ctx, h, true); err != nil {
			return "", err
		}
	}
	// Its absence proves nothing unless an approved host has it.
	switch _, came, err := p.awaitTold(ctx, h.machine, patience, hosts); {
	case err != nil:
		return "", err
	case !came:
		return open("an approved host does not get it within %s either", patience)
	case !h.approved:
		return "yes: it comes only with the approval", nil
	}
	if err := p.approve(ctx, h, false); err != nil {
		return "", err
	}
	took, went, err := p.awaitTold(ctx, h.machine, p.window, func(t told) bool { return !hosts(t) })
	if !went {
		return fmt.Sprintf("no: a host still has it %s after its automatic approval is taken back", p.window), err
	}
	return fmt.Sprintf("yes: it goes %s after the host's automatic approval is taken back", took), err
}

func (p *Probe) repeatedRecord(ctx context.Context) (string, error) {
	switch {
	case !p.plane.Capabilities().Certificates:
		return open(noCertificates)
	case !p.UseQuota:
		return open("it publishes a TXT record for its own device, which no call can delete: pass --use-quota")
	}
	m, name, err := p.certifiable(ctx)
	if err != nil {
		return "", err
	}
	digest := make([]byte, 32)
	rand.Read(digest)
	record := tailcfg.SetDNSRequest{Version: tailcfg.CurrentCapabilityVersion, NodeKey: m.node,
		Name: "_acme-challenge." + name, Type: "TXT", Value: base64.RawURLEncoding.EncodeToString(digest)}
	got, err := m.post(ctx, "/machine/set-dns", record)
	if err == nil && !got.ok() {
		return open("the first record is refused with %s", p.quote(got))
	}
	if err == nil {
		got, err = m.post(ctx, "/machine/set-dns", record)
	}
	switch {
	case got.ok():
		return "no: it takes the same record again", err
	case got.status == http.StatusTooManyRequests:
		return open("the second is answered with %s, which says nothing of the record", p.quote(got))
	}
	return "yes, with " + p.quote(got), err
}

func (p *Probe) presenceLag(ctx context.Context) (string, error) {
	m, err := p.online(ctx)
	if err != nil {
		return "", err
	}
	var device tailnet.Device
	shows := func(online bool) (string, error) {
		took, shown, err := p.await(ctx, patience, func() (_ bool, err error) {
			device, err = p.plane.Device(ctx, m.id)
			return device.OnlineUnknown || device.Online == online, err
		})
		if !shown {
			return "more than " + patience.String(), err
		}
		return took.String(), err
	}
	up, err := shows(true)
	if err != nil || device.OnlineUnknown {
		return "the API never says whether a device is connected", err
	}
	m.disconnect()
	_ = m.noise.Close()
	down, err := shows(false)
	return fmt.Sprintf("it shows online %s after its first network map, and offline %s after it closes its connection", up, down), err
}
