package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/towline-k8s/towline/internal/cli/backup"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Save the install's devices, addresses, certificates and CA",
		Long: `Write to standard output all that a new cluster needs to come back with the same devices,
shared addresses, certificates and CA. Your manifests, Helm values and credentials are not in it.

The output holds private keys, and so is never written to a terminal.`,
		Example: "  towline backup -n tailscale >towline-backup.json",
		Args:    cobra.NoArgs,
	}
	connection := addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if terminal.Is(cmd.OutOrStdout()) {
			return usageError{errors.New(
				"a backup holds private keys, and is not written to a terminal: add >towline-backup.json, or pipe it into a program")}
		}
		c, err := connection.connect()
		if err != nil {
			return err
		}
		namespace, err := c.operatorNamespace(cmd.Context(), connection.overrides.Context.Namespace)
		if err != nil {
			return err
		}
		b, err := backup.Take(cmd.Context(), c, namespace)
		if err != nil {
			return err
		}
		keepPrivate(cmd.OutOrStdout())
		if err := b.Write(cmd.OutOrStdout()); err != nil {
			return fmt.Errorf("writing the backup: %w", err)
		}
		// Whoever sends both streams to one file must still get a backup that can be read.
		if !sameFile(cmd.OutOrStdout(), cmd.ErrOrStderr()) {
			terminal.New(cmd.ErrOrStderr()).Say(terminal.OK,
				fmt.Sprintf("Backed up namespace %s (%s). The backup holds private keys: encrypt it.", namespace, b.Summary()))
		}
		return nil
	}
	return cmd
}

// statOf gives nil for a stream that is no open file.
func statOf(stream io.Writer) os.FileInfo {
	file, _ := stream.(*os.File)
	info, _ := file.Stat() // A nil file gives an error.
	return info
}

func sameFile(a, b io.Writer) bool { return os.SameFile(statOf(a), statOf(b)) }

// keepPrivate takes from a file the rights that the shell gave to other users.
func keepPrivate(out io.Writer) {
	if info := statOf(out); info != nil && info.Mode().IsRegular() {
		_ = out.(*os.File).Chmod(info.Mode() &^ 0o077) // Not every file system has modes.
	}
}

type restoreFlags struct {
	dryRun, keepLive, details bool
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE...",
		Short: "Put a backup into a cluster, before the operator is installed there",
		Long: `Create the namespace and the objects of a backup. Then install the chart there and apply
your manifests, in any order. FILE is what towline backup wrote, a directory with id.json and
state.json, or - for standard input. The namespace is that of -n, else that of the backup.

It changes nothing that exists, and can be interrupted and run again. If the cluster has
another identity than the backup for anything, it lists those and writes nothing.`,
		Example: "  towline restore -n tailscale towline-backup.json",
		Args:    cobra.MinimumNArgs(1),
	}
	connection, f := addClusterFlags(cmd), &restoreFlags{}
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "check the backup against the cluster, and change nothing")
	addDetailsFlag(cmd, &f.details)
	cmd.Flags().BoolVar(&f.keepLive, "keep-live", false, "keep the cluster's identities where they differ, and restore the rest")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if slices.Contains(paths, "-") && terminal.Is(cmd.InOrStdin()) {
			return usageError{errors.New("nothing is piped to standard input: pipe the backup in, or name its file")}
		}
		b, err := backup.Read(cmd.InOrStdin(), paths...)
		if err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
		c, err := connection.connect()
		if err != nil {
			return err
		}
		namespace := cmp.Or(connection.overrides.Context.Namespace, b.Namespace(), usualNamespace)
		return f.run(cmd, c, namespace, b)
	}
	return cmd
}

func (f *restoreFlags) run(cmd *cobra.Command, c *cluster, namespace string, b *backup.Backup) error {
	plan, err := backup.Compare(cmd.Context(), c, namespace, b)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	shown := plan.Conflicts
	if !f.details && len(shown) > terminal.ShortList {
		shown = append(slices.Clone(shown[:terminal.ShortList]), fmt.Sprintf("and %d more, which --details names", len(shown)-terminal.ShortList))
	}
	conflicts := "\n  " + strings.Join(shown, "\n  ")
	if len(plan.Conflicts) > 0 && !f.keepLive {
		return fmt.Errorf("nothing was changed, as namespace %s has other identities than the backup:%s\n%s",
			namespace, conflicts, adviceOnConflicts(plan, namespace))
	}
	out := terminal.New(cmd.OutOrStdout())
	out.Paragraph(terminal.Bold.Text("Cluster:")+" ", terminal.Plain.Textf("%s, namespace %s", c.config.Host, namespace))
	out.Paragraph(terminal.Bold.Text("Backup:")+" ", terminal.Plain.Text(b.Summary()))
	if b.FromKubectl {
		out.Say(terminal.Warning, "These files of kubectl may lack the CA and the shared addresses of a Headscale install. "+
			"What is not counted above is made anew.")
	}
	if len(plan.Conflicts) > 0 {
		out.Say(terminal.Warning, "Kept as the cluster has it:"+conflicts)
	}
	if f.dryRun {
		out.Say(terminal.OK, fmt.Sprintf("Objects to create: %d, already there: %d. Nothing was changed.", plan.Missing(), plan.Present))
		return nil
	}
	if err := plan.Run(cmd.Context()); err != nil {
		return fmt.Errorf("the restore is not complete, so run it again before you install the chart: %w", err)
	}
	out.Say(terminal.OK, fmt.Sprintf("Objects created: %d, already there: %d.", plan.Missing(), plan.Present))
	out.Prose("", "With the old cluster stopped, install the chart in this namespace if it is not there, and apply your manifests.")
	return nil
}

func adviceOnConflicts(plan *backup.Plan, namespace string) string {
	const keep = "To keep the cluster's and restore the rest, pass --keep-live."
	if !plan.OtherID {
		return "To get the backup's, delete your objects that have the cluster's, or the Secret of a CA that no client trusts, " +
			"and run this again.\n" + keep
	}
	return fmt.Sprintf(`An operator has already started here. To get the backup's identities,
delete what you have exposed here, if anything, and then, with the operator's name if you changed it:
  kubectl -n %[1]s scale deployment operator --replicas=0
  kubectl -n %[1]s wait pod -l app=operator --for=delete
  kubectl -n %[1]s delete secret %[2]s
Run this command again, and scale the operator up.
%[3]s`, namespace, names.IDSecret, keep)
}
