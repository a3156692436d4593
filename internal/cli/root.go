// Package cli holds the commands of the towline program, apart from the operator and the proxy.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/towline-k8s/towline/internal/cli/terminal"
)

// LogLevel is the level of the process's one logger.
var LogLevel slog.LevelVar

// Main runs the command line and returns the exit code. more are the commands that are made elsewhere.
func Main(more ...*cobra.Command) int {
	handler := slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: &LogLevel})
	slog.SetDefault(slog.New(handler))
	ctrl.SetLogger(logr.FromSlogHandler(handler))
	klog.SetLogger(logr.FromSlogHandler(handler))

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	root := Command(more...)
	invokeAs(root, os.Args[0], os.Args[1:])
	return Execute(ctx, root)
}

// GroupInPods is the group of the commands that no user runs.
const GroupInPods = "pods"

// Command gives the tree of this package's commands, and of more that run in Pods.
func Command(more ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:   "towline",
		Short: "Connect a Kubernetes cluster and a tailnet",
		Example: `  towline status -A              # what is exposed, and how it is doing
  towline doctor ingress/web     # why it does not work
  towline check deploy/          # what manifests will get`,
		Version:       strings.TrimSuffix(thisBuild(), "\n"),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetHelpFunc(printHelp)
	add := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
		}
		root.AddCommand(commands...)
	}
	add("inspect", "Inspect", statusCommand(), doctorCommand(), checkCommand(), probeCommand())
	add("manage", "Manage an install", takeoverCommand(), backupCommand(), restoreCommand(), uninstallCommand())
	add(GroupInPods, "Run in Pods, by the chart and the operator", append(more, nameserverCommand(), sysctlerCommand(), smokeAppCommand())...)
	root.AddCommand(versionCommand())
	return root
}

// usageError marks a wrong call that a command itself finds.
type usageError struct{ error }

// UsageError marks err as a wrong call, which has an exit code of its own.
func UsageError(err error) error { return usageError{err} }

// errReported fails a command whose output already says why.
var errReported = errors.New("the output says what failed")

// Execute runs root. It gives 0 for success, 1 for failure and 2 for a wrong call.
func Execute(ctx context.Context, root *cobra.Command) int {
	// Cobra's errors have no types, but those about the call come before this hook,
	// apart from those about flags that exclude each other.
	started := false
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) { started = cmd.ValidateFlagGroups() == nil }
	out := terminal.New(root.ErrOrStderr())
	switch cmd, err := root.ExecuteContextC(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	case !started || errors.As(err, &usageError{}):
		out.Say(terminal.Failure, fmt.Sprintf("towline: %s\nRun `%s --help` for usage.", strings.TrimSpace(err.Error()), cmd.CommandPath()))
		return 2
	default:
		out.Say(terminal.Failure, "towline: "+err.Error())
		return 1
	}
}
