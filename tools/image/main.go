// Command image builds Towline's container image for amd64 and arm64, with no
// container engine and no base image. Run it with `make image`.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

var architectures = []string{"amd64", "arm64"}

type options struct {
	pkg, roots, out, push string
}

func main() {
	var opts options
	flag.StringVar(&opts.pkg, "package", "./cmd/towline", "Go `package` of the entry point")
	flag.StringVar(&opts.roots, "ca-roots", os.Getenv("CA_ROOTS"), "PEM `file` of the authorities to trust (default: $CA_ROOTS, else this machine's)")
	flag.StringVar(&opts.out, "out", "dist/image", "`directory` for the OCI layout")
	flag.StringVar(&opts.push, "push", "", "also push to `registry/name:tag`, with Docker's or Podman's stored login")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, opts, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, progress io.Writer) error {
	// Check the target before the slow part. Strict parsing keeps a name with no
	// registry from going to Docker Hub.
	target, err := name.NewTag(opts.push, name.StrictValidation)
	if opts.push != "" && err != nil {
		return fmt.Errorf("cannot push to %q, write registry/name:tag: %w", opts.push, err)
	}
	index, err := build(ctx, opts, progress)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return fmt.Errorf("hashing the image: %w", err)
	}
	if err := save(opts.out, index); err != nil {
		return fmt.Errorf("writing %s: %w", opts.out, err)
	}
	fmt.Fprintf(progress, "Wrote %s to %s\n", digest, opts.out)
	if opts.push == "" {
		return nil
	}
	if err := remote.WriteIndex(target, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", target, err)
	}
	fmt.Fprintf(progress, "Pushed %s@%s\n", target, digest)
	return nil
}

func build(ctx context.Context, opts options, progress io.Writer) (v1.ImageIndex, error) {
	rootsPath, roots, err := readRoots(opts.roots)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(progress, "Trusting the authorities in %s\n", rootsPath)

	index := emptyIndex()
	for _, arch := range architectures {
		fmt.Fprintf(progress, "Compiling for linux/%s\n", arch)
		binary, err := compile(ctx, opts.pkg, arch)
		if err != nil {
			return nil, err
		}
		if index, err = addImage(index, arch, binary, roots); err != nil {
			return nil, fmt.Errorf("assembling the %s image: %w", arch, err)
		}
	}
	return index, nil
}

// compile returns a static binary. Build tags come from GOFLAGS, which make sets.
func compile(ctx context.Context, pkg, arch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "towline-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	binary := filepath.Join(dir, "binary")
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling %s for %s: %w\n%s", pkg, arch, err, out)
	}
	return os.ReadFile(binary)
}

// save makes dir an OCI layout with index as its one entry, the form that
// skopeo and crane expect. An earlier build's entry is replaced.
func save(dir string, index v1.ImageIndex) error {
	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	return path.AppendIndex(index)
}
