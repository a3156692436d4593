package probe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/towline-k8s/towline/internal/cli/terminal"
)

// Outcome is how a case or a part of a question has ended.
type Outcome string

// A case of the contract is Passed, Failed or Skipped, and a part of a question Settled or Open.
const (
	Passed  Outcome = "pass"
	Failed  Outcome = "FAIL"
	Skipped Outcome = "skip"
	Settled Outcome = "settled"
	Open    Outcome = "open"
)

// Result is the Outcome of a case, or of a part of a question.
type Result struct {
	Name    string
	Outcome Outcome
	// Detail is what was seen, or why nothing was.
	Detail string
}

// Answer is what a run has found out about one question.
type Answer struct {
	Title string
	Parts []Result
}

// Report holds nothing that is private.
type Report struct {
	Server    string
	Contract  []Result
	Questions []Answer
	// Earlier is of what other runs had left, and Removed of what this one had at its end.
	Earlier, Removed Removal
	Interrupted      bool
}

// Good reports whether the run was whole, found the contract kept, and left nothing behind.
func (r *Report) Good() bool {
	failed := func(result Result) bool { return result.Outcome == Failed }
	return !r.Interrupted && r.Removed.Failure == "" && !slices.ContainsFunc(r.Contract, failed)
}

var marks = map[Outcome]terminal.Mark{Passed: terminal.OK, Settled: terminal.OK, Failed: terminal.Failure, Open: terminal.Warning}

// Print lays the report out.
func (r *Report) Print(p *terminal.Printer) {
	results := func(indent terminal.Text, all []Result) {
		for _, result := range all {
			mark := marks[result.Outcome]
			lead := indent + p.Lead(mark) + mark.Style().Text(string(result.Outcome)).Pad(9)
			p.Paragraph(lead, terminal.Plain.Text(result.Name))
			for detail := range strings.Lines(result.Detail) {
				p.Paragraph(indent.Pad(lead.Width()+2), terminal.Faint.Text(strings.TrimSpace(detail)))
			}
		}
	}
	p.Prose("", "Control plane: "+r.Server)
	if r.Interrupted {
		p.Say(terminal.Warning, "The run was interrupted.")
	}
	p.Line("")
	p.Line(terminal.Bold.Text("Contract:"))
	results("  ", r.Contract)
	p.Line("")
	p.Line(terminal.Bold.Text("Questions:"))
	for i, answer := range r.Questions {
		p.Paragraph(terminal.Plain.Textf("  %d. ", i+1), terminal.Plain.Text(answer.Title))
		results("     ", answer.Parts)
	}
	p.Line("")
	if r.Earlier != (Removal{}) {
		p.Say(terminal.Note, "Of earlier runs: "+r.Earlier.String())
	}
	if r.Removed.Failure != "" {
		p.Say(terminal.Failure, "Of this run: "+r.Removed.String())
	} else {
		p.Say(terminal.OK, "All that this run made is removed.")
	}
}

// String is the report as a file gets it.
func (r *Report) String() string {
	var text strings.Builder
	r.Print(&terminal.Printer{Out: &text})
	return text.String()
}

func (r Removal) String() string {
	text := fmt.Sprintf("removed devices: %d, keys: %d, Services: %d.", r.Devices, r.Keys, r.Services)
	if r.Failure != "" {
		text += fmt.Sprintf(" More may be left, with names that begin with %s: run the command with --clean. The cause: %s",
			mark, strings.ReplaceAll(r.Failure, "\n", "; "))
	}
	return text
}
