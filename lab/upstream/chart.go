package upstream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/towline-k8s/towline/lab/sandbox"
)

// Chart returns the directory of upstream's chart. It lasts as long as the lab's sandbox.
func Chart() (string, error) { return chartOnce() }

var chartOnce = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(sandbox.StateDir, "upstream-chart")
	return dir, WriteChart(context.Background(), dir)
})

// renamed gives a copy of the chart in which the operator's objects have another name.
func renamed(chart, name string) (string, error) {
	dir, err := os.MkdirTemp(sandbox.StateDir, "upstream-chart-")
	if err != nil {
		return "", err
	}
	err = os.CopyFS(dir, os.DirFS(chart))
	names := strings.NewReplacer(": operator\n", ": "+name+"\n", ": tailscale-operator\n", ": "+name+"\n",
		": operator-oauth\n", ": "+name+"-oauth\n", `["operator"]`, "["+name+"]")
	for _, template := range []string{"deployment.yaml", "operator-rbac.yaml", "oauth-secret.yaml", "apiserverproxy-rbac.yaml"} {
		file := filepath.Join(dir, "templates", template)
		text, readErr := os.ReadFile(file)
		err = errors.Join(err, readErr, os.WriteFile(file, []byte(names.Replace(string(text))), 0o644))
	}
	return dir, err
}

// WriteChart puts upstream's chart into dir. It needs no lab.
func WriteChart(ctx context.Context, dir string) error {
	root, err := source.Path(ctx)
	if err != nil {
		return err
	}
	if err := assembleChart(dir, os.DirFS(filepath.Join(root, "cmd", "k8s-operator", "deploy"))); err != nil {
		return fmt.Errorf("assemble upstream's chart: %w", err)
	}
	return nil
}

// assembleChart copies the chart, and adds the CRDs as templates, as upstream's release does.
// That matters to a takeover: Helm deletes templated CRDs with their release.
func assembleChart(dir string, deploy fs.FS) error {
	chart, err := fs.Sub(deploy, "chart")
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, chart); err != nil {
		return err
	}
	crds, err := fs.Glob(deploy, "crds/*.yaml")
	if err != nil {
		return err
	}
	for _, name := range crds {
		crd, err := fs.ReadFile(deploy, name)
		if err != nil {
			return err
		}
		template := fmt.Appendf(nil, "{{- if .Values.installCRDs }}\n%s\n{{- end }}\n", crd)
		if err := os.WriteFile(filepath.Join(dir, "templates", path.Base(name)), template, 0o644); err != nil {
			return err
		}
	}
	return nil
}
