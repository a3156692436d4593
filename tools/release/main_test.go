package main

import (
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	"github.com/towline-k8s/towline/test/must"
)

func TestDevicesReportTheLibrarysVersion(t *testing.T) {
	r, dir := &release{root: "../..", pkg: "./tools/release/testdata/libraryversion", progress: io.Discard}, t.TempDir()
	must.Succeed(t, r.loadChart())
	must.Get(r.compile(t.Context(), platform{runtime.GOOS, runtime.GOARCH}, dir))
	out := must.Get(exec.CommandContext(t.Context(), filepath.Join(dir, runtime.GOOS+"-"+runtime.GOARCH, "towline")).CombinedOutput())
	if !regexp.MustCompile(`^1\.\d+\.\d+ 1\.\d+\.\d+-towline\n$`).Match(out) {
		t.Errorf("the versions are %s", out)
	}
}
