package terminal

import (
	"cmp"
	"slices"
)

const (
	// gap is between two columns.
	gap = 3
	// hang indents what goes on under a row.
	hang = 4
)

// Column is a column of a Table.
type Column struct {
	Title string
	// Optional columns are left out of a terminal that is too narrow, the last first.
	Optional bool
}

// Table prints rows in columns. In a pipe a row is one line, with "-" for an empty cell. On a terminal the
// table fits the width and no word is broken: after a cell that is too wide, a row leaves the columns and wraps.
type Table struct {
	Columns []Column
	// Remark is the title of a last column of prose, if there is one. On a terminal it goes under its row.
	Remark string

	// seen has the widths of each column's cells, in order. With it the later rows of a watch line up.
	seen [][]int
	// shown has the columns that the header names.
	shown []bool
}

// Print prints rows, under a header if they are the first.
func (t *Table) Print(p *Printer, rows [][]Text) {
	if len(rows) == 0 {
		return
	}
	if t.seen == nil {
		t.seen = make([][]int, len(t.Columns))
		var header []Text
		for _, column := range t.Columns {
			header = append(header, Bold.Text(column.Title))
		}
		if t.Remark != "" && p.Width == 0 {
			header = append(header, Bold.Text(t.Remark))
		}
		rows = append([][]Text{header}, rows...)
	}
	for i := range t.seen {
		for _, row := range rows {
			t.seen[i] = append(t.seen[i], row[i].Width())
		}
		slices.Sort(t.seen[i])
	}
	widths := t.fit(p.Width)
	for _, row := range rows {
		t.printRow(p, row, widths)
	}
}

// fit gives each column's width, or 0 for one that is left out.
func (t *Table) fit(limit int) []int {
	widths := make([]int, len(t.Columns))
	spare := limit + gap
	for i, seen := range t.seen {
		// A few long names must not cost every row a column.
		if t.shown == nil || t.shown[i] {
			widths[i] = max(seen[len(seen)*3/4], len(t.Columns[i].Title), 1)
			spare -= widths[i] + gap
		}
	}
	if t.shown == nil {
		t.shown = make([]bool, len(widths))
		for i, column := range slices.Backward(t.Columns) {
			if t.shown[i] = limit == 0 || spare >= 0 || !column.Optional; !t.shown[i] {
				spare, widths[i] = spare+widths[i]+gap, 0
			}
		}
	}
	for ; limit > 0 && spare < 0 && slices.Max(widths) > 1; spare++ {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	for i, seen := range t.seen {
		for _, width := range seen {
			if more := width - widths[i]; t.shown[i] && more > 0 && (limit == 0 || more <= spare) {
				widths[i], spare = width, spare-more
			}
		}
	}
	return widths
}

func (t *Table) printRow(p *Printer, row []Text, widths []int) {
	var line Text
	start, aligned := 0, true
	for i, width := range widths {
		if width == 0 {
			continue
		}
		cell, at := cmp.Or(row[i], Faint.Text("-")), start
		if aligned = aligned && line.Width() < max(start, 1) && (p.Width == 0 || start+cell.Width() <= p.Width); !aligned && line != "" {
			if at = line.Width() + gap; at+cell.Width() > p.Width {
				p.Line(line)
				line, at = "", min(hang/2, p.Width-cell.Width())
			}
		}
		line, start = line.Pad(at)+cell, start+width+gap
	}
	switch remark := row[len(widths):]; {
	case len(remark) == 0:
		p.Line(line)
	case p.Width == 0:
		p.Line(line.Pad(start) + cmp.Or(remark[0], "-"))
	default:
		if p.Line(line); remark[0] != "" {
			p.Paragraph(spaces(hang), remark[0])
		}
	}
}
