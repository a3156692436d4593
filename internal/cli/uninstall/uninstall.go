// Package uninstall removes an install of Towline from its cluster and from
// its tailnets. It needs no operator, and stops one that runs.
//
// Every step can be repeated. What proves that a device is ours goes after the
// device, the credentials after that, and the install's ID last, so a run that
// was interrupted finds the rest of its work.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/cli/terminal"
)

// Options say which install to remove, and how.
type Options struct {
	Namespace string
	// Access replaces what the cluster says about the operator's own tailnet.
	Access Access
	// OperatorID stands in for the install's ID where the cluster has lost that.
	OperatorID string
	// TrustNames takes a replica's name for proof that a device is ours, where the cluster has lost all other.
	TrustNames bool
	// Abandon goes on when something in a tailnet cannot be removed.
	Abandon bool
	// Details lists each thing, where a long list would give way to counts.
	Details bool
	// Out gets the plan and the progress.
	Out io.Writer
}

// ErrNothingInstalled says that the cluster has nothing of an install in the namespace.
var ErrNothingInstalled = errors.New("there is nothing to remove")

// Plan is an install as it was found.
type Plan struct {
	Options
	client client.Client
	found  *inventory
	shares []share

	offlinePatience time.Duration
}

// Survey reads the cluster and the tailnets. It changes nothing. c must not have a cache.
func Survey(ctx context.Context, c client.Client, opts Options) (*Plan, error) {
	p := &Plan{Options: opts, client: c, offlinePatience: offlinePatience}
	return p, p.survey(ctx)
}

func (p *Plan) survey(ctx context.Context) (err error) {
	if p.found, err = takeInventory(ctx, p.client, p.Options); err != nil {
		return err
	}
	p.readShares(ctx)
	return ctx.Err()
}

func (p *Plan) readShares(ctx context.Context) {
	p.shares = nil
	for _, name := range p.found.tailnetNames() {
		p.shares = append(p.shares, p.readShare(ctx, name))
	}
}

// Check returns an error if carrying out the plan would leave something in a tailnet, unasked.
func (p *Plan) Check() error {
	for _, s := range p.shares {
		if s.fault != nil && len(s.stranded) > 0 && !p.Abandon {
			return fmt.Errorf("cannot clean up %s: %w\n%s", s.title(), s.fault, adviceOnAccess(s.name))
		}
		if s.needsID && !p.Abandon {
			return fmt.Errorf("cannot clean up %s: the install's ID is lost, by which it owns Tailscale Services\n"+
				"Pass --operator-id with the owner in the plan that stands for this cluster; or pass --abandon-tailnet to leave those Services",
				s.title())
		}
	}
	return nil
}

// Run carries out the plan. It looks again once everything has stopped, so
// what the operator made after the survey goes too.
func (p *Plan) Run(ctx context.Context) error {
	if err := p.Check(); err != nil {
		return err
	}
	steps := []struct {
		title string
		run   func(context.Context) error
	}{
		{"Stopping the operator", p.stopOperator},
		{"Stopping the proxies", p.stopProxies},
		{"Cleaning up the tailnets", p.clearTailnets},
		{"Releasing your objects", p.releaseUsers},
		{"Deleting the proxies' state", p.deleteParts},
		{"Deleting the CRDs and their objects", p.deleteKinds},
		{"Deleting the operator", p.deleteChart},
	}
	for i, step := range steps {
		p.out().Step(i+1, len(steps), step.title)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("%s: %w\nRun the command again to go on from here", strings.ToLower(step.title[:1])+step.title[1:], err)
		}
	}
	p.sayRemoved(ctx)
	if left := slices.IndexFunc(p.shares, func(s share) bool { return len(s.stranded) > 0 }); left >= 0 {
		p.out().Say(terminal.Warning, "Something is left in "+p.shares[left].title()+": see the list above.")
	}
	return nil
}

func (p *Plan) sayRemoved(ctx context.Context) {
	namespace, text := &corev1.Namespace{}, "Towline is removed."
	switch err := p.client.Get(ctx, client.ObjectKey{Name: p.Namespace}, namespace); {
	case err != nil:
	case namespace.DeletionTimestamp != nil:
		text = fmt.Sprintf(
			"Towline is removed, and namespace %s is free to go. Before you install again: kubectl wait --for=delete namespace/%[1]s", p.Namespace)
	default:
		text += " Namespace " + p.Namespace + " stays, with whatever you put there."
	}
	p.out().Say(terminal.OK, text)
}

func (p *Plan) out() *terminal.Printer { return terminal.New(p.Out) }

func (p *Plan) say(format string, args ...any) { p.out().Prose("", fmt.Sprintf(format, args...)) }
