// Package sweep removes what is provably the install's and that no object asks
// for any more: what a crash, a finalizer removed by hand or a rebuilt cluster
// left behind. Everything else is cleaned up by the controller that made it.
//
// Something goes only if two sweeps in a row found it unwanted, and a third
// look, past every cache, agrees. A listing in doubt removes nothing.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/controller/fleet"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/wait"
)

// graceIntervals is how long a new install removes nothing: 3 hours by default.
// It may be a rebuilt cluster, whose objects arrive one by one.
const graceIntervals = 18

type sweeper struct {
	client client.Client
	live   client.Reader
	fleets *fleet.Manager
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

// young reports whether the install is within its grace.
func (s *sweeper) young(ctx context.Context) (bool, error) {
	id := &corev1.Secret{}
	if err := s.live.Get(ctx, client.ObjectKey{Namespace: s.fleets.Namespace, Name: names.IDSecret}, id); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading the install's age: %w", err)
	}
	return time.Since(id.CreationTimestamp.Time) < s.grace, nil
}

func (s *sweeper) sweep(ctx context.Context) error {
	if young, err := s.young(ctx); young || err != nil {
		s.suspects = nil
		return err
	}
	found, err := s.survey(ctx, s.client)
	due := found.Intersection(s.suspects)
	if s.suspects = found; due.Len() == 0 {
		return err
	}
	confirmed, err := s.survey(ctx, s.live)
	s.suspects = found.Intersection(confirmed)
	errs := []error{err}
	for d := range due.Intersection(confirmed) {
		log.FromContext(ctx).Info("removing what no object asks for", "kind", d.kind, "name", d.name, "tailnet", d.tailnet)
		if err := s.remove(ctx, d); err != nil {
			errs = append(errs, fmt.Errorf("removing %s %s: %w", d.kind, d.name, err))
		}
	}
	return errors.Join(errs...)
}

// survey finds the debris of the cluster and of each tailnet that it names.
// One tailnet's failure leaves the others' debris in the result.
func (s *sweeper) survey(ctx context.Context, from client.Reader) (sets.Set[debris], error) {
	found := sets.New[debris]()
	c, err := readCluster(ctx, from, &s.fleets.Config)
	if err != nil || c.empty() {
		return found, err
	}
	found.Insert(c.strayCertificates()...)
	us := identity{id: s.fleets.OperatorID, tag: s.fleets.OwnerTag, keyPrefix: s.fleets.KeyPrefix(), describeKey: s.fleets.KeyDescription}
	var errs []error
	for _, name := range c.tailnets() {
		listed, err := s.readTailnet(ctx, name, c)
		if err != nil {
			errs = append(errs, fmt.Errorf("leaving tailnet %q alone: %w", name, err))
			continue
		}
		found.Insert(c.strayIn(listed, us)...)
	}
	return found, errors.Join(errs...)
}

func (s *sweeper) remove(ctx context.Context, d debris) error {
	if d.kind == kindCertificate {
		return kube.Delete(ctx, s.client, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.fleets.Namespace, Name: d.name, UID: types.UID(d.uid)}})
	}
	if d.kind == kindFleet {
		spec := fleet.Spec{Fleet: render.Fleet{Name: d.name, Parent: d.parent}, Tailnet: d.tailnet}
		if d.parent.Type == names.ParentProxyGroup {
			spec.GroupType = tsv1.ProxyGroupTypeIngress // Groups of every type are removed alike.
		}
		return s.fleets.RemoveOrphan(ctx, spec)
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
		_, err := s.fleets.RemoveAbandoned(ctx, net, d.name)
		return err
	}
}
