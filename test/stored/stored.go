// Package stored holds what each release has stored, as fixtures that every
// later one must open. A fixture is never edited or removed: docs/development/stored-state.md
// says how to add one. Readers that are not exported are tested in their own packages.
package stored

import (
	"embed"
	"io/fs"
	"path"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

//go:embed testdata
var files embed.FS

// Read decodes a fixture, such as "1/ledger". A field that T lacks fails the test.
func Read[T any](t testing.TB, name string) *T {
	t.Helper()
	value := new(T)
	text, err := files.ReadFile(path.Join("testdata", name+".yaml"))
	if err == nil {
		err = yaml.UnmarshalStrict(text, value)
	}
	if err != nil {
		t.Fatalf("fixture %s: %v", name, err)
	}
	return value
}

// Names lists the fixtures of all releases that match a pattern, such as "exposure-*".
func Names(t testing.TB, pattern string) []string {
	t.Helper()
	names, err := fs.Glob(files, path.Join("testdata", "*", pattern+".yaml"))
	if len(names) == 0 {
		t.Fatalf("no fixture matches %q: %v", pattern, err)
	}
	for i, name := range names {
		names[i] = strings.TrimSuffix(strings.TrimPrefix(name, "testdata/"), ".yaml")
	}
	return names
}
