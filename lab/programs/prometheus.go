package programs

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
)

// The Prometheus server, and its tool for rule files. Any version from 2.42 on will do.
var (
	Prometheus = partOfPrometheus("prometheus")
	Promtool   = partOfPrometheus("promtool")
)

func partOfPrometheus(name string) Program {
	return Program{Name: name, Provide: func(ctx context.Context) (string, error) {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
		return cached(ctx, name, "usr/bin/"+name, func(dir string) error {
			// Before Debian 13, promtool has no package of its own.
			debianErr := fromDebian(ctx, dir, name)
			if debianErr != nil && name != "prometheus" {
				debianErr = fromDebian(ctx, dir, "prometheus")
			}
			if debianErr == nil {
				return nil
			}
			if err := fromConda(ctx, filepath.Join(dir, "usr"), "prometheus"); err != nil {
				return errors.Join(debianErr, err, errors.New("install the system's package prometheus"))
			}
			return nil
		})
	}}
}
