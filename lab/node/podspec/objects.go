package podspec

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
)

// Objects reads what a Pod refers to, in the Pod's namespace.
type Objects interface {
	Secret(ctx context.Context, name string) (*corev1.Secret, error)
	ConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error)
	// Token returns a ServiceAccount token bound to the Pod.
	Token(ctx context.Context, audience string, lifetime time.Duration) (string, error)
}

// data is the content of a Secret or ConfigMap. An optional one that is missing has none.
type data struct {
	what     string
	values   map[string][]byte
	optional bool
}

func secretData(ctx context.Context, objects Objects, name string, optional *bool) (data, error) {
	d := data{what: "Secret " + name, optional: ptr.Deref(optional, false)}
	secret, err := objects.Secret(ctx, name)
	if err != nil {
		return d, d.unlessOptional(err)
	}
	d.values = secret.Data
	return d, nil
}

func configMapData(ctx context.Context, objects Objects, name string, optional *bool) (data, error) {
	d := data{what: "ConfigMap " + name, optional: ptr.Deref(optional, false), values: map[string][]byte{}}
	configMap, err := objects.ConfigMap(ctx, name)
	if err != nil {
		return d, d.unlessOptional(err)
	}
	maps.Copy(d.values, configMap.BinaryData)
	for key, value := range configMap.Data {
		d.values[key] = []byte(value)
	}
	return d, nil
}

func (d data) unlessOptional(err error) error {
	if d.optional && apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("reading %s: %w", d.what, err)
}

func (d data) key(key string) (value []byte, found bool, err error) {
	value, found = d.values[key]
	if !found && !d.optional {
		return nil, false, fmt.Errorf("%s has no key %q", d.what, key)
	}
	return value, found, nil
}
