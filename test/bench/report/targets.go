package report

import "slices"

// Figure names one series.
type Figure struct{ Row, Measure, Subject string }

// Bound says on which side of its limit a figure must be.
type Bound string

// The bounds.
const (
	AtLeast Bound = "≥"
	AtMost  Bound = "≤"
	Below   Bound = "<"
)

// Target is a limit on a figure or, if Over is set, on its ratio to another.
type Target struct {
	Name     string
	Of, Over Figure
	Bound    Bound
	Limit    float64
	// OnMost judges the highest value of any round, and not the median.
	OnMost bool
}

func (t Target) isRatio() bool { return t.Over != Figure{} }

// Verdict is how a target fared.
type Verdict struct {
	Target
	// Measured is false if a figure is missing, or the divisor is not positive.
	Measured bool
	// Value is the figure or the ratio.
	Value float64
	// Standard is false if a row was not standard or had failures, so that the verdict is only a hint.
	Standard bool
}

// Met reports whether the target was measured and holds.
func (v Verdict) Met() bool {
	switch v.Bound {
	case AtLeast:
		return v.Measured && v.Value >= v.Limit
	case AtMost:
		return v.Measured && v.Value <= v.Limit
	}
	return v.Measured && v.Value < v.Limit
}

// Judge gives a verdict on each target whose row was run.
func (rs Results) Judge(targets []Target) []Verdict {
	var verdicts []Verdict
	for _, target := range targets {
		if rs.row(target.Of.Row) == nil {
			continue
		}
		v, summary := Verdict{Target: target}, Median
		if target.OnMost {
			summary = slices.Max
		}
		v.Value, v.Measured, v.Standard = rs.summarize(target.Of, summary)
		if target.isRatio() {
			divisor, measured, standard := rs.summarize(target.Over, Median)
			v.Measured, v.Standard = v.Measured && measured && divisor > 0, v.Standard && standard
			v.Value /= divisor
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func (rs Results) row(name string) *Row {
	if i := slices.IndexFunc(rs, func(r Row) bool { return r.Name == name }); i >= 0 {
		return &rs[i]
	}
	return nil
}

func (rs Results) summarize(figure Figure, summary func([]float64) float64) (value float64, measured, standard bool) {
	row := rs.row(figure.Row)
	if row == nil {
		return 0, false, false
	}
	series := row.find(figure.Measure, figure.Subject)
	if series == nil || len(series.Values) == 0 {
		return 0, false, false
	}
	return summary(series.Values), true, row.Standard && len(row.Failures) == 0
}
