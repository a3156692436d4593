package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/lab/node/bwrap"
	"github.com/towline-k8s/towline/lab/node/podspec"
)

// dataLink is the symbolic link through which all of a volume's files are reached. Programs watch
// for its replacement by this name.
const dataLink = "..data"

// volumes keeps one Pod's volumes on disk.
type volumes struct {
	dir      string
	objects  podspec.Objects
	canChown bool
	written  map[string]podspec.Files
}

// sync creates the volumes or brings them up to date. One that fails keeps its content.
func (v *volumes) sync(ctx context.Context, pod *corev1.Pod) error {
	var errs []error
	for _, volume := range pod.Spec.Volumes {
		if err := v.syncOne(ctx, pod, volume); err != nil {
			errs = append(errs, fmt.Errorf("volume %s: %w", volume.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (v *volumes) syncOne(ctx context.Context, pod *corev1.Pod, volume corev1.Volume) error {
	dir := filepath.Join(v.dir, volume.Name)
	projection := podspec.Projection(volume.VolumeSource)
	switch {
	case volume.EmptyDir != nil:
		return makeDir(dir, 0o777)
	case volume.HostPath != nil && filepath.Clean(volume.HostPath.Path) == tunDevice:
		_, err := os.Stat(tunDevice)
		return err
	case projection == nil:
		return errors.New("the lab supports emptyDir, secret, configMap, downwardAPI, projected, and hostPath for " + tunDevice)
	}
	files, err := podspec.Project(ctx, v.objects, pod, projection)
	if err != nil {
		return err
	}
	if old, ok := v.written[volume.Name]; ok && maps.Equal(old, files) {
		return nil
	}
	var group *int64
	if v.canChown {
		group = podSecurity(pod).FSGroup
	}
	if err := replaceFiles(dir, files, group); err != nil {
		return err
	}
	v.written[volume.Name] = files
	return nil
}

func (v *volumes) mounts(pod *corev1.Pod, c *corev1.Container, env podspec.Env) ([]bwrap.Mount, error) {
	var mounts []bwrap.Mount
	for _, mount := range c.VolumeMounts {
		// The API server has checked that the volume exists.
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		target := filepath.Join("/", mount.MountPath)
		if volume.HostPath != nil {
			mounts = append(mounts, bwrap.Mount{Source: tunDevice, Target: target, Device: true})
			continue
		}
		subPath := cmp.Or(mount.SubPath, env.Expand(mount.SubPathExpr), ".")
		if !filepath.IsLocal(subPath) {
			return nil, fmt.Errorf("subPath %q leaves volume %s", subPath, volume.Name)
		}
		source := filepath.Join(v.dir, volume.Name, subPath)
		if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
			if err := makeDir(source, 0o777); err != nil {
				return nil, err
			}
		}
		mounts = append(mounts, bwrap.Mount{Source: source, Target: target, ReadOnly: mount.ReadOnly || volume.EmptyDir == nil})
	}
	return mounts, nil
}

// replaceFiles swaps all of a directory's files at once, in the kubelet's layout. If there is a
// group, it owns them and may read them.
func replaceFiles(dir string, files podspec.Files, group *int64) error {
	if err := makeDir(dir, 0o755); err != nil {
		return err
	}
	version, err := writeVersion(dir, files, group)
	if err != nil {
		return err
	}
	staged := filepath.Join(dir, dataLink+"_tmp")
	if err := errors.Join(os.Symlink(version, staged), os.Rename(staged, filepath.Join(dir, dataLink))); err != nil {
		return err
	}
	keep := map[string]bool{dataLink: true, version: true}
	for path := range files {
		top, _, _ := strings.Cut(filepath.Clean(path), "/")
		keep[top] = true
		if err := os.Symlink(filepath.Join(dataLink, top), filepath.Join(dir, top)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !keep[entry.Name()] {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// writeVersion writes the files to a new subdirectory of dir, and returns its name.
func writeVersion(dir string, files podspec.Files, group *int64) (string, error) {
	version, err := os.MkdirTemp(dir, "..version")
	if err != nil {
		return "", err
	}
	err = os.Chmod(version, 0o755)
	for path, file := range files {
		path = filepath.Join(version, path)
		if group == nil {
			err = errors.Join(err, writeFile(path, file.Data, file.Mode))
		} else {
			err = errors.Join(err, writeFile(path, file.Data, file.Mode|0o440), os.Chown(path, -1, int(*group)))
		}
	}
	return filepath.Base(version), err
}

// makeDir and writeFile set modes regardless of the umask, since containers run as other users.
func makeDir(path string, mode fs.FileMode) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(path, mode), os.Chmod(path, mode))
}

func writeFile(path, content string, mode fs.FileMode) error {
	if err := makeDir(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(path, []byte(content), mode), os.Chmod(path, mode))
}
