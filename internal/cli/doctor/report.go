package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/towline-k8s/towline/internal/cli/terminal"
)

// linkWidth fits the longest Link, and verdictWidth the longest Verdict.
const linkWidth, verdictWidth = 11, 9

// Report prints sections as they come, and sums them up.
type Report struct {
	// Out may be nil, to print nothing.
	Out *terminal.Printer
	// ProblemsOnly leaves out what holds or was not checked. The summary still counts it.
	ProblemsOnly bool

	sections []Section
	notes    []string
	// transcript is all of it, as a pipe would get it.
	transcript strings.Builder
}

// Document is a Report for programs. Its JSON is a published format: fields may be added, and none changes.
type Document struct {
	Summary Summary  `json:"summary"`
	Items   []Item   `json:"items"`
	Notes   []string `json:"notes,omitempty"`
}

// Item is a Section with the gravest of its verdicts. One that is ok but for links that were not checked is Unchecked.
type Item struct {
	Verdict Verdict `json:"verdict"`
	Section
}

// Summary counts Items by their Verdict.
type Summary struct {
	OK        int `json:"ok"`
	Unchecked int `json:"unchecked"`
	Warning   int `json:"warning"`
	Waiting   int `json:"waiting"`
	Denied    int `json:"denied"`
	Broken    int `json:"broken"`
	// NotChecked has the links that were not checked somewhere.
	NotChecked []Link `json:"notChecked,omitempty"`
}

func (s Section) unchecked() (links []Link) {
	for _, f := range s.all() {
		if f.Verdict == Unchecked {
			links = append(links, f.Link)
		}
	}
	return distinct(links)
}

// hidesTheObject is true of an unchecked link, but for the two that depend on this machine and on recent traffic.
func (f Finding) hidesTheObject() bool {
	return f.Verdict == Unchecked && f.Link != LinkCaller && f.Link != LinkPath
}

func (s Section) verdict() Verdict {
	worst := s.worst().Verdict
	if worst == OK && slices.ContainsFunc(s.all(), Finding.hidesTheObject) {
		return Unchecked
	}
	return worst
}

// Document gives what has been reported.
func (r *Report) Document() Document {
	d := Document{Items: []Item{}, Notes: r.notes}
	counts, unchecked := map[Verdict]int{}, []Link{}
	for _, s := range r.sections {
		counts[s.verdict()]++
		unchecked = append(unchecked, s.unchecked()...)
		if !r.ProblemsOnly || s.verdict() > OK || s.Answer != nil {
			d.Items = append(d.Items, Item{s.verdict(), s})
		}
	}
	d.Summary = Summary{counts[OK], counts[Unchecked], counts[Warning], counts[Waiting], counts[Denied], counts[Broken], distinct(unchecked)}
	return d
}

// Transcript is the whole Report as plain text.
func (r *Report) Transcript() string { return r.transcript.String() }

// Failed reports whether any path stopped, or a caller that was asked about is not known to get through.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.sections, func(s Section) bool {
		return s.worst().stops() || s.Answer != nil && (s.Answer.Allowed == No || s.Answer.Allowed == Unknown)
	})
}

func (r *Report) print(draw func(page)) {
	draw(page{Printer: &terminal.Printer{Out: &r.transcript}})
	if r.Out != nil {
		draw(page{r.Out, r.ProblemsOnly})
	}
}

func (r *Report) line(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
	r.print(func(p page) { p.Paragraph("", terminal.Plain.Textf(format, args...)) })
}

// add prints a section. A brief one that has no fault takes one line, and of one that has, only the faults show.
func (r *Report) add(s Section, brief bool) {
	r.sections = append(r.sections, s)
	r.print(func(p page) { p.section(s, brief) })
}

// Conclude prints the summary.
func (r *Report) Conclude() {
	summary, verdict := r.Document().Summary, OK
	var stopped []string
	for _, s := range r.sections {
		findings := s.all()
		if i := slices.IndexFunc(findings, func(f Finding) bool { return f.stops() && f.Verdict != Denied }); i >= 0 {
			stopped = append(stopped, fmt.Sprintf("%s (%s)", s.Subject, findings[i].Link))
		}
	}
	conclusion := "All is well."
	switch {
	case len(stopped) > 0:
		conclusion, verdict = "Not working: "+someOf(stopped)+".", Broken
	case summary.Denied > 0:
		conclusion, verdict = "No fault found, but the caller is refused.", Denied
	case summary.Warning > 0:
		conclusion, verdict = "Nothing is broken, but see the warnings.", Warning
	case len(summary.NotChecked) > 0,
		slices.ContainsFunc(r.sections, func(s Section) bool { return s.Answer != nil }): // Its caller has sent nothing.
		conclusion, verdict = "No fault found.", Unchecked
	}
	text := terminal.Bold.Text(conclusion)
	if len(summary.NotChecked) > 0 {
		text += terminal.Plain.Textf(" Not checked: %s.", strings.ReplaceAll(strings.Trim(fmt.Sprint(summary.NotChecked), "[]"), " ", ", "))
	}
	r.print(func(p page) {
		p.Line("")
		if len(r.sections) > 2 {
			p.Paragraph("", terminal.Plain.Textf("Examined %d: %s.", len(r.sections), summary.counts()))
		}
		p.Paragraph(p.mark(verdict), text)
	})
}

func (s Summary) counts() string {
	var parts []string
	for _, part := range []struct {
		count int
		word  string
	}{
		{s.OK, "ok"}, {s.Unchecked, "not fully checked"}, {s.Warning, "with a warning"},
		{s.Waiting, "waiting"}, {s.Denied, "denied"}, {s.Broken, "broken"},
	} {
		if part.count > 0 {
			parts = append(parts, fmt.Sprint(part.count, " ", part.word))
		}
	}
	return strings.Join(parts, ", ")
}

var marks = map[Verdict]terminal.Mark{
	Unchecked: terminal.Note, OK: terminal.OK, Warning: terminal.Warning,
	Waiting: terminal.Waiting, Denied: terminal.Failure, Broken: terminal.Failure,
}

// page lays sections out. A terminal gets marks, and a pipe words to search for.
type page struct {
	*terminal.Printer
	problemsOnly bool
}

func (p page) mark(v Verdict) terminal.Text {
	if p.Width == 0 {
		return ""
	}
	return marks[v].Text()
}

func (p page) section(s Section, brief bool) {
	verdict := s.verdict()
	switch {
	case verdict > OK, s.Answer != nil:
	case p.problemsOnly:
		return
	case brief && verdict == OK:
		p.Paragraph(p.mark(OK), terminal.Plain.Textf("%s: ok", s.Subject))
		return
	case brief:
		// The furthest link that was not seen says most about the traffic.
		var last Finding
		for _, f := range s.all() {
			if f.hidesTheObject() {
				last = f
			}
		}
		p.Paragraph(p.mark(verdict), terminal.Plain.Textf("%s: ", s.Subject)+terminal.Faint.Textf("%s: %s", last.Link, last.Text))
		return
	}
	faultsOnly := brief || p.problemsOnly
	if brief {
		p.Paragraph(p.mark(verdict), terminal.Bold.Text(s.Subject))
	} else {
		p.Paragraph("", terminal.Bold.Text(s.Subject))
	}
	for _, f := range s.Findings {
		if !faultsOnly || f.Verdict > OK {
			p.finding(f, "", "")
		}
	}
	path := s.Path
	if faultsOnly {
		path = towardsFaults(path)
	} else if len(path) > 0 {
		p.Line(terminal.Bold.Text("Path of its traffic"))
	}
	p.hops(path, "")
	if a := s.Answer; a != nil {
		p.Line("")
		p.Paragraph("", terminal.Bold.Text(a.Text))
		if a.Unknowable != "" {
			p.Paragraph("", terminal.Faint.Textf("Not known: %s.", a.Unknowable))
		}
	}
}

// towardsFaults keeps the faults, and the hops that say which of the object's traffic meets them.
func towardsFaults(hops []Hop) (kept []Hop) {
	for _, hop := range hops {
		hop.Next = towardsFaults(hop.Next)
		if hop.Verdict > OK || len(hop.Next) > 0 && (hop.Link == LinkRoute || hop.Link == LinkService) {
			kept = append(kept, hop)
		} else {
			kept = append(kept, hop.Next...)
		}
	}
	return kept
}

// hops draws a tree where the way forks. rails are the lines of the forks above.
func (p page) hops(hops []Hop, rails string) {
	for i, hop := range hops {
		fork, below := "", rails
		switch {
		case len(hops) == 1:
		case i < len(hops)-1:
			fork, below = "├ ", rails+"│ "
		default:
			fork, below = "└ ", rails+"  "
		}
		p.finding(hop.Finding, rails+fork, below)
		p.hops(hop.Next, below)
	}
}

// finding prints the rails first before its first line, and rest before the others.
func (p page) finding(f Finding, first, rest string) {
	label, body := terminal.Plain, terminal.Plain
	if f.Verdict == Unchecked {
		label, body = terminal.Faint, terminal.Faint
	} else if f.Verdict > OK {
		label = marks[f.Verdict].Style()
	}
	verdict := cmp.Or(p.mark(f.Verdict), terminal.Plain.Text(f.Verdict.String()).Pad(verdictWidth+2))
	lead := "  " + verdict + label.Text(string(f.Link)).Pad(linkWidth+2)
	hang := terminal.Text("").Pad(lead.Width()) + terminal.Faint.Text(rest)
	lead += terminal.Faint.Text(first)
	for _, line := range p.wrap(lead.Width(), f.Text) {
		p.Line(lead + body.Text(line))
		lead = hang
	}
	if f.Fix == "" {
		return
	}
	const fix = "fix: "
	lead = hang + terminal.Bold.Text(fix)
	for _, line := range p.wrap(lead.Width(), f.Fix) {
		p.Line(lead + terminal.Plain.Text(line))
		lead = hang.Pad(lead.Width())
	}
}

// wrap breaks text into the lines that fit beside a lead, which Paragraph cannot repeat on each.
func (p page) wrap(lead int, text string) []string {
	var out strings.Builder
	narrow := terminal.Printer{Out: &out}
	if p.Width > 0 {
		narrow.Width = max(p.Width-lead, 1)
	}
	narrow.Paragraph("", terminal.Plain.Text(text))
	return strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
}
