package programs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	modulePath = "github.com/towline-k8s/towline"
	// buildTags leave out the parts of Tailscale that look for hosts outside the lab.
	buildTags = "ts_omit_cloud,ts_omit_captiveportal"
)

// The programs that are built from source.
var (
	Etcd       = Pinned("etcd", "lab/programs/etcd", "go.etcd.io/etcd/server/v3")
	Tailscaled = Pinned("tailscaled", "lab/programs/tailscale", "tailscale.com/cmd/tailscaled")
	Tailscale  = Pinned("tailscale", "lab/programs/tailscale", "tailscale.com/cmd/tailscale")
	HTTPBin    = Pinned("go-httpbin", "lab/programs/httpbin", "github.com/mccutchen/go-httpbin/v2/cmd/go-httpbin")
	Towline    = Local("towline", "./cmd/towline")
	App        = Local("lab-app", "./lab/app/cmd")
	Link       = Local("lab-link", "./lab/link/cmd")
	Recorder   = Local("lab-recorder", "./lab/recorder/cmd")
)

// Pinned is a package at the version that a module in the checkout requires. It is built again only
// when that module's go.mod changes.
func Pinned(name, moduleDir, pkg string) Program {
	return Program{Name: name, Provide: func(ctx context.Context) (string, error) {
		root, err := Checkout()
		if err != nil {
			return "", err
		}
		module := filepath.Join(root, moduleDir)
		pins, err := os.ReadFile(filepath.Join(module, "go.mod"))
		if err != nil {
			return "", err
		}
		return cached(ctx, name+"-"+digest(string(pins)+buildTags), name, func(dir string) error {
			announce("Building %s, which takes a few minutes once", name)
			return buildWhole(ctx, module, filepath.Join(dir, name), pkg)
		})
	}}
}

// buildWhole runs `go build` in a module. An interrupted build leaves nothing at path.
func buildWhole(ctx context.Context, module, path string, args ...string) error {
	partial := path + ".partial"
	if err := run(goCommand(ctx, module, "build", append([]string{"-o", partial}, args...)...)); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

// Local is a package of the checkout, brought up to date on every run.
func Local(name, pkg string) Program {
	return Program{Name: name, Provide: func(ctx context.Context) (string, error) {
		root, err := Checkout()
		if err != nil {
			return "", err
		}
		path, err := cachePath("checkout-"+digest(root), name)
		if err != nil {
			return "", err
		}
		announce("Building %s", pkg)
		return path, run(goCommand(ctx, root, "build", "-ldflags=-w", "-o", path, pkg))
	}}
}

// Checkout returns the root of the Towline checkout that holds the working directory.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		mod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
		if err == nil && bytes.Contains(mod, []byte("module "+modulePath+"\n")) {
			return dir, nil
		}
	}
	return "", errors.New("the lab builds from source: run it from within a checkout of " + modulePath)
}

func goCommand(ctx context.Context, dir, verb string, args ...string) *exec.Cmd {
	return goIn(ctx, dir, append([]string{verb, "-trimpath", "-buildvcs=false", "-tags=" + buildTags}, args...)...)
}

func goIn(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return cmd
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return fmt.Sprintf("%x", sum[:6])
}
