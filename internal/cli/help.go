package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/towline-k8s/towline/internal/cli/terminal"
)

// helpWidth is the most at which prose is easy to read. Help has it in a pipe too, which usually ends in a pager.
const helpWidth = 100

// printHelp is cobra's help, fitted to the terminal.
func printHelp(cmd *cobra.Command, _ []string) {
	p := terminal.New(cmd.OutOrStdout())
	if p.Width == 0 || p.Width > helpWidth {
		p.Width = helpWidth
	}
	heading := func(title string) {
		p.Line("")
		p.Line(terminal.Bold.Text(title + ":"))
	}
	printDescription(p, cmd)
	heading("Usage")
	if cmd.Runnable() {
		p.Prose("  ", cmd.UseLine())
	} else {
		p.Prose("  ", cmd.CommandPath()+" COMMAND")
	}
	if cmd.Example != "" {
		heading("Examples")
		for line := range strings.SplitSeq(cmd.Example, "\n") {
			p.Line(terminal.Plain.Text(line))
		}
	}
	for _, group := range append(slices.Clone(cmd.Groups()), &cobra.Group{Title: "More commands"}) {
		var entries []helpEntry
		for _, sub := range cmd.Commands() {
			if sub.GroupID == group.ID && sub.IsAvailableCommand() {
				entries = append(entries, helpEntry{sub.Name(), sub.Short})
			}
		}
		if len(entries) > 0 {
			heading(group.Title)
			printEntries(p, entries, cmd.Commands()[0].NamePadding())
		}
	}
	heading("Flags")
	printEntries(p, flagEntries(cmd.Flags()), 0)
	if cmd.HasAvailableSubCommands() {
		p.Line("")
		p.Prose("", "Run `"+cmd.CommandPath()+" COMMAND --help` for more about a command.")
	}
}

// printDescription joins the lines of each paragraph, unless some of them are indented.
func printDescription(p *terminal.Printer, cmd *cobra.Command) {
	if cmd.Long == "" {
		p.Prose("", cmd.Short)
		return
	}
	paragraphs := strings.Split(strings.TrimSpace(cmd.Long), "\n\n")
	for i, paragraph := range paragraphs {
		if !strings.Contains(paragraph, "\n ") && !strings.Contains(paragraph, "\t") {
			paragraphs[i] = strings.ReplaceAll(paragraph, "\n", " ")
		}
	}
	p.Prose("", strings.Join(paragraphs, "\n\n"))
}

// helpEntry is a command or a flag, and what it does.
type helpEntry struct{ name, meaning string }

func printEntries(p *terminal.Printer, entries []helpEntry, width int) {
	for _, entry := range entries {
		width = max(width, len(entry.name))
	}
	for _, entry := range entries {
		p.Paragraph("  "+terminal.Plain.Text(entry.name).Pad(width+2), terminal.Plain.Text(entry.meaning))
	}
}

func flagEntries(flags *pflag.FlagSet) (entries []helpEntry) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		short := "    "
		if flag.Shorthand != "" {
			short = "-" + flag.Shorthand + ", "
		}
		value, meaning := pflag.UnquoteUsage(flag)
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
			meaning += " (default: " + flag.DefValue + ")"
		}
		entries = append(entries, helpEntry{strings.TrimRight(short+"--"+flag.Name+" "+value, " "), meaning})
	})
	return entries
}
