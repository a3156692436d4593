// Package charts builds the Helm chart into the program, for `towline takeover`.
package charts

import "embed"

// Dir is the chart's directory in Files.
const Dir = "towline"

// Files holds the chart.
//
//go:embed all:towline
var Files embed.FS
