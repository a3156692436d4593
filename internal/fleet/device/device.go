// Package device keeps fleets' devices in the tailnet: their auth keys, the
// Secrets that hold their identities and configs, and the ledger that proves
// them ours. It touches no Pod and no StatefulSet.
//
// A device takes its address, approvals, shares and signatures with it. So one
// that is still wanted is deleted only after a fresh look at it, which no
// listing, ledger or request for a key can stand in for.
package device

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// Tailnets finds a tailnet by the name of its Tailnet resource; "" is the
// operator's own. An unusable one is an error, never the default.
type Tailnets func(ctx context.Context, name string) (*tailnet.Tailnet, error)

// Manager looks after the devices of all fleets. One fleet must not be worked on twice at once.
type Manager struct {
	*install.Config
	client client.Client
	// live reads past the cache, before steps that cannot be undone.
	live     client.Reader
	reader   *state.Reader
	tailnets Tailnets
	pacer    *tailnet.Pacer

	offline   sync.Map // replica name to when its device was first seen offline
	uncleared sync.Map // replica name to when the clean-up of its keys first failed
	relays    sync.Map // tailnet name to the home relay that a proxy last reported
	reissues  sync.Map // fleet name to *rate.Limiter
	// refusals spaces out, by keyRequest, the keys of a replica whose keys are refused.
	refusals *flowcontrol.Backoff
	// retagged has, by ID, the tags that a device was last given.
	retagged *cache.Expiring
	// baseDomains has each tailnet's baseDomain for a poll, as finding one reads every ledger.
	baseDomains *cache.Expiring
}

// NewManager returns a Manager.
func NewManager(
	c client.Client, live client.Reader, reader *state.Reader, config *install.Config,
	tailnets Tailnets, pacer *tailnet.Pacer,
) *Manager {
	return &Manager{
		Config: config, client: c, live: live, reader: reader, tailnets: tailnets, pacer: pacer,
		refusals:    flowcontrol.NewBackOff(config.Scale.Of(reissueInterval), config.Scale.Of(longestReissuePause)),
		retagged:    cache.NewExpiring(),
		baseDomains: cache.NewExpiring(),
	}
}

// Spec is what a fleet's devices should be.
type Spec struct {
	render.Fleet
	// Hostnames has one entry for each replica.
	Hostnames []string
	Tags      []string
	// Tailnet names a Tailnet resource, or is "" for the operator's own.
	Tailnet string
	// ShareACMEAccount gives the replicas the key of the account that groups share.
	ShareACMEAccount bool
	// FirstState is what a state Secret holds when it is made.
	FirstState map[string][]byte
}

// numbered reports whether all replicas ask for one name, and so expect the
// control plane to number them: name, name-1, name-2.
func (s Spec) numbered() bool { return len(s.Hostnames) > 1 && s.Hostnames[0] == s.Hostnames[1] }

// expectedName is the name that a replica's device gets if nothing else holds it.
func (s Spec) expectedName(ordinal int) string {
	if s.numbered() && ordinal > 0 {
		return names.Replica(s.Hostnames[ordinal], ordinal)
	}
	return s.Hostnames[ordinal]
}

// Fleet is the devices of one fleet, for the length of one reconcile.
type Fleet struct {
	*Manager
	spec   Spec
	net    *tailnet.Tailnet
	ledger *Ledger
}

// Fleet gives the devices that spec describes. net is the tailnet that it names.
func (m *Manager) Fleet(spec Spec, net *tailnet.Tailnet, ledger *Ledger) *Fleet {
	return &Fleet{Manager: m, spec: spec, net: net, ledger: ledger}
}

// Ledger is the fleet's ledger, with the edits of this reconcile.
func (f *Fleet) Ledger() *Ledger { return f.ledger }

// Forget frees what is remembered about a fleet that has been removed.
func (m *Manager) Forget(fleet string) { m.reissues.Delete(fleet) }
