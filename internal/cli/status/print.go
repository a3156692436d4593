package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/upstream"
)

// Document is the whole of `-o json`.
type Document struct {
	Items []Row    `json:"items"`
	Notes []string `json:"notes"`
	// Summary counts all rows, also if Items has only those with a problem.
	Summary Summary  `json:"summary,omitzero"`
	Upgrade *Upgrade `json:"upgrade,omitempty"`
}

// Notes says why the rows may be incomplete or out of date.
func (s *Snapshot) Notes() []string {
	notes := []string{}
	switch {
	case s.Hidden[KindDeployment]:
	case s.Operator == nil:
		notes = append(notes, fmt.Sprintf(
			"namespace %s has no operator, so nothing keeps this up to date: check --operator-namespace", s.OperatorNamespace))
	case upstream.RunsOperator(s.Operator.Spec.Template.Spec):
		notes = append(notes, fmt.Sprintf(
			"the operator in namespace %s is Tailscale's, so nothing keeps this up to date: see towline takeover", s.OperatorNamespace))
	case s.Operator.Status.ReadyReplicas == 0:
		notes = append(notes, "the operator is not running, so this may be out of date: see towline doctor")
	}
	if s.Settings.Partial {
		notes = append(notes, "some of the operator's settings are in a Secret or a ConfigMap that cannot be read, so their defaults are assumed")
	}
	if s.Hidden[KindExposure] {
		notes = append(notes, fmt.Sprintf(
			"you may not list Exposures in namespace %s, so this is what the objects themselves say, without replicas and certificates",
			s.OperatorNamespace))
	}
	var hidden []string
	for _, kind := range []Kind{towlinev1.SourceService, towlinev1.SourceIngress, towlinev1.SourceGateway,
		towlinev1.SourceTailnetEgress, towlinev1.SourceConnector, towlinev1.SourceProxyGroup, kindEvent} {
		if s.Hidden[kind] {
			hidden = append(hidden, string(kind))
		}
	}
	if len(hidden) > 0 {
		notes = append(notes, "you may not list these kinds, so rows or problems may be missing: "+strings.Join(hidden, ", "))
	}
	return notes
}

// Table prints rows in columns. The later rows of a watch line up with the first.
type Table struct {
	// Namespaces adds a column for them.
	Namespaces bool

	layout terminal.Table
}

// Print prints rows, under a header if they are the first.
func (t *Table) Print(p *terminal.Printer, rows []Row, now time.Time) {
	first := 1
	if t.Namespaces {
		first = 0
	}
	t.layout.Remark, t.layout.Columns = "PROBLEM", []terminal.Column{
		{Title: "NAMESPACE"}, {Title: "NAME"}, {Title: "STATE"}, {Title: "ADDRESS"},
		{Title: "SERVING", Optional: true}, {Title: "CERTIFICATE", Optional: true},
	}[first:]
	var lines [][]terminal.Text
	for _, row := range rows {
		lines = append(lines, row.cells(p, now)[first:])
	}
	t.layout.Print(p, lines)
}

// Ref names the Row's object as kubectl and doctor take it, such as ingress/web.
func (r Row) Ref() string { return strings.ToLower(string(r.Kind)) + "/" + r.Name }

func (r Row) cells(p *terminal.Printer, now time.Time) []terminal.Text {
	text := terminal.Plain.Text
	address, serving := text(r.Hostname), terminal.Text("")
	if r.Target != "" {
		address = text("to " + r.Target)
	} else if address == "" && len(r.Addresses) > 0 {
		address = text(r.Addresses[0])
	}
	// Scripts count the words of a row. They have the summary and the JSON.
	if r.Public && p.Width > 0 {
		address = cmp.Or(address, "-") + " " + terminal.Accent.Text("(public)")
	}
	if r.Replicas != nil {
		serving = terminal.Plain.Textf("%d/%d", r.Replicas.Serving, r.Replicas.Wanted)
	}
	return []terminal.Text{text(r.Namespace), text(r.Ref()), r.State.text(p), address, serving, text(r.certificate(now)), r.remark()}
}

func (r Row) certificate(now time.Time) string {
	switch {
	case r.CertificateExpiry.After(now):
		return duration.ShortHumanDuration(r.CertificateExpiry.Sub(now)) + " left"
	case !r.CertificateExpiry.IsZero():
		return "expired"
	case r.Exposure != nil && r.Exposure.Spec.HTTP != nil && r.Exposure.Spec.HTTP.ServesOwnName():
		return "none"
	}
	return ""
}

func (r Row) remark() terminal.Text {
	if r.Problem == nil {
		return ""
	}
	return marks[r.State].Style().Text(string(r.Problem.Reason)+":") + " " + terminal.Plain.Text(r.Problem.Message)
}
