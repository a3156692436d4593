//go:build !towline_omit_takeover

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/towline-k8s/towline/internal/cli/takeover"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
)

type takeoverFlags struct {
	cluster                      *clusterFlags
	rollback, yes, dryRun, force bool
	details                      bool
	image, release               string
	files, set, setString        []string
	timeout                      time.Duration
}

func takeoverCommand() *cobra.Command {
	var f takeoverFlags
	cmd := &cobra.Command{
		Use:   "takeover",
		Short: "Switch from Tailscale's operator to Towline, or back",
		Long: `Show what a switch would do, and ask. Then stop Tailscale's operator, install the
built-in chart with that operator's values, and wait until Towline has replaced its
proxies. Devices, addresses, names and certificates stay.

It can be interrupted and run again, in either direction.`,
		Example: `  towline takeover -n tailscale --image registry.example.com/towline:v0.1.0
  towline takeover -n tailscale --rollback`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.cluster = addClusterFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.rollback, "rollback", false, "hand everything back to Tailscale's operator")
	flags.BoolVarP(&f.yes, "yes", "y", false, "go ahead without asking")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the plan and change nothing")
	addDetailsFlag(cmd, &f.details)
	flags.BoolVar(&f.force, "force", false, "go ahead despite the plan's obstacles")
	flags.StringVar(&f.image, "image", "", "Towline's image, as `repository[:tag][@digest]`")
	flags.StringVar(&f.release, "release", "", "the `name` of Towline's Helm release (default \""+takeover.DefaultRelease+"\")")
	flags.StringSliceVarP(&f.files, "values", "f", nil, "a `file` of Helm values to lay over the old ones")
	flags.StringArrayVar(&f.set, "set", nil, "a Helm value, as `key=value`")
	flags.StringArrayVar(&f.setString, "set-string", nil, "a Helm value that is text, as `key=value`")
	flags.DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long to wait while nothing moves")
	return cmd
}

func (f *takeoverFlags) run(cmd *cobra.Command) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	plan, err := f.plan(ctx, out)
	if err != nil {
		return err
	}
	plan.Print(terminal.New(out), f.details)
	fmt.Fprintln(out)
	switch {
	case plan.Empty():
		return nil
	case len(plan.Obstacles) > 0 && !f.force:
		return errors.New("nothing was changed: clear the obstacles, or pass --force")
	case f.dryRun:
		return nil
	}
	if !f.yes {
		if err := askToSwitch(cmd); err != nil {
			return err
		}
	}
	return f.explain(ctx, plan.Execute(ctx))
}

// explain adds what to do next to the failure of a switch that has begun.
func (f *takeoverFlags) explain(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, takeover.ErrUnchanged) {
		return err
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	other := "with --rollback to go back"
	if f.rollback {
		other = "without --rollback to return to Towline"
	}
	return fmt.Errorf("%w\nProxies keep running. Run the command again to go on, or %s", err, other)
}

func (f *takeoverFlags) plan(ctx context.Context, out io.Writer) (*takeover.Plan, error) {
	values, err := f.values()
	if err != nil {
		return nil, usageError{err}
	}
	if f.rollback && (len(values) > 0 || f.release != "") {
		return nil, usageError{errors.New("--rollback restores the old image, release and values: leave out the flags that name others")}
	}
	if f.timeout <= 0 {
		return nil, usageError{fmt.Errorf("--timeout is %s: give a time such as 10m", f.timeout)}
	}
	connection, err := f.cluster.connect()
	if err != nil {
		return nil, err
	}
	target, err := takeover.Connect(ctx, connection, connection.config, f.cluster.overrides.Context.Namespace)
	if err != nil {
		return nil, err
	}
	target.Out, target.Patience = out, f.timeout
	if f.rollback {
		return target.PlanRollback(ctx)
	}
	return target.PlanTakeover(ctx, takeover.Options{Release: f.release, Values: values})
}

// values lays the flags over each other in Helm's order, and --image over all.
func (f *takeoverFlags) values() (takeover.Values, error) {
	values := takeover.Values{}
	for _, file := range f.files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("--values: %w", err)
		}
		read, err := common.ReadValues(text)
		if err != nil {
			return nil, fmt.Errorf("--values: %s is no YAML map: %w", file, err)
		}
		values = takeover.Merge(values, read)
	}
	for i, setting := range slices.Concat(f.set, f.setString) {
		parse := strvals.ParseInto
		if i >= len(f.set) {
			parse = strvals.ParseIntoString
		}
		if err := parse(setting, values); err != nil {
			return nil, fmt.Errorf("--set takes key=value, with \\, for a comma in the value: %w", err)
		}
	}
	switch {
	case f.image == "":
		return values, nil
	case names.IsUpstreamImage(f.image), strings.Contains(f.image, "://"), strings.ContainsAny(f.image, " \t"):
		return nil, fmt.Errorf("--image is %q: name a Towline image, such as registry.example.com/towline:v0.1.0", f.image)
	}
	return takeover.Merge(values, takeover.ImageValues(f.image)), nil
}

func askToSwitch(cmd *cobra.Command) error {
	if !terminal.Is(cmd.InOrStdin()) {
		return usageError{errors.New("nothing was changed, as there is no terminal to ask on: pass --yes to go ahead")}
	}
	if !agrees(cmd.Context(), cmd, "Go ahead?") {
		return takeover.ErrUnchanged
	}
	return nil
}
