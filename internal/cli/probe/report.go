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

func (r *Report) String() string {
	var out strings.Builder
	line := func(format string, args ...any) {
		out.WriteString(terminal.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	results := func(indent string, all []Result) {
		for _, result := range all {
			line("%s%-7s  %s", indent, result.Outcome, result.Name)
			for detail := range strings.Lines(result.Detail) {
				line("%s           %s", indent, strings.TrimSpace(detail))
			}
		}
	}
	line("Control plane: %s", r.Server)
	if r.Interrupted {
		line("The run was interrupted.")
	}
	out.WriteString("\nContract:\n")
	results("  ", r.Contract)
	out.WriteString("\nQuestions:\n")
	for i, answer := range r.Questions {
		line("  %d. %s", i+1, answer.Title)
		results("     ", answer.Parts)
	}
	out.WriteString("\n")
	if r.Earlier != (Removal{}) {
		line("Of earlier runs: %s", r.Earlier)
	}
	if r.Removed.Failure != "" {
		line("Of this run: %s", r.Removed)
	} else {
		line("All that this run made is removed.")
	}
	return out.String()
}

func (r Removal) String() string {
	text := fmt.Sprintf("removed devices: %d, keys: %d, Services: %d.", r.Devices, r.Keys, r.Services)
	if r.Failure != "" {
		text += fmt.Sprintf(" More may be left, with names that begin with %s: run the command with --clean. The cause: %s",
			mark, strings.ReplaceAll(r.Failure, "\n", "; "))
	}
	return text
}
