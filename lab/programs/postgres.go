package programs

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// These come with the system's packages, which only a slow test needs, and are not installed unasked: one starts a daemon.
var (
	// Postgres has initdb beside it.
	Postgres = fromSystem("postgres", "postgresql")
	Psql     = fromSystem("psql", "postgresql")
	Socat    = fromSystem("socat", "socat")
)

func fromSystem(name, pkg string) Program {
	return Program{Name: name, Provide: func(context.Context) (string, error) {
		// Debian has only a script in PATH, which picks among these.
		if versions, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(versions) > 0 {
			return versions[len(versions)-1], nil
		}
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("%w; install it, as with: sudo apt-get install %s", err, pkg)
		}
		return path, nil
	}}
}
