package terminal

import (
	"cmp"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// usualWidth is assumed of a terminal that does not tell its size.
const usualWidth = 80

// Printer writes lines to a terminal, a pipe or a file. After a write has failed it writes no more.
type Printer struct {
	Out io.Writer
	// Width is the terminal's. It is 0 for a pipe or a file, whose lines are never wrapped.
	Width  int
	Colour bool

	err error
}

// New gives a Printer that suits out.
func New(out io.Writer) *Printer {
	file, _ := out.(*os.File)
	if !Is(file) {
		return &Printer{Out: out}
	}
	width, _, _ := term.GetSize(int(file.Fd())) // It gives 0 with an error.
	return &Printer{Out: out, Width: cmp.Or(width, usualWidth), Colour: wantsColour()}
}

// Is reports whether a reader or a writer is a terminal.
func Is[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func wantsColour() bool {
	// The old console of Windows prints the codes as they are.
	oldConsole := runtime.GOOS == "windows" && os.Getenv("WT_SESSION") == "" && os.Getenv("TERM") == ""
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && !oldConsole
}

// Err gives the error of the first write that failed.
func (p *Printer) Err() error { return p.err }

// Line prints a line as it is. Use it for what users copy, such as a command.
func (p *Printer) Line(text Text) {
	line := string(text)
	if !p.Colour {
		line = ansi.Strip(line)
	}
	if p.err == nil {
		_, p.err = io.WriteString(p.Out, strings.TrimRight(line, " ")+"\n")
	}
}

// Paragraph prints lead and then body, which wraps at spaces and hangs under its own start.
// A word that is wider than the terminal stays whole.
func (p *Printer) Paragraph(lead, body Text) {
	indent := lead.Width()
	line, column, fresh := lead, indent, true
	for word := range strings.SplitSeq(string(body), " ") {
		width := Text(word).Width()
		switch {
		case fresh:
		case p.Width > 0 && width > 0 && column+1+width > p.Width:
			p.Line(line)
			// A long word gives up the indent before it lets the terminal break it.
			column = max(min(indent, p.Width-width), 0)
			line = spaces(column)
		default:
			line, column = line+" ", column+1
		}
		line, column, fresh = line+Text(word), column+width, false
	}
	p.Line(line)
}

// Lead gives a mark on a terminal and nothing in a pipe, where scripts read lines from their start.
func (p *Printer) Lead(mark Mark) Text {
	if p.Width == 0 {
		return ""
	}
	return mark.Text()
}

// Say is Prose after a mark's Lead.
func (p *Printer) Say(mark Mark, text string) { p.Prose(p.Lead(mark), text) }

// Prose prints lead and then text of several lines, each as a paragraph that keeps its indent.
func (p *Printer) Prose(lead Text, text string) {
	for line := range strings.SplitSeq(PrintableLines(text), "\n") {
		body := strings.TrimLeft(line, " ")
		p.Paragraph(lead+spaces(len(line)-len(body)), Text(body))
		if lead = spaces(lead.Width()); p.Width == 0 {
			lead = ""
		}
	}
}
