package lab

import (
	"context"
	"os"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/towline-k8s/towline/lab/laptop"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
)

// Enter prepares the lab's programs and any extra ones, and moves the current program into the
// sandbox. Call it first in main: what comes before it runs three times.
func Enter(extra ...programs.Program) {
	sandbox.Enter(func(ctx context.Context) error {
		if err := laptop.CheckTUN(); err != nil {
			return err
		}
		if err := programs.InstallSystemTools(ctx); err != nil {
			return err
		}
		return programs.Prepare(ctx, append([]programs.Program{
			programs.APIServer, programs.ControllerManager, programs.Scheduler, programs.KubeProxy,
			programs.Kubectl, programs.Helm, programs.Etcd, programs.Tailscaled, programs.Tailscale,
			programs.App, programs.Towline,
		}, extra...)...)
	})
	// Without a logger, controller-runtime's client prints a stack trace.
	log.SetLogger(logr.Discard())
}

// Main is the whole of a TestMain: it runs the tests in the sandbox and exits.
func Main(m interface{ Run() int }, extra ...programs.Program) {
	Enter(extra...)
	os.Exit(m.Run())
}
