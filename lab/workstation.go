package lab

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
)

// The image of examples/quickstart.
const (
	ExampleRepository = "mccutchen/go-httpbin"
	exampleTag        = "2.26.0"
)

// AddExampleImage lets Pods run the image of examples/quickstart, built from its source. Enter needs programs.HTTPBin.
func (c *Cluster) AddExampleImage(ctx context.Context) error {
	path, err := programs.HTTPBin.Path(ctx)
	if err != nil {
		return err
	}
	return c.AddImage(ctx, ExampleRepository, node.Image{Program: path, User: imageUser}, exampleTag)
}

// Workstation lets clients reach the API server, and returns the NAME=value pairs that make
// a command on one of them an administrator's: the kubeconfig, and a PATH with the given programs.
func (c *Cluster) Workstation(ctx context.Context, tools ...programs.Program) ([]string, error) {
	bin, err := os.MkdirTemp(sandbox.StateDir, "bin-")
	if err != nil {
		return nil, err
	}
	errs := []error{c.AdmitClients()}
	for _, tool := range tools {
		path, err := tool.Path(ctx)
		errs = append(errs, err, os.Symlink(path, filepath.Join(bin, tool.Name)))
	}
	return append(c.Environ(), "PATH="+bin+":"+os.Getenv("PATH")), errors.Join(errs...)
}
