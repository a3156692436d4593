package terminal

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"pgregory.net/rapid"

	"github.com/towline-k8s/towline/test/must"
)

func TestColourAndWidthAreOnlyForATerminal(t *testing.T) {
	screen, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	defer tty.Close()
	if err := pty.Setsize(tty, &pty.Winsize{Rows: 24, Cols: 93}); err != nil {
		t.Fatal(err)
	}
	file := must.Get(os.Create(t.TempDir() + "/out"))
	defer file.Close()
	for _, c := range []struct {
		out           *os.File
		term, noColor string
		width         int
		colour        bool
	}{
		{tty, "xterm", "", 93, true}, {tty, "xterm", "1", 93, false}, {tty, "dumb", "", 93, false}, {file, "xterm", "", 0, false},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		if p := New(c.out); p.Width != c.width || p.Colour != c.colour {
			t.Errorf("%s with TERM=%s NO_COLOR=%s gives width %d and colour %t", c.out.Name(), c.term, c.noColor, p.Width, p.Colour)
		}
	}
}

func TestOnlyOurOwnCodesReachATerminal(t *testing.T) {
	for colour, want := range map[bool]string{true: "\x1b[31m✗\x1b[m \x1b[1ma\\x1b[2J\x1b[m\n", false: "✗ a\\x1b[2J\n"} {
		var out strings.Builder
		(&Printer{Out: &out, Width: 80, Colour: colour}).Paragraph(Failure.Text(), Bold.Text("a\x1b[2J"))
		if out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	}
}

func TestProseWrapsAtSpacesOnly(t *testing.T) {
	for width, want := range map[int]string{
		0:  "pass --operator-namespace or ask\n  one two three four five six\n",
		24: "! pass\n  --operator-namespace\n  or ask\n    one two three four\n    five six\n",
	} {
		var out strings.Builder
		(&Printer{Out: &out, Width: width}).Say(Warning, "pass --operator-namespace or ask\n  one two three four five six")
		if out.String() != want {
			t.Errorf("at %d columns, got:\n%swant:\n%s", width, &out, want)
		}
	}
}

func TestATableGivesWayToItsTerminal(t *testing.T) {
	rows := [][]Text{
		{"web", "up", "3d", ""}, {"db", "down", "", "no Pod is ready, so start one"}, {"api", "up", "9d", ""}, {"dns", "up", "9d", ""},
		{"a-name-that-is-long", "up", "1d", ""},
	}
	for width, want := range map[int]string{
		0: `NAME                  STATE   AGE   PROBLEM
web                   up      3d    -
db                    down    -     no Pod is ready, so start one
api                   up      9d    -
dns                   up      9d    -
a-name-that-is-long   up      1d    -
`,
		24: `NAME   STATE   AGE
web    up      3d
db     down    -
    no Pod is ready, so
    start one
api    up      9d
dns    up      9d
a-name-that-is-long   up
  1d
`,
	} {
		var out strings.Builder
		table := Table{Columns: []Column{{Title: "NAME"}, {Title: "STATE"}, {Title: "AGE", Optional: true}}, Remark: "PROBLEM"}
		if table.Print(&Printer{Out: &out, Width: width}, rows); out.String() != want {
			t.Errorf("at %d columns, got:\n%swant:\n%s", width, &out, want)
		}
	}
}

func TestATableFitsAndKeepsEveryWordWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`[a-z界][a-z.-]{0,37}`)
		var out strings.Builder
		p := &Printer{Out: &out, Width: rapid.IntRange(44, 160).Draw(t, "width")}
		table := Table{Columns: []Column{{Title: "A"}, {Title: "B"}, {Title: "C"}}, Remark: "D"}
		want := []string{"A", "B", "C"}
		for range 2 {
			var rows [][]Text
			for _, words := range rapid.SliceOfN(rapid.SliceOfN(word, 3, 9), 1, 6).Draw(t, "rows") {
				rows = append(rows, []Text{Bad.Text(words[0]), Plain.Text(words[1]), Plain.Text(words[2]), Faint.Text(strings.Join(words[3:], " "))})
				want = append(want, words...)
			}
			table.Print(p, rows)
		}
		tooWide := func(line string) bool { return Text(line).Width() > p.Width }
		if !slices.Equal(strings.Fields(out.String()), want) || slices.ContainsFunc(strings.Split(out.String(), "\n"), tooWide) {
			t.Fatalf("at %d columns:\n%s", p.Width, &out)
		}
	})
}
