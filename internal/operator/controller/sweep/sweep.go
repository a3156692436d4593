// Package sweep removes what is provably the install's and that no object asks
// for any more: what a crash, a finalizer removed by hand or a rebuilt cluster
// left behind. Everything else is cleaned up by the controller that made it.
//
// Something goes only if two sweeps in a row found it unwanted, and a third
// look, past every cache, agrees. A listing in doubt removes nothing. What is
// online elsewhere, or was restored and not yet claimed, is reported and stays.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/wait"
)

// graceIntervals is how long a new install removes nothing: 3 hours by default.
// It may be a rebuilt cluster, whose objects arrive one by one.
const graceIntervals = 18

type sweeper struct {
	client client.Client
	live   client.Reader
	fleets *fleet.Manager
	events *kube.Events
	grace  time.Duration
	// suspects is what the last sweep found unwanted.
	suspects sets.Set[debris]
}

// Setup has the leader sweep at an interval. With 0 nothing is swept.
func Setup(mgr ctrl.Manager, fleets *fleet.Manager, interval time.Duration) error {
	if interval == 0 {
		return nil
	}
	s := &sweeper{client: mgr.GetClient(), live: mgr.GetAPIReader(), fleets: fleets, grace: graceIntervals * fleets.Scale.Of(interval)}
	s.events = kube.NewEvents(kube.Recorder(mgr))
	// A Runnable that says nothing else runs on the leader only.
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		logger := mgr.GetLogger().WithName("sweep")
		ctx = log.IntoContext(ctx, logger)
		for wait.Sleep(ctx, fleets.Scale.Of(interval)) == nil {
			if err := s.sweep(ctx); err != nil {
				logger.Error(err, "the sweep is incomplete")
			}
			logger.V(1).Info("swept", "suspects", s.suspects.Len())
		}
		return nil
	}))
}

func (s *sweeper) sweep(ctx context.Context) error {
	before := s.suspects
	s.suspects = nil
	c, err := readCluster(ctx, s.client, &s.fleets.Config)
	if err != nil {
		return err
	}
	r, err := s.loadReport(ctx, c)
	removing := time.Since(c.id.CreationTimestamp.Time) >= s.grace && !c.empty()
	if err != nil || !removing && !r.restored {
		return err
	}
	found, err := s.survey(ctx, c, r)
	if err = errors.Join(err, s.claimInUse(ctx, c), s.account(ctx, c, r, found)); !removing {
		return err
	}
	s.suspects = found.stray
	if due := found.stray.Intersection(before); due.Len() > 0 {
		return errors.Join(err, s.removeConfirmed(ctx, due, r.stored))
	}
	return err
}

// removeConfirmed removes the debris that a look past the cache finds too.
func (s *sweeper) removeConfirmed(ctx context.Context, due sets.Set[debris], stored *corev1.ConfigMap) error {
	c, err := readCluster(ctx, s.live, &s.fleets.Config)
	if err != nil || c.empty() {
		s.suspects = nil
		return err
	}
	confirmed, err := s.survey(ctx, c, readReport(stored, c))
	s.suspects = s.suspects.Intersection(confirmed.stray)
	errs := []error{err}
	for d := range due.Intersection(confirmed.stray) {
		log.FromContext(ctx).Info("removing what no object asks for", "kind", d.kind, "name", d.name, "tailnet", d.tailnet)
		// The next sweep finds such a device offline, or reports it.
		if err := s.remove(ctx, d); err != nil && !errors.Is(err, fleet.ErrOnline) {
			errs = append(errs, fmt.Errorf("removing %s %s: %w", d.kind, d.name, err))
		}
	}
	return errors.Join(errs...)
}

// findings is the debris of one survey.
type findings struct {
	stray sets.Set[debris]
	held  map[debris]hold
	// shares are ours in Tailscale Services, wanted or not. They are all there are if complete.
	shares   sets.Set[string]
	complete bool
}

func (f findings) add(d debris, held hold) {
	if held == notHeld {
		f.stray.Insert(d)
	} else {
		f.held[d] = held
	}
}

func (s *sweeper) identity() identity {
	return identity{id: s.fleets.OperatorID, tag: s.fleets.OwnerTag, keyPrefix: s.fleets.KeyPrefix(), describeKey: s.fleets.KeyDescription}
}

// survey finds the debris of the cluster and of each tailnet that it names.
// One tailnet's failure leaves the others' debris in the result.
func (s *sweeper) survey(ctx context.Context, c *cluster, r *report) (findings, error) {
	found := findings{stray: sets.New[debris](), held: map[debris]hold{}, shares: sets.New[string]()}
	for _, d := range append(c.strayCertificates(), c.strayRecords()...) {
		found.add(d, c.holdOn(d, listing{}))
	}
	var errs []error
	for _, name := range c.tailnets() {
		if err := s.surveyTailnet(ctx, name, c, r, found); err != nil {
			errs = append(errs, fmt.Errorf("in tailnet %q: %w", name, err))
		}
	}
	found.complete = len(errs) == 0
	return found, errors.Join(append(errs, c.unreadable...)...)
}

func (s *sweeper) surveyTailnet(ctx context.Context, name string, c *cluster, r *report, found findings) error {
	listed, err := s.readTailnet(ctx, name, c, r.claimed)
	if err != nil {
		return fmt.Errorf("leaving all alone: %w", err)
	}
	maps.Copy(found.shares, listed.shares)
	all := c.strayIn(listed, s.identity())
	// The cluster that was backed up still runs. What it has made since is in no record here.
	if r.restored && slices.ContainsFunc(all, func(d debris) bool { return c.holdOn(d, listed) == heldOnline }) {
		all = slices.DeleteFunc(all, func(d debris) bool { return d.kind == kindDevice || d.kind == kindKey })
	}
	var errs []error
	for _, d := range all {
		if d.kind != kindAddress {
			found.add(d, c.holdOn(d, listed))
		} else if held, err := s.holdOnAddress(ctx, d, c, listed, r); err == nil {
			found.add(d, held)
		} else {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (s *sweeper) remove(ctx context.Context, d debris) error {
	switch exactly := (metav1.ObjectMeta{Namespace: s.fleets.Namespace, Name: d.name, UID: types.UID(d.uid)}); d.kind {
	case kindCertificate:
		return kube.Delete(ctx, s.client, &corev1.Secret{ObjectMeta: exactly})
	case kindRecord:
		return kube.Delete(ctx, s.client, &corev1.ConfigMap{ObjectMeta: exactly})
	case kindFleet:
		return s.fleets.RemoveOrphan(ctx, d.name, d.parent, d.tailnet)
	}
	net, err := s.fleets.Tailnets(ctx, d.tailnet)
	if err != nil {
		return err
	}
	switch d.kind {
	case kindAddress:
		defer net.SeenAddresses.Drop(d.name)
		return net.Release(ctx, d.name, d.owner)
	case kindKey:
		return net.DeleteKey(ctx, d.name)
	default:
		_, err := s.fleets.Devices.RemoveAbandoned(ctx, net, d.name)
		return err
	}
}
