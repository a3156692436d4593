package takeover

import (
	"context"
	"fmt"
	"strings"

	"github.com/towline-k8s/towline/internal/cli/terminal"
)

// Plan is what a switch will do.
type Plan struct {
	Title string
	// Obstacles are reasons not to go ahead, each with its fix.
	Obstacles []string

	// sections come between the two.
	sections []section
	execute  func(context.Context) error
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return p.execute == nil }

// Execute carries out a Plan that is not Empty, whatever its Obstacles.
func (p *Plan) Execute(ctx context.Context) error { return p.execute(ctx) }

// section is a part of a Plan.
type section struct {
	heading string
	mark    terminal.Mark
	lines   []string
	// shorten, if set, says the same of many lines in few.
	shorten func([]string) []string
}

func (p *Plan) add(sections ...section) { p.sections = append(p.sections, sections...) }

// Print shortens long lists unless details is true. What is removed, and each obstacle, is always named.
func (p *Plan) Print(out *terminal.Printer, details bool) {
	out.Paragraph("", terminal.Bold.Text(p.Title))
	shortened := false
	for _, s := range p.sections {
		lines := s.lines
		if s.shorten != nil && !details && len(lines) > terminal.ShortList {
			lines = s.shorten(lines)
		}
		shortened = shortened || len(lines) < len(s.lines)
		out.List(s.heading, s.mark, lines)
	}
	out.List("Obstacles", terminal.Failure, p.Obstacles)
	if shortened {
		out.OfferDetails()
	}
}

// String is the whole plan, as a pipe gets it.
func (p *Plan) String() string {
	var text strings.Builder
	p.Print(&terminal.Printer{Out: &text}, true)
	return text.String()
}

// countKinds shortens lines that each begin with an object's kind.
func countKinds(lines []string) []string {
	counts := map[string]int{}
	for _, line := range lines {
		counts[strings.Fields(line)[0]]++
	}
	return []string{terminal.Tally(counts)}
}

// foldAlike shortens lines of the form "object: text" to one for each text.
func foldAlike(lines []string) (folded []string) {
	counts := map[string]int{}
	for _, line := range lines {
		_, text, _ := strings.Cut(line, ": ")
		counts[text]++
	}
	for _, line := range lines {
		switch object, text, _ := strings.Cut(line, ": "); {
		case text == "", counts[text] == 1:
			folded = append(folded, line)
		case counts[text] > 1:
			folded = append(folded, fmt.Sprintf("%s and %d more: %s", object, counts[text]-1, text))
			counts[text] = 0
		}
	}
	return folded
}
