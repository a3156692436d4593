package device

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/fleet/nodeport"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/fleet/step"
	"github.com/towline-k8s/towline/internal/kube"
)

// Options are what a replica's config takes from outside its Spec.
type Options struct {
	// KeepClassSettings is for a fleet whose ProxyClass cannot be used: the
	// stored config keeps the settings that a class decides.
	KeepClassSettings bool
	// Static is nil while the fleet's static endpoints are not known. The stored ones then stay.
	Static *nodeport.Endpoints
	// RelayEndpoints has the addresses of a peer relay's load balancers, by ordinal.
	RelayEndpoints map[int][]netip.AddrPort
	// InTurn has a replica get its first device after the one before it, where that decides its name.
	InTurn bool
}

// EnsureReplica makes a replica's Secrets and report, checks its device, and
// gives it its config with a key if it needs one.
func (f *Fleet) EnsureReplica(ctx context.Context, observed state.Replica, opts Options) (*towlinev1.Problem, error) {
	ordinal := observed.Ordinal
	s, err := f.ensureStorage(ctx, ordinal)
	if err != nil {
		return nil, err
	}
	ofAccount, accountErr := f.shareAccount(ctx, s.state)
	problem, checkErr := f.checkDevice(ctx, ordinal, s, observed)
	lost := loss(s.state.Name, s, f.ledger.Devices[ordinal], observed)
	return kube.Worst(lost, problem, ofAccount), step.First(f.ensureConfig(ctx, s, observed, lost, opts), checkErr, accountErr)
}

// ensureConfig writes a replica's config if it differs, or needs a key. lost is why it may need one.
func (f *Fleet) ensureConfig(
	ctx context.Context, s stored, observed state.Replica, lost *towlinev1.Problem, opts Options,
) (err error) {
	ordinal := observed.Ordinal
	if s.nodeID() != "" {
		f.refusals.Reset(f.keyRequest(ordinal))
	}
	awaitsTurn := opts.InTurn && f.spec.numbered() && f.ledger.Devices[ordinal].ID == "" && f.ledger.Devices[ordinal-1].ID == ""
	if (awaitsTurn || !needsKey(s, f.ledger.Devices[ordinal], observed)) && reflect.DeepEqual(f.config(ordinal, s, opts), s.config) {
		return nil
	}
	// An outdated copy would mint a second key, or write back a withdrawn one.
	if !s.fresh {
		if s, err = f.readSecrets(ctx, f.live, ordinal); err != nil {
			return err
		}
	}
	config := f.config(ordinal, s, opts)
	s.config.Node.AuthKey = config.Node.AuthKey // A key from another server does not count as offered.
	var keyErr error
	if !awaitsTurn && needsKey(s, f.ledger.Devices[ordinal], observed) {
		keyErr = f.issueKey(ctx, ordinal, s, observed, &config)
	}
	if keyErr != nil && lost != nil {
		keyErr = fmt.Errorf("%s, but: %w", lost.Message, keyErr)
	}
	return step.First(f.writeConfig(ctx, s, config), keyErr)
}
