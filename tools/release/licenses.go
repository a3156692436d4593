package main

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// licenseFile matches the files that a licence may require in a binary's distribution.
var licenseFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-_]\w+)?(\.(md|txt))?$`)

// licenses gives, as one text, our licence and those of everything linked into a binary.
func (r *release) licenses(ctx context.Context, binary []byte) ([]byte, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return nil, err
	}
	list := []string{"list", "-m", "-f", "{{.Path}} {{.Dir}}", info.Main.Path}
	for _, dep := range info.Deps {
		list = append(list, dep.Path)
	}
	modules, err := r.askGo(ctx, list...)
	if err != nil {
		return nil, err
	}
	goroot, err := r.askGo(ctx, "env", "GOROOT")
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for line := range strings.Lines(modules + "Go " + goroot) {
		name, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		found, err := appendLicenses(&text, name, dir)
		if err != nil {
			return nil, fmt.Errorf("reading the licence of %s: %w", name, err)
		}
		if !found {
			r.say("Warning: %s has no licence file to ship, in %s", name, dir)
		}
	}
	return text.Bytes(), nil
}

func appendLicenses(text *bytes.Buffer, name, dir string) (found bool, err error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return false, err
	}
	for _, file := range files {
		if file.IsDir() || !licenseFile.MatchString(file.Name()) {
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return false, err
		}
		fmt.Fprintf(text, "==== %s: %s ====\n\n%s\n", name, file.Name(), content)
		found = true
	}
	return found, nil
}

func (r *release) askGo(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = r.root, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return string(out), nil
}
