package main

import (
	"fmt"
	"strings"
)

// page is a Markdown file.
type page struct{ blocks []string }

func (p *page) String() string { return strings.Join(p.blocks, "\n\n") + "\n" }

func (p *page) paragraph(format string, args ...any) {
	p.blocks = append(p.blocks, strings.TrimSpace(fmt.Sprintf(format, args...)))
}

// row is the cells of a table's row, in Markdown.
type row []string

func (p *page) table(header row, rows []row) {
	lines := []string{header.String(), strings.Repeat("|---", len(header)) + "|"}
	for _, r := range rows {
		lines = append(lines, r.String())
	}
	p.paragraph("%s", strings.Join(lines, "\n"))
}

// list gives each row of two cells as a term and its meaning.
func (p *page) list(rows []row) {
	var lines []string
	for _, r := range rows {
		lines = append(lines, "- "+r[0]+": "+r[1])
	}
	p.paragraph("%s", strings.Join(lines, "\n"))
}

func (r row) String() string {
	cells := make([]string, len(r))
	for i, cell := range r {
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |"
}

var markup = strings.NewReplacer(`\`, `\\`, "<", `\<`, "*", `\*`, "[", `\[`)

// prose puts plain text on one line. Only its code spans count as Markdown.
func prose(text string) string {
	parts := strings.Split(strings.Join(strings.Fields(text), " "), "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = markup.Replace(parts[i])
	}
	return strings.Join(parts, "`")
}

// code gives each text as a code span, with commas between them.
func code(texts ...string) string {
	spans := make([]string, len(texts))
	for i, text := range texts {
		spans[i] = "`" + text + "`"
	}
	return strings.Join(spans, ", ")
}
