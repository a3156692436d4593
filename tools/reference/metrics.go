package main

import (
	"cmp"
	"go/ast"
	"regexp"
	"slices"
	"strings"
)

var (
	metricPrefix = regexp.MustCompile(`^(towline|k8s)_(\w+_)?$`)
	fullMetric   = regexp.MustCompile(`^(towline|k8s)_`)
)

type metric struct{ name, help string }

// metricsIn finds the sites that take a name and a help text. Most collectors
// can be asked only in a running program. A name that a helper completes gets
// the first prefix in its file.
func (s *source) metricsIn(file *ast.File) (found []metric) {
	var prefix string
	for node := range ast.Preorder(file) {
		if literal, ok := node.(*ast.BasicLit); ok && prefix == "" && metricPrefix.MatchString(s.text(literal)) {
			prefix = s.text(literal)
		}
	}
	for _, at := range s.sitesIn(file) {
		m := metric{s.text(cmp.Or(at.given["name"], at.given["fqname"])), s.text(at.given["help"])}
		if !fullMetric.MatchString(m.name) {
			m.name = prefix + m.name
		}
		if m.help != unknown && fullMetric.MatchString(m.name) {
			found = append(found, m)
		}
	}
	return found
}

func (s *source) writeMetrics(p *page) error {
	p.paragraph("# Metrics")
	p.paragraph("[Monitoring](../operate/monitoring.md) says how to turn these on, and gives their labels.")
	for _, server := range []string{"Operator", "Proxies"} {
		var rows []row
		for path, files := range s.packages {
			if strings.HasPrefix(path, "internal/proxy") != (server == "Proxies") {
				continue
			}
			for _, file := range files {
				for _, m := range s.metricsIn(file) {
					rows = append(rows, row{code(m.name), prose(m.help)})
				}
			}
		}
		slices.SortFunc(rows, slices.Compare)
		p.paragraph("## %s", server)
		p.list(rows)
	}
	return nil
}
