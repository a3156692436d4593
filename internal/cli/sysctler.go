package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/towline-k8s/towline/internal/proxy/kernel"
)

func sysctlerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "sysctler",
		Short:  "Turn on IPv6 forwarding in a proxy's Pod",
		Long:   "Turn on IPv6 forwarding in a proxy's Pod. The operator puts this command in an init container, on the kernel path.",
		Args:   cobra.NoArgs,
		Hidden: true,
		RunE: func(*cobra.Command, []string) error {
			// At a terminal it would change the machine's own setting.
			if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
				return errors.New("this is not a Pod: sysctler runs in Pods that the operator makes")
			}
			return kernel.ForwardIPv6()
		},
	}
}
