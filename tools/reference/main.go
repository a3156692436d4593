// Command reference writes docs/reference from the CRDs, the chart, the
// commands and the source. `make generate` runs it in the checkout's root.
package main

import (
	"fmt"
	"os"
	"path/filepath"
)

const outDir = "docs/reference"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func run() error {
	product, err := load("./cmd/towline")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(outDir, 0o755); err != nil {
		return err
	}
	for name, write := range map[string]func(*page) error{
		"kinds.md":       writeKinds,
		"values.md":      writeValues,
		"commands.md":    writeCommands,
		"annotations.md": product.writeAnnotations,
		"conditions.md":  product.writeConditions,
		"reasons.md":     product.writeReasons,
		"metrics.md":     product.writeMetrics,
	} {
		var p page
		p.paragraph("<!-- Written by `make generate`. Do not edit. -->")
		if err := write(&p); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(outDir, name), []byte(p.String()), 0o644); err != nil {
			return err
		}
	}
	return nil
}
