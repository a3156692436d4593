package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const valuesFile = "charts/towline/values.yaml"

func writeValues(p *page) error {
	var file yaml.Node
	text, err := os.ReadFile(valuesFile)
	if err == nil {
		err = yaml.Unmarshal(text, &file)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", valuesFile, err)
	}
	rows, err := valueRows("", file.Content[0])
	p.paragraph("# Helm values")
	p.paragraph("These are from [values.yaml](../../%s). %s", valuesFile, comment(file.HeadComment))
	p.table(row{"Value", "Default", "Meaning"}, rows)
	return err
}

// valueRows describes a map's values. One that is a map with comments of its
// own is a section, and any other is shown whole.
func valueRows(prefix string, section *yaml.Node) (rows []row, err error) {
	for pair := range slices.Chunk(section.Content, 2) {
		key, value := pair[0], pair[1]
		name, text := prefix+key.Value, comment(key.HeadComment)
		if value.Kind != yaml.MappingNode || !hasComment(value) {
			standard, err := asJSON(value)
			if err != nil {
				return nil, fmt.Errorf("value %s: %w", name, err)
			}
			rows = append(rows, row{code(name), code(standard), text})
			continue
		}
		if text != "" {
			rows = append(rows, row{code(name), "", text})
		}
		inner, err := valueRows(name+".", value)
		if err != nil {
			return nil, err
		}
		rows = append(rows, inner...)
	}
	return rows, nil
}

func hasComment(n *yaml.Node) bool {
	return n.HeadComment != "" || slices.ContainsFunc(n.Content, hasComment)
}

// comment gives a comment's text, without the indented lines of an example.
func comment(raw string) string {
	var text strings.Builder
	for line := range strings.Lines(raw) {
		if !strings.HasPrefix(line, "#  ") {
			text.WriteString(strings.TrimPrefix(line, "#"))
		}
	}
	return prose(text.String())
}

func asJSON(n *yaml.Node) (string, error) {
	var value any
	if err := n.Decode(&value); err != nil {
		return "", err
	}
	text, err := json.Marshal(value)
	// With spaces, a long value can wrap.
	return strings.NewReplacer(`,"`, `, "`, `":`, `": `).Replace(string(text)), err
}
