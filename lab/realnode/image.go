package realnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
)

const pauseReference = "lab.test/pause:1"

// Image is a container image with the references, such as "towline:v1", by which Pods may name it.
type Image struct {
	References []string
	content    v1.Image
}

// Build makes an image of local programs, and of the libraries that they load.
func Build(ctx context.Context, spec node.Image, references ...string) (Image, error) {
	entrypoint := "/usr/local/bin/" + filepath.Base(spec.Program)
	sources := map[string]string{entrypoint: spec.Program}
	maps.Copy(sources, spec.Files)
	files, err := readWithLibraries(ctx, sources)
	if err != nil {
		return Image{}, fmt.Errorf("build the image %s: %w", references, err)
	}
	files[tempDir] = nil
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{entrypoint},
			User:       fmt.Sprintf("%d:%[1]d", spec.User),
			Env:        append([]string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, spec.Env...),
		},
	})
	if err != nil {
		return Image{}, err
	}
	content, err := addLayer(base, files)
	return Image{References: references, content: content}, err
}

// Release reads what `make image` wrote for one platform. Its reference is the repository with its version.
func Release(dir, repository string) (Image, error) {
	index, err := layout.ImageIndexFromPath(dir)
	for err == nil {
		var manifest *v1.IndexManifest
		if manifest, err = index.IndexManifest(); err != nil {
			break
		}
		if len(manifest.Manifests) != 1 {
			return Image{}, fmt.Errorf("%s has %d images: build it for this machine's platform alone", dir, len(manifest.Manifests))
		}
		entry := manifest.Manifests[0]
		if entry.MediaType.IsImage() {
			return versioned(index, entry.Digest, repository)
		}
		index, err = index.ImageIndex(entry.Digest)
	}
	return Image{}, fmt.Errorf("read the image in %s: %w", dir, err)
}

// Pull fetches an image for this machine from a registry in the lab.
func Pull(ctx context.Context, reference string) (Image, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return Image{}, err
	}
	content, err := remote.Image(parsed, remote.WithContext(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	return Image{References: []string{reference}, content: content}, err
}

func versioned(index v1.ImageIndex, digest v1.Hash, repository string) (Image, error) {
	content, err := index.Image(digest)
	if err != nil {
		return Image{}, err
	}
	config, err := content.ConfigFile()
	if err != nil {
		return Image{}, err
	}
	version := config.Config.Labels["org.opencontainers.image.version"]
	return Image{References: []string{repository + ":" + version}, content: content}, nil
}

// Trusting returns the image with further NAME=value pairs, and a layer that replaces its system trust.
func (i Image) Trusting(bundle []byte, env ...string) (Image, error) {
	file, err := i.content.ConfigFile()
	if err != nil {
		return Image{}, err
	}
	config := file.Config
	config.Env = slices.Concat(config.Env, env)
	if i.content, err = mutate.Config(i.content, config); err != nil {
		return Image{}, err
	}
	i.content, err = addLayer(i.content, map[string][]byte{"/etc/ssl/certs/ca-certificates.crt": bundle})
	return i, err
}

func pauseImage(ctx context.Context) (Image, error) {
	path, err := programs.NodeInit.Path(ctx)
	if err != nil {
		return Image{}, err
	}
	return Build(ctx, node.Image{Program: path, User: 65535}, pauseReference)
}

// Load imports images into the node's containerd.
func (n *Node) Load(ctx context.Context, images ...Image) error {
	if len(images) == 0 {
		return nil
	}
	tagged := map[name.Tag]v1.Image{}
	for _, image := range images {
		for _, reference := range image.References {
			tag, err := name.NewTag(reference)
			if err != nil {
				return err
			}
			tagged[tag] = image.content
		}
	}
	cmd, err := n.Command(ctx, "ctr", "--namespace=k8s.io", "--connect-timeout=3m", "images", "import", "-")
	if err != nil {
		return err
	}
	archive, writer := io.Pipe()
	go func() { writer.CloseWithError(tarball.MultiWrite(tagged, writer)) }()
	cmd.Stdin = archive
	_, err = sandbox.Output(cmd)
	return errors.Join(err, archive.Close())
}
