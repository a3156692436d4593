package model

import (
	"strings"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

// Identity is the pair of keys by which a device makes a request.
type Identity struct {
	Machine key.MachinePublic
	Node    key.NodePublic
}

func (t *Tailnet) identify(id Identity) (*node, error) {
	n := t.nodeByKey(id.Node)
	if n == nil || n.machineKey != id.Machine {
		return nil, &NotFoundError{"node"}
	}
	return n, nil
}

func (t *Tailnet) updateSelf(id Identity, edit func(*node)) error {
	return t.update(func() error {
		n, err := t.identify(id)
		if err == nil {
			edit(n)
		}
		return err
	})
}

// ReportState records what a device says about itself in a map request that
// opens no stream.
func (t *Tailnet) ReportState(id Identity, req tailcfg.MapRequest) error {
	return t.updateSelf(id, func(n *node) {
		n.discoKey, n.endpoints, n.capVersion = req.DiscoKey, req.Endpoints, req.Version
		if req.Hostinfo != nil {
			t.setHostinfo(n, req.Hostinfo)
		}
	})
}

// ReportServices records the Services that a device says it hosts.
func (t *Tailnet) ReportServices(id Identity, reply tailcfg.C2NVIPServicesResponse) error {
	return t.updateSelf(id, func(n *node) {
		n.offers, n.offersHash = map[string]*tailcfg.VIPService{}, reply.ServicesHash
		for _, offer := range reply.VIPServices {
			if offer != nil {
				n.offers[string(offer.Name)] = offer
			}
		}
	})
}

// Connect marks a device as online until disconnect is called.
func (t *Tailnet) Connect(id Identity) (disconnect func(), err error) {
	err = t.updateSelf(id, func(n *node) {
		n.streams++
		disconnect = func() {
			t.change(func() { n.streams, n.lastSeen = n.streams-1, time.Now() })
		}
	})
	return disconnect, err
}

// CheckChallenge refuses a DNS record that a device may not publish: anything
// but the ACME challenge for one of its certificate names.
func (t *Tailnet) CheckChallenge(id Identity, recordType, name string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := t.identify(id)
	if err != nil {
		return err
	}
	domain, ok := strings.CutPrefix(strings.TrimSuffix(name, "."), "_acme-challenge.")
	if !ok || recordType != "TXT" || !n.admitted(time.Now()) || !t.mayCertify(n, domain) {
		return refuse("node may not set the %s record %q", recordType, name)
	}
	return nil
}
