// Package chart tests the Helm chart by rendering it with the helm program.
//
// Each testdata/<case>.values.yaml has a golden file, <case>.golden.yaml, which
// `go test ./test/chart -update` rewrites.
package chart
