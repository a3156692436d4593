package cli

import (
	"github.com/spf13/cobra"

	"github.com/towline-k8s/towline/internal/proxy/kernel"
)

func sysctlerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sysctler",
		Short: "Turn on IPv6 forwarding in a proxy's Pod",
		Long:  "Turn on IPv6 forwarding in a proxy's Pod. The operator puts this command in an init container, on the kernel path.",
		Args:  cobra.NoArgs,
		// It is of no use at a terminal, where it would change the machine's own setting.
		Hidden: true,
		RunE:   func(*cobra.Command, []string) error { return kernel.ForwardIPv6() },
	}
}
