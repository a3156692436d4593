// Package takeover switches a namespace from Tailscale's operator to Towline,
// and back. It plans, swaps the two installations and waits. Adopting the
// proxies is the operator's own work, and so is the same without this command.
//
// Every step can be repeated, so either direction can be interrupted and run again.
package takeover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
	"github.com/towline-k8s/towline/internal/wait"
)

const pollInterval = time.Second

// Cluster is the namespace that is switched.
type Cluster struct {
	client.Client
	Namespace string
	// Out gets a line for each step.
	Out io.Writer
	// Patience is how long a wait may go without any progress.
	Patience time.Duration

	host      string
	releases  *storage.Storage
	discovery discovery.DiscoveryInterface
}

// Connect returns a Cluster. c must not have a cache. With no namespace, it
// takes the one in which either operator is installed.
func Connect(ctx context.Context, c client.Client, config *rest.Config, namespace string) (*Cluster, error) {
	cluster := &Cluster{Client: c, Namespace: namespace, Out: io.Discard, host: config.Host}
	if namespace == "" {
		operators, err := cluster.operators(ctx)
		if err != nil {
			return nil, err
		}
		if len(operators) != 1 {
			return nil, fmt.Errorf("found %d operators in this cluster: check the context, or name the namespace with --namespace", len(operators))
		}
		cluster.Namespace = operators[0].Namespace
	}
	core, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	cluster.releases = storage.Init(driver.NewSecrets(core.Secrets(cluster.Namespace)))
	cluster.discovery, err = discovery.NewDiscoveryClientForConfig(config)
	return cluster, err
}

// operators lists the Deployments of either operator, in all namespaces.
func (c *Cluster) operators(ctx context.Context) ([]appsv1.Deployment, error) {
	found, err := incluster.Operators(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("looking for the operator: %w", err)
	}
	return found, nil
}

func isUpstream(d *appsv1.Deployment) bool { return upstream.RunsOperator(d.Spec.Template.Spec) }

// say prints a line, in which objects' text cannot steer the terminal.
func (c *Cluster) say(format string, args ...any) {
	terminal.New(c.Out).Prose("", terminal.Printable(fmt.Sprintf(format, args...)))
}

// step is one repeatable part of a switch.
type step struct {
	title string
	run   func(context.Context) error
}

func (c *Cluster) run(ctx context.Context, steps []step) error {
	for i, s := range steps {
		terminal.New(c.Out).Step(i+1, len(steps), s.title)
		if err := s.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// errStalled ends a wait in which nothing has moved.
var errStalled = errors.New("nothing has moved")

// await waits until pending lists nothing. A failure to read counts as no
// progress, since an API server may be away for a moment.
func (c *Cluster) await(ctx context.Context, patience time.Duration, pending func(context.Context) ([]string, error)) error {
	// Going back and forth between two states is no progress.
	seen, moved, fewest := map[string]bool{}, time.Now(), -1
	for {
		left, err := pending(ctx)
		switch state := strings.Join(left, "\n"); {
		case err != nil:
			left = []string{err.Error()}
		case len(left) == 0:
			return nil
		case !seen[state]:
			seen[state], moved = true, time.Now()
			if fewest < 0 || len(left) < fewest {
				fewest = len(left)
				c.say("      %d to go: %s", len(left), left[0])
			}
		}
		if time.Since(moved) > patience {
			for _, item := range left {
				c.say("      still waiting: %s", item)
			}
			return fmt.Errorf("%w for %s", errStalled, patience)
		}
		if err := wait.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// stop scales the Deployment down if it is upstream's, or else if it is ours,
// and waits until no Pod of that operator is left.
func (c *Cluster) stop(ctx context.Context, stopUpstream bool) error {
	return c.await(ctx, c.Patience, func(ctx context.Context) (left []string, err error) {
		operators, err := incluster.Operators(ctx, c, client.InNamespace(c.Namespace))
		for _, d := range operators {
			if isUpstream(&d) != stopUpstream {
				continue
			}
			if *d.Spec.Replicas > 0 {
				toZero := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":0}}`))
				err = errors.Join(err, c.Patch(ctx, &d, toZero, client.FieldOwner(helmManager)))
			}
			if d.Status.ObservedGeneration != d.Generation || d.Status.Replicas > 0 {
				left = append(left, "Deployment "+d.Name+" is scaling down")
			}
		}
		pods, listErr := incluster.OperatorPods(ctx, c, c.Namespace)
		for _, pod := range pods {
			if upstream.RunsOperator(pod.Spec) == stopUpstream {
				left = append(left, "Pod "+pod.Name+" is stopping")
			}
		}
		return left, errors.Join(err, listErr)
	})
}
