package report

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const hintNote = "* From a run with other sizes, too few rounds, profiling or failed trials."

// Tables returns Markdown: a table for each row, with ratios to the baseline subject, and then
// one of the verdicts.
func Tables(results Results, verdicts []Verdict, baseline string) string {
	var out strings.Builder
	for _, row := range results {
		writeRow(&out, row, baseline)
	}
	if len(verdicts) > 0 {
		writeVerdicts(&out, verdicts)
	}
	return out.String()
}

func writeRow(out *strings.Builder, row Row, baseline string) {
	fmt.Fprintf(out, "### %s\n\n%s. %s, %s.\n\n", row.Name, row.Sizes, row.Machine, row.Started.UTC().Format(time.DateOnly))
	writeHeader(out, "Measure", "Subject", "Median", "Least to most", "Rounds", "Ratio to "+baseline)
	for _, series := range byMeasure(row.Series) {
		median, ratio := Median(series.Values), ""
		if base := row.find(series.Measure, baseline); base != nil && series.Subject != baseline && Median(base.Values) > 0 {
			ratio = number(median / Median(base.Values))
		}
		spread := number(slices.Min(series.Values)) + " to " + number(slices.Max(series.Values))
		writeCells(out, series.Measure, series.Subject, number(median), spread, fmt.Sprint(len(series.Values)), ratio)
	}
	out.WriteString("\n")
	for _, failure := range row.Failures {
		fmt.Fprintf(out, "Failed: %s\n\n", strings.Join(strings.Fields(failure), " "))
	}
}

// byMeasure brings the series of each measure together, and otherwise keeps their order.
func byMeasure(all []Series) []Series {
	first := func(s Series) int {
		return slices.IndexFunc(all, func(other Series) bool { return other.Measure == s.Measure })
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b Series) int { return first(a) - first(b) })
}

func writeVerdicts(out *strings.Builder, verdicts []Verdict) {
	out.WriteString("### Targets\n\n")
	writeHeader(out, "Target", "Limit", "Result", "Verdict")
	for _, v := range verdicts {
		unit := ""
		if v.isRatio() {
			unit = " ×"
		}
		result, verdict := number(v.Value)+unit, "missed"+v.mark()
		if !v.Measured {
			result, verdict = "", "not measured"
		} else if v.Met() {
			verdict = "met" + v.mark()
		}
		writeCells(out, v.Name, fmt.Sprint(v.Bound, " ", number(v.Limit), unit), result, verdict)
	}
	if slices.ContainsFunc(verdicts, Verdict.isHint) {
		out.WriteString("\n\\" + hintNote + "\n")
	}
}

func (v Verdict) isHint() bool { return v.Measured && !v.Standard }

func (v Verdict) mark() string {
	if v.isHint() {
		return "*"
	}
	return ""
}

func writeHeader(out *strings.Builder, titles ...string) {
	writeCells(out, titles...)
	out.WriteString(strings.Repeat("|---", len(titles)) + "|\n")
}

func writeCells(out *strings.Builder, cells ...string) {
	out.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}
