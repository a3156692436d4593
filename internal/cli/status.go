package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/towline-k8s/towline/internal/cli/doctor"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/cli/terminal"
)

// troubleInterval is how often a watch repeats that it cannot reach the cluster.
const troubleInterval = 30 * time.Second

type statusFlags struct {
	*clusterFlags
	status.View
	operatorNamespace string
	output            *terminal.Output
	all, await        bool
	timeout           time.Duration
}

func statusCommand() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status [NAME | KIND/NAME]",
		Short: "List everything that is exposed, and how it is doing",
		Long: `List everything that is exposed, or asks to be, with its address, the replicas that
serve it, its certificate and its first problem. Connectors and API server proxies
have no namespace, and are always listed.

With a name, which may be the one in the tailnet, show that object's routes and events too.`,
		Example: `  towline status -A
  towline status -A --problems
  towline status -n shop ingress/web
  towline status -n shop --watch
  towline status --wait-for-upgrade --timeout 30m`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completion(f.refs),
		RunE:              f.run,
	}
	f.clusterFlags, f.output = addClusterFlags(cmd), terminal.AddOutputFlag(cmd, "table")
	addOperatorNamespaceFlag(cmd, &f.operatorNamespace)
	flags := cmd.Flags()
	flags.BoolVarP(&f.all, "all-namespaces", "A", false, "list what is exposed in every namespace")
	flags.BoolVarP(&f.Watch, "watch", "w", false, "then print each row again when it changes, and the progress of an upgrade")
	flags.BoolVar(&f.Problems, "problems", false, "leave out what serves without a problem")
	flags.BoolVar(&f.await, "wait-for-upgrade", false, "only follow the proxies' upgrade to its end, and fail if it stops")
	flags.DurationVar(&f.timeout, "timeout", 0, "fail if the upgrade has not finished in this `time`")
	return cmd
}

func (f *statusFlags) parse(cmd *cobra.Command, args []string) error {
	switch {
	case f.timeout < 0:
		return fmt.Errorf("--timeout is %s: give a time such as 30m", f.timeout)
	case cmd.Flags().Changed("timeout") && !f.await:
		return errors.New("--timeout is for an upgrade: add --wait-for-upgrade")
	case f.await && (len(args) > 0 || f.Watch || f.Problems):
		return errors.New("--wait-for-upgrade lists no objects: leave out the name, --watch and --problems")
	case len(args) == 0:
		return nil
	}
	target, err := doctor.ParseTarget(args)
	f.Kind, f.Name = target.Kind, target.Name
	return err
}

func (f *statusFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.parse(cmd, args); err != nil {
		return usageError{err}
	}
	ctx := cmd.Context()
	defer endOnSecondSignal(ctx)()
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, f.timeout, fmt.Errorf("the upgrade has not finished in %s", f.timeout))
		defer cancel()
	}
	c, snapshot, err := f.read(ctx)
	if err != nil {
		return err
	}
	f.Out, f.Asides, f.JSON = terminal.New(cmd.OutOrStdout()), terminal.New(cmd.ErrOrStderr()), f.output.JSON
	seldom := rate.Sometimes{Interval: troubleInterval}
	// It is called from other goroutines, and so has a Printer of its own.
	trouble := func(err error) { seldom.Do(func() { status.Note(terminal.New(cmd.ErrOrStderr()), err.Error()) }) }
	switch {
	case f.await:
		return f.AwaitUpgrade(ctx, c, snapshot, trouble)
	case snapshot.Blind():
		return blindError(snapshot.Scope)
	}
	if err := f.Show(snapshot); err != nil || !f.Watch {
		return err
	}
	return status.Watch(ctx, c, snapshot, f.Show, trouble)
}

func (f *statusFlags) read(ctx context.Context) (*cluster, *status.Snapshot, error) {
	c, err := f.connect()
	if err != nil {
		return nil, nil, err
	}
	scope := status.Scope{Namespace: c.namespace}
	if f.all {
		scope.Namespace = ""
	}
	if scope.OperatorNamespace, err = c.operatorNamespace(ctx, f.operatorNamespace); err != nil {
		return nil, nil, err
	}
	snapshot, err := status.Read(ctx, c, scope)
	return c, snapshot, err
}

// refs are offered by the shell.
func (f *statusFlags) refs(ctx context.Context) (refs []string) {
	_, snapshot, err := f.read(ctx)
	if err != nil {
		return nil
	}
	for _, row := range snapshot.Rows() {
		refs = append(refs, row.Ref())
	}
	return refs
}

func blindError(scope status.Scope) error {
	if scope.Namespace == "" {
		return errors.New("you may not list Services or Ingresses across the cluster: name your namespace with -n")
	}
	return fmt.Errorf("you may not list Services or Ingresses in namespace %s: name another with -n, or ask for the role view in it",
		scope.Namespace)
}
