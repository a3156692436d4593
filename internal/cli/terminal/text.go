package terminal

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Text is one line that is safe to print, and may be styled. Make it with a Style, and join it with +.
type Text string

// Style says what text means. A Printer without colour prints all styles alike.
type Style int

// The styles.
const (
	Plain Style = iota
	Bold
	Faint
	Good
	Caution
	Bad
	// Accent is for what must catch the eye and is no fault.
	Accent
)

// attributes keeps to the basic colours, which the user's theme fits to its background.
var attributes = [...]ansi.Attr{
	Bold: ansi.AttrBold, Faint: ansi.AttrFaint, Good: ansi.AttrGreenForegroundColor, Caution: ansi.AttrYellowForegroundColor,
	Bad: ansi.AttrRedForegroundColor, Accent: ansi.AttrMagentaForegroundColor,
}

// Text escapes text and gives it the style.
func (s Style) Text(text string) Text {
	if text = Printable(text); s == Plain || text == "" {
		return Text(text)
	}
	return Text(ansi.NewStyle(attributes[s]).Styled(text))
}

// Textf is Text with a format.
func (s Style) Textf(format string, args ...any) Text { return s.Text(fmt.Sprintf(format, args...)) }

// Width is the number of columns that t takes.
func (t Text) Width() int { return ansi.StringWidth(string(t)) }

// Pad fills t with spaces up to a width.
func (t Text) Pad(width int) Text { return t + spaces(width-t.Width()) }

func spaces(n int) Text { return Text(strings.Repeat(" ", max(n, 0))) }

// Mark is a verdict in one column. Each has a shape of its own, so it reads without colour.
type Mark int

// The marks.
const (
	Note Mark = iota
	OK
	Waiting
	Warning
	Failure
)

// Style gives the mark's colour.
func (m Mark) Style() Style { return [...]Style{Faint, Good, Caution, Caution, Bad}[m] }

// Text gives the mark and a space.
func (m Mark) Text() Text {
	return m.Style().Text([...]string{"·", "✓", "…", "!", "✗"}[m]) + " "
}

// Count is such as "1 error" or "2 errors".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	case strings.HasSuffix(noun, "y") && !strings.HasSuffix(noun, "ay") && !strings.HasSuffix(noun, "ey"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
