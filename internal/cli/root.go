// Package cli holds the commands of the towline program, apart from the operator and the proxy.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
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

// Command gives the tree of this package's commands, and more.
func Command(more ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:           "towline",
		Short:         "Connect a Kubernetes cluster and a tailnet",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(more...)
	root.AddCommand(sysctlerCommand(), nameserverCommand(), checkCommand(), uninstallCommand(), versionCommand())
	root.AddCommand(statusCommand(), doctorCommand(), takeoverCommand(), backupCommand(), restoreCommand(), smokeAppCommand())
	root.AddCommand(probeCommand())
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
	switch cmd, err := root.ExecuteContextC(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	case !started || errors.As(err, &usageError{}):
		fmt.Fprintf(root.ErrOrStderr(), "towline: %v\nRun `%s --help` for usage.\n", terminal.PrintableLines(err.Error()), cmd.CommandPath())
		return 2
	default:
		fmt.Fprintln(root.ErrOrStderr(), "towline:", terminal.PrintableLines(err.Error()))
		return 1
	}
}
