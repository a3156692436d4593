package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/towline-k8s/towline/lab/node/podspec"
)

func TestReplaceFiles(t *testing.T) {
	dir := t.TempDir()
	for _, files := range []podspec.Files{
		{"gone": {Data: "old", Mode: 0o644}, "sub/kept": {Data: "old", Mode: 0o644}},
		{"sub/kept": {Data: "new", Mode: 0o400}},
	} {
		if err := replaceFiles(dir, files, nil); err != nil {
			t.Fatal(err)
		}
	}
	kept := filepath.Join(dir, "sub/kept")
	if content, err := os.ReadFile(kept); string(content) != "new" {
		t.Errorf("got %q, %v", content, err)
	}
	if info, err := os.Stat(kept); err != nil || info.Mode() != 0o400 {
		t.Errorf("got %v, %v", info, err)
	}
	if entries, err := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("want only the link, one version and sub; got %v, %v", entries, err)
	}
}
