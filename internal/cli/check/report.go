package check

import (
	"strings"

	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/translate"
)

// Report is the outcome of a check.
type Report struct {
	// Objects counts all that were read, of whatever kind.
	Objects  int
	Served   []Served
	Findings []Finding
}

// Served is an object that the operator will serve, and how.
type Served struct {
	Position
	Object  string   `json:"object"`
	Details []Detail `json:"details"`
}

// Count gives the number of findings of one level.
func (r Report) Count(level translate.Level) int {
	n := 0
	for _, f := range r.Findings {
		if f.Level == level {
			n++
		}
	}
	return n
}

// Fails reports whether there is an error or, if strict, a warning.
func (r Report) Fails(strict bool) bool {
	return r.Count(translate.Error) > 0 || strict && r.Count(translate.Warning) > 0
}

var levels = map[translate.Level]struct {
	name string
	mark terminal.Mark
}{
	translate.Info: {"note", terminal.Note}, translate.Warning: {"warning", terminal.Warning}, translate.Error: {"error", terminal.Failure},
}

// Print lays the report out. In a pipe a finding is one line, in the form that editors and CI systems link to its place.
func (r Report) Print(p *terminal.Printer, strict bool) {
	for _, s := range r.Served {
		p.Paragraph("", terminal.Bold.Text(s.Object)+" "+terminal.Faint.Textf("(%s)", s.Position))
		PrintDetails(p, s.Details)
		p.Line("")
	}
	for _, f := range r.Findings {
		f.print(p)
	}
	if len(r.Findings) > 0 {
		p.Line("")
	}
	verdict := terminal.OK
	if r.Fails(strict) {
		verdict = terminal.Failure
	} else if r.Fails(true) {
		verdict = terminal.Warning
	}
	p.Paragraph(p.Lead(verdict), terminal.Bold.Textf("%s read, %d served: %s, %s, %s", terminal.Count(r.Objects, "object"), len(r.Served),
		terminal.Count(r.Count(translate.Error), "error"), terminal.Count(r.Count(translate.Warning), "warning"),
		terminal.Count(r.Count(translate.Info), "note")))
}

// PrintDetails prints facts about an object, under its name.
func PrintDetails(p *terminal.Printer, details []Detail) {
	width := 8
	for _, d := range details {
		width = max(width, len(d.Label))
	}
	for _, d := range details {
		style := terminal.Plain
		if d.Label == "funnel" {
			style = terminal.Accent
		}
		p.Paragraph("  "+terminal.Faint.Text(d.Label).Pad(width+1), style.Text(d.Text))
	}
}

func (f Finding) print(p *terminal.Printer) {
	level := levels[f.Level]
	head := terminal.Plain.Textf("%s: ", f.Position) + level.mark.Style().Text(level.name+":")
	body := terminal.Plain.Text(f.Message) + " " + terminal.Faint.Textf("[%s]", f.Reason)
	if f.Object != "" {
		body = terminal.Bold.Text(f.Object+":") + " " + body
	}
	if p.Width == 0 {
		p.Line(head + " " + body)
		return
	}
	p.Paragraph(level.mark.Text(), head)
	p.Paragraph("    ", body)
}

// String is the report as a pipe gets it.
func (r Report) String() string {
	var text strings.Builder
	r.Print(&terminal.Printer{Out: &text}, false)
	return text.String()
}

// Document is the whole of `-o json`. It is a published format: fields may be added, and none changes.
type Document struct {
	Objects  int              `json:"objects"`
	Served   []Served         `json:"served"`
	Findings []writtenFinding `json:"findings"`
}

type writtenFinding struct {
	Position
	Level   string `json:"level"`
	Reason  string `json:"reason"`
	Object  string `json:"object,omitempty"`
	Message string `json:"message"`
}

// Document gives the report for JSON, in which no list is null.
func (r Report) Document() Document {
	d := Document{Objects: r.Objects, Served: append([]Served{}, r.Served...), Findings: []writtenFinding{}}
	for _, f := range r.Findings {
		d.Findings = append(d.Findings, writtenFinding{f.Position, levels[f.Level].name, f.Reason, f.Object, f.Message})
	}
	return d
}
