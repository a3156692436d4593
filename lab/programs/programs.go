// Package programs finds, fetches or builds the programs that the lab runs, and keeps them in a
// cache outside the checkout. The directories below this one are modules that pin the programs
// built from source, so that their dependencies stay out of the product's go.mod.
package programs

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/towline-k8s/towline/lab/internal/filelock"
)

// Program is an executable that the lab needs.
type Program struct {
	Name string
	// Provide returns the path of the executable, after fetching or building it if need be.
	Provide func(ctx context.Context) (string, error)
}

// Path returns the executable that the variable TOWLINE_LAB_<NAME> names, or else provides one and
// sets that variable. Child processes thus find it again without a network or a compiler.
func (p Program) Path(ctx context.Context) (string, error) {
	variable := "TOWLINE_LAB_" + strings.ToUpper(strings.ReplaceAll(p.Name, "-", "_"))
	if path := os.Getenv(variable); path != "" {
		return path, nil
	}
	path, err := p.Provide(ctx)
	if err != nil {
		return "", fmt.Errorf("prepare %s (or set %s to a copy of it): %w", p.Name, variable, err)
	}
	return path, os.Setenv(variable, path)
}

// Prepare provides every program, so that later calls of Path return at once.
func Prepare(ctx context.Context, programs ...Program) error {
	for _, p := range programs {
		if _, err := p.Path(ctx); err != nil {
			return err
		}
	}
	return nil
}

// cachePath returns a path in the cache, having made its directory.
func cachePath(elem ...string) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find the cache directory: %w", err)
	}
	path := filepath.Join(base, "towline", filepath.Join(elem...))
	return path, os.MkdirAll(filepath.Dir(path), 0o755)
}

// cached returns the path of file in a cache entry. If the file is missing, fill makes it in the
// entry's directory while other processes wait.
func cached(ctx context.Context, entry, file string, fill func(dir string) error) (string, error) {
	dir, err := cachePath(entry)
	if err != nil {
		return "", err
	}
	unlock, err := filelock.Lock(ctx, dir+".lock", func() { announce("Waiting for another process to prepare %s", entry) })
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(dir, file)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return path, nil
}

// onPath looks for a program in PATH whose output for args contains version.
func onPath(ctx context.Context, name, version string, args ...string) (string, bool) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", false
	}
	out, err := exec.CommandContext(ctx, path, args...).Output()
	return path, err == nil && bytes.Contains(out, []byte(version))
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(out))
	}
	return nil
}

// announce explains a step that may take long.
func announce(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "lab: "+format+"\n", args...)
}
