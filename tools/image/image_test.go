package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func testOptions(t *testing.T) (options, []byte) {
	t.Helper()
	// An empty login file, so that the developer's own logins stay out of it.
	home := t.TempDir()
	t.Setenv("DOCKER_CONFIG", home)
	must(t, os.WriteFile(filepath.Join(home, "config.json"), []byte("{}"), 0o600))

	server := httptest.NewTLSServer(nil)
	defer server.Close()
	roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	opts := options{pkg: "./testdata/standin", roots: filepath.Join(home, "roots.pem"), out: filepath.Join(home, "image")}
	must(t, os.WriteFile(opts.roots, roots, 0o600))
	return opts, roots
}

func TestBuildAndPush(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	opts, roots := testOptions(t)
	opts.push = server.Listener.Addr().String() + "/team/towline:v1"
	must(t, run(t.Context(), opts, io.Discard))

	tag, err := name.NewTag(opts.push)
	must(t, err)
	index, err := remote.Index(tag)
	must(t, err)
	must(t, validate.Index(index))
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		t.Run(arch, func(t *testing.T) {
			image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
			must(t, err)
			checkImage(t, image, machine, roots)
		})
	}

	// A second build replaces the layout's entry, with the same digest.
	opts.push = ""
	must(t, run(t.Context(), opts, io.Discard))
	saved, err := layout.ImageIndexFromPath(opts.out)
	must(t, err)
	must(t, validate.Index(saved))
	manifest, err := saved.IndexManifest()
	must(t, err)
	pushed, err := index.Digest()
	must(t, err)
	if len(manifest.Manifests) != 1 || manifest.Manifests[0].Digest != pushed {
		t.Errorf("the layout holds %v, want only %s", manifest.Manifests, pushed)
	}
}

func checkImage(t *testing.T, image v1.Image, machine elf.Machine, roots []byte) {
	t.Helper()
	config, err := image.ConfigFile()
	must(t, err)
	if config.Config.User != "65532:65532" || len(config.Config.Entrypoint) != 1 {
		t.Fatalf("user %q, entry point %q", config.Config.User, config.Config.Entrypoint)
	}
	if got, _ := readEntry(t, image, "/etc/ssl/certs/ca-certificates.crt"); !bytes.Equal(got, roots) {
		t.Errorf("the CA bundle is %q", got)
	}
	data, mode := readEntry(t, image, config.Config.Entrypoint[0])
	binary, err := elf.NewFile(bytes.NewReader(data))
	must(t, err)
	if static := binary.Section(".interp") == nil; binary.Machine != machine || !static || mode != 0o755 {
		t.Errorf("the entry point is for %s, static = %v, mode %o", binary.Machine, static, mode)
	}
}

func readEntry(t *testing.T, image v1.Image, path string) ([]byte, int64) {
	t.Helper()
	files := mutate.Extract(image)
	defer files.Close()
	for archive := tar.NewReader(files); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			t.Fatalf("the image has no %s", path)
		}
		must(t, err)
		if "/"+header.Name == path {
			data, err := io.ReadAll(archive)
			must(t, err)
			return data, header.Mode
		}
	}
}

func TestBadOptions(t *testing.T) {
	tests := []struct {
		name string
		edit func(*options)
		want string
	}{
		// The first two also name a missing package, so that nothing could be pushed.
		{"no tag", func(o *options) { o.push, o.pkg = "example.com/towline", "./gone" }, "write registry/name:tag"},
		{"no registry", func(o *options) { o.push, o.pkg = "team/towline:v1", "./gone" }, "write registry/name:tag"},
		{"missing roots", func(o *options) { o.roots += ".gone" }, "reading the CA bundle"},
		{"roots that are not PEM", func(o *options) { o.roots = "main.go" }, "holds no certificate"},
		{"missing package", func(o *options) { o.pkg = "./gone" }, "compiling ./gone for amd64"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			opts, _ := testOptions(t)
			test.edit(&opts)
			if err := run(t.Context(), opts, io.Discard); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("error = %v, want %q", err, test.want)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
