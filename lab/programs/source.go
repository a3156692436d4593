package programs

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
)

// Source is no executable but a directory: the read-only source of a dependency, at the version
// that a module in the checkout requires.
func Source(name, moduleDir, dependency string) Program {
	return Program{Name: name, Provide: func(ctx context.Context) (string, error) {
		root, err := Checkout()
		if err != nil {
			return "", err
		}
		out, err := goIn(ctx, filepath.Join(root, moduleDir), "mod", "download", "-json", dependency).Output()
		if err != nil {
			return "", fmt.Errorf("download %s: %w\n%s", dependency, err, out)
		}
		var module struct{ Dir string }
		if err := json.Unmarshal(out, &module); err != nil {
			return "", fmt.Errorf("find the source of %s: %w", dependency, err)
		}
		return module.Dir, nil
	}}
}
