package status

import (
	"fmt"
	"strings"

	"github.com/towline-k8s/towline/internal/cli/terminal"
)

// Summary counts rows. Its JSON is a published format.
type Summary struct {
	Total  int           `json:"total"`
	States map[State]int `json:"states"`
	Public int           `json:"public"`

	publicNames []string
}

// Summarize counts rows.
func Summarize(rows []Row) Summary {
	s := Summary{Total: len(rows), States: map[State]int{}}
	for _, row := range rows {
		s.States[row.State]++
		if row.Public {
			s.Public, s.publicNames = s.Public+1, append(s.publicNames, row.Source().String())
		}
	}
	return s
}

var marks = map[State]terminal.Mark{
	Serving: terminal.OK, Degraded: terminal.Warning, Ignored: terminal.Warning, Failing: terminal.Failure,
	Waiting: terminal.Waiting, Deleting: terminal.Waiting,
}

func (s State) text(p *terminal.Printer) terminal.Text {
	return p.Lead(marks[s]) + marks[s].Style().Text(string(s))
}

// Print gives the counts under the worst state's mark, and names what is public.
func (s Summary) Print(p *terminal.Printer) {
	var counts []string
	worst := terminal.OK
	for _, state := range []State{Serving, Degraded, Waiting, Failing, Ignored, Deleting} {
		if n := s.States[state]; n > 0 {
			counts, worst = append(counts, fmt.Sprintf("%d %s", n, strings.ToLower(string(state)))), max(worst, marks[state])
		}
	}
	p.Paragraph(p.Lead(worst), terminal.Bold.Textf("%d in all: %s.", s.Total, strings.Join(counts, ", ")))
	if s.Public > 0 {
		p.Paragraph(p.Lead(terminal.Note), terminal.Accent.Text("Open to the internet: "+firstOf(s.publicNames)+"."))
	}
}
