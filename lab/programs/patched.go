package programs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Patch replaces a text that occurs once in a file of the checkout.
type Patch struct{ File, Old, New string }

// Apply returns the file's path and its patched content. The file stays as it is.
func (p Patch) Apply() (path, content string, err error) {
	root, err := Checkout()
	if err != nil {
		return "", "", err
	}
	path = filepath.Join(root, p.File)
	source, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	if n := strings.Count(string(source), p.Old); n != 1 {
		return "", "", fmt.Errorf("%s has %q %d times, not once: bring the patch up to date", p.File, p.Old, n)
	}
	return path, strings.Replace(string(source), p.Old, p.New, 1), nil
}

// Patched is Local with a patch laid over the checkout for this one build.
func Patched(name, pkg string, patch Patch) Program {
	return Program{Name: name, Provide: func(ctx context.Context) (string, error) {
		root, err := Checkout()
		if err != nil {
			return "", err
		}
		original, content, err := patch.Apply()
		if err != nil {
			return "", err
		}
		path, err := cachePath("checkout-"+digest(root), name)
		if err != nil {
			return "", err
		}
		source, overlayFile := path+".go", path+".json"
		overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: source}})
		if err := errors.Join(err, os.WriteFile(source, []byte(content), 0o644), os.WriteFile(overlayFile, overlay, 0o644)); err != nil {
			return "", err
		}
		announce("Building %s with a patch to %s", pkg, patch.File)
		return path, run(goCommand(ctx, root, "build", "-overlay", overlayFile, "-ldflags=-w", "-o", path, pkg))
	}}
}
