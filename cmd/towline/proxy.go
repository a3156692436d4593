package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/towline-k8s/towline/internal/cli"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy"
)

func proxyCommand() *cobra.Command {
	var opts proxy.Options
	var datapath string
	cmd := &cobra.Command{
		Use:   "proxy --fleet NAME",
		Short: "Run one replica of a fleet of proxies",
		Long:  "Run one replica of a fleet of proxies. The operator puts this command in the Pods that it makes.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Fleet == "" {
				return cli.UsageError(errors.New("--fleet is missing: give the name of the Pod's StatefulSet"))
			}
			if opts.Kernel = datapath == wire.DatapathKernel; !opts.Kernel && datapath != wire.DatapathUserspace {
				return cli.UsageError(fmt.Errorf("--datapath is %q: give %s or %s", datapath, wire.DatapathKernel, wire.DatapathUserspace))
			}
			if err := errors.Join(opts.ReadEnv(os.Getenv), cli.BypassWebProxy()); err != nil {
				return err
			}
			config, err := rest.InClusterConfig()
			if err != nil {
				return fmt.Errorf("finding the API server: %w", err)
			}
			return proxy.Run(cmd.Context(), config, opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Fleet, "fleet", "", "the fleet whose Exposures are served")
	flags.BoolVar(&opts.Private, "private", false, "serve under the device's own name, with the config in the state Secret")
	flags.BoolVar(&opts.Pool, "pool", false, "the fleet is the pool: run the devices that the operator gives this Pod")
	flags.BoolVar(&opts.EgressGroup, "egress-group", false, "the fleet is a ProxyGroup of type egress, or with --pool the egress pool")
	flags.Uint16Var(&opts.HealthPort, "health-port", 0, "serve health and metrics on this port instead of 9002")
	flags.BoolVar(&opts.Redirect, "redirect", false, "forward undeclared egress ports too, which needs NET_ADMIN")
	flags.StringVar(&datapath, "datapath", wire.DatapathUserspace, "userspace, or kernel, which needs NET_ADMIN and /dev/net/tun")
	cmd.MarkFlagsMutuallyExclusive("pool", "datapath")
	return cmd
}
