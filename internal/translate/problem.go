package translate

import (
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Reasons of the findings about a Gateway that refuses some of its routes, or so many that nothing is served.
const (
	ReasonRoutesRefused = "RoutesRefused"
	ReasonNoValidRoutes = "NoValidRoutes"
)

// Closes reports whether the finding is about a guard for which an object admits no tailnet device.
func (f Finding) Closes() bool {
	return f.Reason == ReasonRangesExclude || strings.HasPrefix(f.Message, RefusesAll)
}

// FailsAll reports whether a problem, which may be nil, is a finding for which every request
// fails, although the object keeps its address and its proxies do as they were told.
func FailsAll(p *towlinev1.Problem) bool {
	return p != nil && (p.Reason == ReasonNoValidRoutes || Finding{Reason: string(p.Reason), Message: p.Message}.Closes())
}

// Problem gives the gravest finding, or nil if there is no warning. One that
// FailsAll comes first, then an Error, then a part that is not served.
func (r Result) Problem() *towlinev1.Problem {
	for _, picks := range []func(Finding) bool{
		func(f Finding) bool { return FailsAll(f.problem()) },
		func(f Finding) bool { return f.Level == Error },
		func(f Finding) bool { return f.Reason == ReasonRoutesRefused || f.Reason == ReasonInvalidBackend },
		func(f Finding) bool { return f.Level == Warning },
	} {
		if i := slices.IndexFunc(r.Findings, picks); i >= 0 {
			return r.Findings[i].problem()
		}
	}
	return nil
}

func (f Finding) problem() *towlinev1.Problem {
	p := &towlinev1.Problem{Reason: towlinev1.Reason(f.Reason), Message: f.Message}
	if f.Level != Error && !FailsAll(p) {
		p.Severity = towlinev1.Notice
	}
	return p
}
