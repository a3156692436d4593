// Package release_test takes Towline the way that a user does: from a git URL
// to a registry, a packaged chart and a plain manifest, all outside the checkout.
package release_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
)

const (
	// registryAddress is on the sandbox's own loopback.
	registryAddress = "127.0.0.1:5000"
	repository      = registryAddress + "/team/towline"
	// The flags of the Makefile. Other ones, or another architecture, would compile everything again.
	goFlags = "-buildvcs=false -trimpath -tags=ts_omit_cloud,ts_omit_captiveportal"
)

// fromGit is the program, built in a clone. The clone and its `make dist` are beside it.
var fromGit = programs.Program{Name: "from-git", Provide: buildFromGit}

// Compiling is done before the sandbox is entered, so that it holds up no other lab.
func TestMain(m *testing.M) { lab.Main(m, fromGit, programs.HTTPBin) }

func buildFromGit(ctx context.Context) (string, error) {
	root, err := programs.Checkout()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "towline", fmt.Sprintf("release-%.6x", sha256.Sum256([]byte(root))))
	// The origin is a commit of the working tree, so that uncommitted work is tested too.
	origin := []string{"git", "--git-dir=origin.git", "--work-tree=" + root, "-c", "user.name=test", "-c", "user.email=test@example.com"}
	for _, command := range [][]string{
		{"rm", "-rf", "origin.git", "clone"},
		{"git", "init", "--quiet", "--bare", "origin.git"},
		append(origin[:len(origin):len(origin)], "add", "--all"),
		append(origin[:len(origin):len(origin)], "commit", "--quiet", "--message=Snapshot"),
		{"git", "clone", "--quiet", "file://" + filepath.Join(dir, "origin.git"), "clone"},
		{"go", "build", "-C", "clone", "-buildvcs=true", "-ldflags=-w", "-o", "../towline", "./cmd/towline"},
		{"make", "-C", "clone", "dist", "IMAGE=" + repository, "PLATFORMS=linux/" + runtime.GOARCH},
	} {
		if _, err := runIn(ctx, dir, command...); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "towline"), nil
}

// runIn runs a command without the user's git settings and registry logins.
func runIn(ctx context.Context, dir string, command ...string) (string, error) {
	logins := filepath.Join(dir, "no-logins")
	if err := os.MkdirAll(logins, 0o755); err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(logins, "config.json"), []byte("{}"), 0o600); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOFLAGS="+goFlags, "CGO_ENABLED=0", "DOCKER_CONFIG="+logins,
		"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	return sandbox.Output(cmd)
}
