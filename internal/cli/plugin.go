package cli

import (
	"context"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
)

// completionTimeout keeps a cluster that does not answer from freezing the shell.
const completionTimeout = 5 * time.Second

// ownCommand finds "towline" where an example runs it.
var ownCommand = regexp.MustCompile(`(?m)(^ *|\| )towline `)

// invokeAs sets root up for the name that the program was started under. kubectl
// runs kubectl-towline for `kubectl towline`, and kubectl_complete-towline to complete it.
func invokeAs(root *cobra.Command, program string, args []string) {
	switch strings.TrimSuffix(filepath.Base(program), ".exe") {
	case "kubectl_complete-towline":
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
		fallthrough
	case "kubectl-towline":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl towline"}
		root.CompletionOptions.DisableDefaultCmd = true
		for _, cmd := range append(slices.Clone(root.Commands()), root) {
			cmd.Example = ownCommand.ReplaceAllString(cmd.Example, "${1}kubectl towline ")
			cmd.Hidden = cmd.Hidden || cmd.GroupID == GroupInPods
		}
	}
	root.SetArgs(args)
}

// completeFlag has the shell offer values for one of cmd's flags.
func completeFlag(cmd *cobra.Command, name string, values func(context.Context) []string) {
	// It fails only for a flag that is missing, or has a function already.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, completion(values)))
}

func completion(values func(context.Context) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return slices.DeleteFunc(values(ctx), func(value string) bool {
			return !strings.HasPrefix(value, typed)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func (f *clusterFlags) contexts(context.Context) []string {
	config, err := f.rules.Load()
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(config.Contexts))
}

func (f *clusterFlags) namespaces(ctx context.Context) (names []string) {
	var list corev1.NamespaceList
	if c, err := f.connect(); err != nil || c.List(ctx, &list) != nil {
		return nil
	}
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names
}
