package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/cli/probe"
	"github.com/towline-k8s/towline/internal/cli/terminal"
)

type probeFlags struct {
	probe.Options
	secretFile, apiKeyFile, caFile, resolver string
	clean                                    bool
}

func probeCommand() *cobra.Command {
	var f probeFlags
	cmd := &cobra.Command{
		Use:   "probe --login-server URL",
		Short: "Check that your control plane does what Towline expects",
		Long: `Run the contract suite of Towline's clients against your tailnet, and ask its control plane
what no documentation answers. It needs no cluster.

It makes a few devices, keys and Services whose names begin with towline-probe-, changes nothing
else, and removes them, also after Ctrl-C. It first removes those of any earlier run, so run
one at a time. The report holds no secret and no name from your tailnet.`,
		Example: `  towline probe --login-server https://controlplane.tailscale.com \
    --client-id k123 --client-secret-file secret >report.txt
  towline probe --login-server https://headscale.example.com \
    --api-key-file key >report.txt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.LoginServer, "login-server", "", "the control plane's `URL`; Tailscale's is https://controlplane.tailscale.com")
	flags.StringVar(&f.ClientID, "client-id", "", "the `ID` of an OAuth client like the operator's")
	flags.StringVar(&f.secretFile, "client-secret-file", "", "the `file` that holds that client's secret")
	flags.StringVar(&f.apiKeyFile, "api-key-file", "", "a `file` that holds a Headscale API key, in place of an OAuth client")
	flags.StringVar(&f.caFile, "ca-file", "", "a `file` with the server's private certificate authority, in PEM")
	flags.StringVar(&f.Tag, "tag", "tag:k8s", "the `tag` of what is made, which the credential must be able to grant")
	flags.StringVar(&f.OtherTag, "other-tag", "", "a second such `tag`, without which a retagged device keeps the first")
	flags.BoolVar(&f.UseQuota, "use-quota", false, "also fill the quota of Services for a moment, and publish one TXT record")
	flags.BoolVar(&f.ProvokeLimits, "provoke-limits", false, "also run into rate limits, which others may then meet for some minutes")
	flags.StringVar(&f.resolver, "resolver", "", "the `address` of a DNS resolver to ask for the tailnet's CAA records")
	flags.BoolVar(&f.clean, "clean", false, "only remove what earlier runs have left")
	return cmd
}

func (f *probeFlags) run(cmd *cobra.Command) error {
	if err := f.read(); err != nil {
		return usageError{err}
	}
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	defer endOnSecondSignal(ctx)()
	LogLevel.Set(slog.LevelWarn) // The library remarks on each connection to a server with a private authority.
	f.Progress = cmd.ErrOrStderr()
	p, err := probe.Connect(ctx, f.Options)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	good := false
	if f.clean {
		removed := p.Clean(ctx)
		terminal.New(out).Prose("", "Of earlier runs: "+removed.String())
		good = removed.Failure == ""
	} else {
		report := p.Run(ctx)
		fmt.Fprintln(out, thisBuild())
		report.Print(terminal.New(out))
		good = report.Good()
	}
	if !good {
		return errReported
	}
	return nil
}

func (f *probeFlags) read() (err error) {
	f.LoginServer, f.OtherTag = strings.TrimRight(f.LoginServer, "/"), cmp.Or(f.OtherTag, f.Tag)
	if f.LoginServer == "" || f.secretFile == "" && f.apiKeyFile == "" {
		return errors.New("name the control plane with --login-server, and pass --client-id and --client-secret-file, or --api-key-file")
	}
	if f.ClientSecret, f.APIKey, err = readAccess(f.LoginServer, f.ClientID, f.secretFile, f.apiKeyFile); err != nil {
		return err
	}
	for _, tag := range []string{f.Tag, f.OtherTag} {
		if err := tailcfg.CheckTag(tag); err != nil {
			return fmt.Errorf("%q is no tag such as tag:k8s: %w", tag, err)
		}
	}
	if addr, err := netip.ParseAddr(f.resolver); err == nil {
		f.Resolver = netip.AddrPortFrom(addr, 53)
	} else if f.Resolver, err = netip.ParseAddrPort(f.resolver); err != nil && f.resolver != "" {
		return fmt.Errorf("--resolver is %q: give an IP address, with or without a port", f.resolver)
	}
	if f.caFile != "" {
		authority, err := os.ReadFile(f.caFile)
		if err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
		f.CA = string(authority)
	}
	return nil
}
