package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/towline-k8s/towline/internal/cli/uninstall"
)

type uninstallFlags struct {
	uninstall.Options
	yes, dryRun            bool
	secretFile, apiKeyFile string
}

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Towline from the cluster, and its devices from the tailnet",
		Long: `Remove the operator, the proxies, the CRDs with their objects, and the install's devices
and Tailscale Services. Your Services, Ingresses and Gateways are kept.

It shows its plan and asks first. It works with or without the operator, also after its
namespace was deleted, and can be interrupted and run again.
To remove only the operator, use helm uninstall.`,
		Example: "  towline uninstall --dry-run --details\n  towline uninstall -n tailscale --yes",
		Args:    cobra.NoArgs,
	}
	connection, f := addClusterFlags(cmd), &uninstallFlags{}
	flags := cmd.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the plan and change nothing")
	addDetailsFlag(cmd, &f.Details)
	flags.BoolVar(&f.Abandon, "abandon-tailnet", false,
		"go on when the credentials do not work or another cluster runs the devices, and list what is left in the tailnet")
	flags.StringVar(&f.Access.LoginServer, "login-server", "", "the control plane's `URL`, if not the one that the install uses")
	flags.StringVar(&f.Access.ClientID, "client-id", "", "the `ID` of an OAuth client to use in place of the install's")
	flags.StringVar(&f.OperatorID, "operator-id", "", "the install's `ID`, if the Secret towline-id went with its namespace")
	flags.BoolVar(&f.TrustNames, "trust-names", false, "if the namespace is gone, also remove offline devices with a replica's name")
	flags.StringVar(&f.secretFile, "client-secret-file", "", "the `file` that holds that client's secret")
	flags.StringVar(&f.apiKeyFile, "api-key-file", "", "a `file` that holds a Headscale API key to use in place of the install's")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var err error
		access := &f.Access
		if access.ClientSecret, access.APIKey, err = readAccess(access.LoginServer, access.ClientID, f.secretFile, f.apiKeyFile); err != nil {
			return usageError{err}
		}
		c, err := connection.connect()
		if err != nil {
			return err
		}
		f.Out = cmd.OutOrStdout()
		if f.Namespace, err = c.namespaceToClear(cmd.Context(), connection.overrides.Context.Namespace); err == nil {
			err = f.run(cmd, c)
		}
		// A second run has nothing to do, which is no failure. A mistyped namespace is one.
		if errors.Is(err, errNotInstalled) {
			fmt.Fprintf(f.Out, "The cluster at %s has no install of Towline.\n", c.config.Host)
			return nil
		}
		return err
	}
	return cmd
}

// namespaceToClear also finds an install whose namespace has been deleted.
func (c *cluster) namespaceToClear(ctx context.Context, named string) (string, error) {
	namespace, err := c.operatorNamespace(ctx, named)
	if !errors.Is(err, errNotInstalled) {
		return namespace, err
	}
	switch remains, err := uninstall.Remains(ctx, c); {
	case err != nil:
		return "", err
	case len(remains) > 0:
		return remains[0], nil
	}
	return "", errNotInstalled
}

func (f *uninstallFlags) run(cmd *cobra.Command, c *cluster) error {
	ctx := cmd.Context()
	plan, err := uninstall.Survey(ctx, c, f.Options)
	if errors.Is(err, uninstall.ErrNothingInstalled) {
		if _, elsewhere := c.namespaceToClear(ctx, ""); errors.Is(elsewhere, errNotInstalled) {
			return elsewhere
		}
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(f.Out, "Cluster: %s\n", c.config.Host)
	plan.Describe()
	fmt.Fprintln(f.Out)
	if f.dryRun {
		return nil
	}
	if err := plan.Check(); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if !f.yes && !agrees(ctx, cmd, "This cannot be undone. Remove all of it?") {
		return errors.New("nothing was changed: answer yes, or pass --yes")
	}
	return plan.Run(ctx)
}
