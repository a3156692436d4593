package podspec

import (
	"context"
	"errors"
	"io/fs"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// File is one file of a volume.
type File struct {
	Data string
	Mode fs.FileMode
}

// Files maps paths within a volume to their content.
type Files map[string]File

// Projection expresses a secret, configMap, downwardAPI or projected volume as the last of these.
// It returns nil for other kinds.
func Projection(v corev1.VolumeSource) *corev1.ProjectedVolumeSource {
	one := func(mode *int32, source corev1.VolumeProjection) *corev1.ProjectedVolumeSource {
		return &corev1.ProjectedVolumeSource{DefaultMode: mode, Sources: []corev1.VolumeProjection{source}}
	}
	switch {
	case v.Secret != nil:
		return one(v.Secret.DefaultMode, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret.SecretName},
			Items:                v.Secret.Items,
			Optional:             v.Secret.Optional,
		}})
	case v.ConfigMap != nil:
		return one(v.ConfigMap.DefaultMode, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: v.ConfigMap.LocalObjectReference,
			Items:                v.ConfigMap.Items,
			Optional:             v.ConfigMap.Optional,
		}})
	case v.DownwardAPI != nil:
		return one(v.DownwardAPI.DefaultMode, corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}})
	}
	return v.Projected
}

// Project returns the files that a volume should hold now.
func Project(ctx context.Context, objects Objects, pod *corev1.Pod, volume *corev1.ProjectedVolumeSource) (Files, error) {
	p := projector{files: Files{}, defaultMode: ptr.Deref(volume.DefaultMode, 0o644)}
	for _, source := range volume.Sources {
		if err := p.addSource(ctx, objects, pod, source); err != nil {
			return nil, err
		}
	}
	return p.files, nil
}

type projector struct {
	files       Files
	defaultMode int32
}

func (p projector) add(path, content string, mode *int32) {
	p.files[path] = File{Data: content, Mode: fs.FileMode(ptr.Deref(mode, p.defaultMode))}
}

func (p projector) addSource(ctx context.Context, objects Objects, pod *corev1.Pod, source corev1.VolumeProjection) error {
	switch {
	case source.Secret != nil:
		content, err := secretData(ctx, objects, source.Secret.Name, source.Secret.Optional)
		if err != nil {
			return err
		}
		return p.addKeys(content, source.Secret.Items)
	case source.ConfigMap != nil:
		content, err := configMapData(ctx, objects, source.ConfigMap.Name, source.ConfigMap.Optional)
		if err != nil {
			return err
		}
		return p.addKeys(content, source.ConfigMap.Items)
	case source.DownwardAPI != nil:
		return p.addFields(pod, source.DownwardAPI.Items)
	case source.ServiceAccountToken != nil:
		want := source.ServiceAccountToken
		token, err := objects.Token(ctx, want.Audience, time.Duration(ptr.Deref(want.ExpirationSeconds, 3600))*time.Second)
		p.add(want.Path, token, nil)
		return err
	}
	return errors.New("the lab does not support this kind of projection")
}

func (p projector) addKeys(content data, items []corev1.KeyToPath) error {
	if len(items) == 0 {
		for key, value := range content.values {
			p.add(key, string(value), nil)
		}
	}
	for _, item := range items {
		value, found, err := content.key(item.Key)
		if err != nil {
			return err
		}
		if found {
			p.add(item.Path, string(value), item.Mode)
		}
	}
	return nil
}

func (p projector) addFields(pod *corev1.Pod, items []corev1.DownwardAPIVolumeFile) (err error) {
	for _, item := range items {
		var value string
		if ref := item.ResourceFieldRef; ref != nil {
			value, err = resourceField(pod, ref.ContainerName, ref)
		} else {
			value, err = field(pod, item.FieldRef.FieldPath)
		}
		if err != nil {
			return err
		}
		p.add(item.Path, value, item.Mode)
	}
	return nil
}
