package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/terminal"
)

// View prints what is new in each Snapshot.
type View struct {
	// Out gets the rows, and Asides all else, so that a script reads only rows.
	Out, Asides *terminal.Printer
	JSON, Watch bool
	// Problems leaves out the rows that serve without one.
	Problems bool
	// Name, if set, picks the rows that are so called.
	Kind Kind
	Name string

	table   Table
	changes Changes
	// notes is nil until a Snapshot has been shown.
	notes []string
	// troubled has the objects whose last row was a problem, so that its end is shown too.
	troubled map[towlinev1.Source]bool
	// progress is what was last said of an upgrade.
	progress string
}

// Note prints a remark about the rows.
func Note(p *terminal.Printer, text string) {
	p.Paragraph(p.Lead(terminal.Warning), terminal.Plain.Text("note: "+text))
}

// Show prints a Snapshot, or how it differs from the last.
func (v *View) Show(s *Snapshot) error {
	all := slices.DeleteFunc(s.Rows(), func(r Row) bool { return v.Name != "" && !r.IsCalled(v.Kind, v.Name) })
	first, now, lookup := v.notes == nil, time.Now(), v.Name != "" && !v.Watch
	rows, summary := v.pick(v.changes.Next(all)), Summarize(all)
	switch {
	case lookup && len(all) == 0:
		v.showNotes(s.Notes())
		return fmt.Errorf("nothing is exposed%s: check the name and -n, or see towline status -A", v.where(s.Namespace))
	case v.JSON && !v.Watch:
		return terminal.WriteJSON(v.Out.Out, Document{append([]Row{}, rows...), s.Notes(), summary, s.Upgrade(now)})
	}
	v.showNotes(s.Notes())
	if err := v.showRows(s, rows, now); err != nil || lookup {
		return err
	}
	if first {
		v.showSummary(s.Namespace, summary, len(rows))
	}
	// An install that was never upgraded is also in the phase Finished, and a new one in Starting.
	if u := s.Upgrade(now); u != nil && (v.progress != "" || u.Phase != Finished && u.Fleets > 0) && v.isNews(u) {
		u.Print(v.Asides)
	}
	return nil
}

func (v *View) showSummary(namespace string, summary Summary, rows int) {
	switch {
	case summary.Total == 0 && namespace == "":
		v.Asides.Say(terminal.Note, "Nothing is exposed"+v.where("")+".")
	case summary.Total == 0:
		v.Asides.Say(terminal.Note, "Nothing is exposed"+v.where(namespace)+". -A looks in all namespaces.")
	case !v.JSON:
		if rows > 0 && v.Out.Width > 0 {
			v.Out.Line("")
		}
		summary.Print(v.Asides)
	}
}

func (v *View) pick(rows []Row) []Row {
	if v.troubled == nil {
		v.troubled = map[towlinev1.Source]bool{}
	}
	return slices.DeleteFunc(rows, func(r Row) bool {
		was := v.troubled[r.Source()]
		v.troubled[r.Source()] = r.State != Serving && r.State != Deleted
		return v.Problems && !was && !v.troubled[r.Source()]
	})
}

func (v *View) showNotes(notes []string) {
	for _, note := range notes {
		if !slices.Contains(v.notes, note) {
			Note(v.Asides, note)
		}
	}
	v.notes = notes
}

func (v *View) showRows(s *Snapshot, rows []Row, now time.Time) error {
	one := !slices.ContainsFunc(rows, func(r Row) bool { return r.Source() != rows[0].Source() })
	switch {
	case v.JSON:
		for _, row := range rows {
			if err := terminal.WriteJSONLine(v.Out.Out, row); err != nil {
				return err
			}
		}
	case v.Name != "" && one && !v.Watch:
		for i, row := range rows {
			if i > 0 {
				v.Out.Line("")
			}
			s.PrintDetail(v.Out, row, now)
		}
	default:
		v.table.Namespaces = s.Namespace == ""
		v.table.Print(v.Out, rows, now)
	}
	return v.Out.Err()
}

func (v *View) isNews(u *Upgrade) bool {
	was := v.progress
	v.progress = u.String()
	return v.progress != was
}

// where says where and what the View has looked for.
func (v *View) where(namespace string) (text string) {
	if namespace != "" {
		text += " in namespace " + terminal.Printable(namespace)
	}
	if v.Name != "" {
		text += fmt.Sprintf(" as %q", strings.TrimPrefix(Row{Kind: v.Kind, Name: v.Name}.Ref(), "/"))
	}
	return text
}
