// Package fleet provisions and removes fleets of proxies, for the controllers of
// every kind that has one. It is a library: it puts in order the steps of the
// packages below it, which pass each other nothing but values.
//
//   - state reads Pods, reports and ledgers.
//   - device keeps keys, identities and the ledger, and calls the control plane.
//   - workload keeps the StatefulSet and what its Pods need.
//   - nodeport gives out static endpoints.
//   - handover says what differs while Pods of Tailscale's operator still run.
package fleet

import (
	"context"
	"errors"
	"net/netip"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/fleet/device"
	"github.com/towline-k8s/towline/internal/fleet/handover"
	"github.com/towline-k8s/towline/internal/fleet/nodeport"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/fleet/workload"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// +kubebuilder:rbac:namespace=tailscale,groups="",resources=secrets;configmaps,verbs=get;list;watch;create;update;patch;delete

// Manager looks after all fleets. One fleet must not be worked on twice at once.
type Manager struct {
	install.Config
	*state.Reader
	Devices   *device.Manager
	Workloads *workload.Manager
	Tailnets  device.Tailnets
	// Pacer spaces out failing calls to control planes.
	Pacer *tailnet.Pacer

	client client.Client
	// live reads past the cache, before steps that cannot be undone.
	live      client.Reader
	handovers handover.Surveyor
	sweeping  sync.Map // the fleet that RemoveOrphan is at
}

// New returns a Manager. The cache behind c needs AddIndexes.
func New(
	c client.Client, live client.Reader, config install.Config, tailnets device.Tailnets, upgrades workload.Scheduler,
) *Manager {
	if config.OwnerTag != "" {
		tailnets = following(config.OwnerTag, tailnets)
	}
	m := &Manager{
		Config: config, Reader: state.NewReader(c, live, config.Namespace),
		Tailnets: tailnets, Pacer: tailnet.NewPacer(config.Scale), client: c, live: live,
	}
	m.Devices = device.NewManager(c, live, m.Reader, &m.Config, tailnets, m.Pacer)
	m.Workloads = workload.NewManager(c, live, m.Reader, &m.Config, upgrades)
	m.handovers = handover.Surveyor{Config: &m.Config, Client: c, Reader: m.Reader}
	return m
}

// following has each tailnet list the devices with the owner tag, among which are those that hold a name and belong to no fleet.
func following(ownerTag string, tailnets device.Tailnets) device.Tailnets {
	return func(ctx context.Context, name string) (*tailnet.Tailnet, error) {
		net, err := tailnets(ctx, name)
		if err == nil {
			net.FollowTag(ownerTag)
		}
		return net, err
	}
}

// AddIndexes adds the indexes that the Manager reads through.
func (m *Manager) AddIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(m.Reader.AddIndexes(ctx, indexer), nodeport.AddIndexes(ctx, indexer))
}

// Spec is what a ProxyGroup or an Exposure asks of its fleet. Install,
// Replicas and Class are filled in here.
type Spec struct {
	render.Fleet
	// Hostnames has one entry for each replica.
	Hostnames []string
	Tags      []string
	Tailnet   string
	ClassName string
	// These two are as in device.Spec.
	ShareACMEAccount bool
	FirstState       map[string][]byte
	// Relay is set for a PeerRelay's fleet. RelayEndpoints has the addresses of each replica's load balancer, by ordinal.
	Relay          *tsv1.PeerRelaySpec
	RelayEndpoints map[int][]netip.AddrPort
}

// Devices is what the Spec asks of the tailnet.
func (s Spec) Devices() device.Spec {
	return device.Spec{Fleet: s.Fleet, Hostnames: s.Hostnames, Tags: s.Tags, Tailnet: s.Tailnet,
		ShareACMEAccount: s.ShareACMEAccount, FirstState: s.FirstState}
}

// complete fills in Install and Replicas.
func (m *Manager) complete(spec Spec) Spec {
	spec.Install, spec.Replicas = m.Install, len(spec.Hostnames)
	return spec
}

// load finds a fleet's tailnet and its ledger. It writes nothing.
func (m *Manager) load(ctx context.Context, spec Spec) (*device.Fleet, error) {
	if _, busy := m.sweeping.Load(spec.Name); busy {
		return nil, errSweeping
	}
	net, err := m.Tailnets(ctx, spec.Tailnet)
	if err != nil {
		return nil, err
	}
	ledger, err := device.LoadLedger(ctx, m.client, m.client, spec.Fleet)
	if err != nil {
		return nil, err
	}
	return m.Devices.Fleet(spec.Devices(), net, ledger), nil
}

// open is load for a reconcile that may make things, for which the fleet needs its name and a stored ledger.
func (m *Manager) open(ctx context.Context, spec Spec) (*device.Fleet, error) {
	devices, err := m.load(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := m.Workloads.Fleet(spec.Fleet).CheckNames(ctx); err != nil {
		return nil, err
	}
	return devices, devices.Ledger().Open(ctx, spec.Tailnet)
}
