package terminal

import (
	"maps"
	"slices"
	"strings"
)

// ShortList is the length up to which a list is read more easily than its counts.
const ShortList = 8

// Item is a line of a list, and the noun under which it is counted.
type Item struct{ Kind, Text string }

// Brief gives the items' texts if whole is true or they are few, and else counts those of each kind.
func Brief(items []Item, whole bool) (lines []string) {
	counts := map[string]int{}
	for _, item := range items {
		lines = append(lines, item.Text)
		counts[item.Kind]++
	}
	if whole || len(items) <= ShortList {
		return lines
	}
	return []string{Tally(counts)}
}

// Tally is such as "2 Ingresses, 1 Service".
func Tally(counts map[string]int) string {
	var parts []string
	for _, noun := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, Count(counts[noun], noun))
	}
	return strings.Join(parts, ", ")
}

// List prints an empty line, a heading and the lines under it, or nothing if there are none.
// On a terminal each line has the mark.
func (p *Printer) List(heading string, mark Mark, lines []string) {
	if len(lines) > 0 {
		p.Line("")
		p.Paragraph("", Bold.Text(heading+":"))
	}
	for _, line := range lines {
		body := strings.TrimLeft(line, " ")
		p.Paragraph(spaces(2+len(line)-len(body))+p.Lead(mark), Plain.Text(body))
	}
}

// OfferDetails ends a plan in which counts stand for lists.
func (p *Printer) OfferDetails() {
	p.Line("")
	p.Line(Faint.Text("--details names each of these."))
}

// Step announces one of a command's steps.
func (p *Printer) Step(number, of int, title string) {
	p.Paragraph(Faint.Textf("[%d/%d]", number, of)+" ", Plain.Text(title))
}
