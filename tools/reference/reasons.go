package main

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	reasonPattern = regexp.MustCompile(`^[A-Z]\w+$`)
	// wordPattern tells a message from one that only passes another on.
	wordPattern = regexp.MustCompile(`\pL+ \pL+`)
)

// reasons gives the messages of each reason, from the sites that take a reason and a message or a format.
func (s *source) reasons() map[string][]string {
	found := map[string][]string{}
	for _, file := range slices.Concat(slices.Collect(maps.Values(s.packages))...) {
		for _, at := range s.sitesIn(file) {
			reason, message := s.text(at.given["reason"]), s.text(at.given["message"])
			if format, ok := at.given["format"]; ok {
				message = s.format(format, at.rest)
			}
			if reasonPattern.MatchString(reason) && wordPattern.MatchString(message) {
				found[reason] = append(found[reason], message)
			}
		}
	}
	for reason, messages := range found {
		slices.Sort(messages)
		found[reason] = slices.Compact(messages)
	}
	return found
}

func (s *source) writeReasons(p *page) error {
	var rows []row
	reasons := s.reasons()
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		var lines []string
		for _, message := range reasons[reason] {
			lines = append(lines, prose(message))
		}
		rows = append(rows, row{code(reason), strings.Join(lines, "<br>")})
	}
	p.paragraph("# Reasons")
	p.paragraph("These appear in events, in [conditions](conditions.md), and in the output of `towline status`, `doctor` and `check`. "+
		"Match on a reason, as messages may be reworded. %s stands for a name or a value.", unknown)
	p.paragraph("Only messages that the source pairs with a fixed reason are listed. " +
		"A mistake in a field has the reason for an invalid object of its kind, and [a control plane's failures](../failures.md#the-control-plane) have their own.")
	p.table(row{"Reason", "Messages"}, rows)
	return nil
}
