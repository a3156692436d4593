package main

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/towline-k8s/towline/internal/cli"
)

// commonFlags are described once, and under no command.
var commonFlags = []string{"help", "kubeconfig", "context", "namespace"}

func writeCommands(p *page) error {
	p.paragraph("# Commands")
	p.paragraph("`towline COMMAND --help` adds details and examples. Commands that use a cluster take `-n` and kubectl's " +
		"connection flags. The exit code is 0 for success, 1 for failure and 2 for a usage error. `NO_COLOR` turns colour off.")
	for _, cmd := range cli.Command().Commands() {
		if cmd.GroupID == cli.GroupInPods {
			continue
		}
		p.paragraph("## %s", cmd.CommandPath())
		p.paragraph("%s.", prose(cmd.Short))
		own := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if !slices.Contains(commonFlags, flag.Name) {
				own.AddFlag(flag)
			}
		})
		if own.HasAvailableFlags() {
			p.paragraph("```\n%s\n%s```", cmd.UseLine(), own.FlagUsages())
		}
	}
	return nil
}
