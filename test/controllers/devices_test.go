package controllers_test

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/test/internal/stage"
)

// This file stands in for a proxy's device. It logs in once and never asks for
// another key: how a proxy mends a lost login is tested end to end.

// device is the identity that a state Secret holds.
type device struct {
	machine  key.MachinePrivate
	node     key.NodePublic
	loggedIn bool
	id       string
}

// join logs a Pod's device in, keeps it online, and gives what a proxy would report of it.
func (p *proxies) join(ctx context.Context, pod *corev1.Pod, session types.UID) (none wire.Device, err error) {
	state := &corev1.Secret{}
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(pod), state); err != nil {
		return none, err
	}
	config, err := p.readConfig(ctx, state)
	tailnet := p.tailnets[config.ServerURL]
	if err != nil || tailnet == nil {
		return none, errors.Join(err, fmt.Errorf("the tailnet of Pod %s is at %q", pod.Name, config.ServerURL))
	}
	if p.devices[state.UID] == nil {
		p.devices[state.UID] = &device{machine: key.NewMachine(), node: key.NewNode().Public()}
	}
	d := p.devices[state.UID]
	// The machine key is stored first, as the operator finds a device by it that has no ID there yet.
	machineKey, _ := d.machine.MarshalText() // It cannot fail.
	if err := p.store(ctx, state, map[string]string{wire.KeyMachineKey: string(machineKey)}); err != nil {
		return none, err
	}
	self, err := d.announce(tailnet, config)
	if err == nil && p.sessions[session] == nil {
		var disconnect func()
		if disconnect, err = tailnet.Connect(model.Identity{Machine: d.machine.Public(), Node: d.node}); err == nil {
			p.sessions[session] = disconnect
		}
	}
	if err != nil {
		return none, fmt.Errorf("the device of Pod %s: %w", pod.Name, err)
	}
	addresses := []string{self.IPv4.String(), self.IPv6.String()}
	err = p.store(ctx, state, map[string]string{
		wire.KeyDeviceID: self.ID, wire.KeyDeviceFQDN: self.Name + ".",
		wire.KeyDeviceIPs: stage.Describe(addresses), wire.KeyPodUID: string(pod.UID),
	})
	return wire.Device{Running: self.Authorized, ID: self.ID, FQDN: self.Name, Addresses: addresses}, err
}

// readConfig finds a private fleet's config in its state Secret, and a group's beside that.
func (p *proxies) readConfig(ctx context.Context, state *corev1.Secret) (wire.Node, error) {
	config, found, err := wire.ReadConfig(state)
	if found || err != nil {
		return config.Node, err
	}
	own := &corev1.Secret{}
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: state.Namespace, Name: names.ConfigSecret(state.Name)}, own); err != nil {
		return wire.Node{}, err
	}
	config, _, err = wire.ReadConfig(own)
	return config.Node, err
}

func (p *proxies) store(ctx context.Context, state *corev1.Secret, values map[string]string) error {
	return kube.Update(ctx, p.client, state, func() {
		if state.Data == nil {
			state.Data = map[string][]byte{}
		}
		for name, value := range values {
			state.Data[name] = []byte(value)
		}
	})
}

// announce logs in or tells the tailnet of a new hostname, and gives the device as the tailnet has it.
func (d *device) announce(tailnet *control.Server, config wire.Node) (control.Device, error) {
	request := tailcfg.RegisterRequest{NodeKey: d.node, Hostinfo: &tailcfg.Hostinfo{Hostname: config.Hostname}}
	if !d.loggedIn {
		request.Auth = &tailcfg.RegisterResponseAuth{AuthKey: config.AuthKey}
	}
	if _, err := tailnet.Register(d.machine.Public(), request); err != nil {
		return control.Device{}, err
	}
	d.loggedIn = true
	if d.id != "" {
		return tailnet.Device(d.id)
	}
	for _, listed := range tailnet.Devices() {
		if listed.NodeKey == d.node {
			d.id = listed.ID
			return listed, nil
		}
	}
	return control.Device{}, errors.New("it has been deleted")
}
