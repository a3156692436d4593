// Package installed reads an operator from outside its Pod, for the commands
// that run on a user's machine: where it is, its variables, and its credentials.
// Tailscale's operator and Towline's have the same variables.
package installed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/upstream"
)

// Deployments lists those of either operator, in all namespaces.
func Deployments(ctx context.Context, from client.Reader) ([]appsv1.Deployment, error) {
	var list appsv1.DeploymentList
	err := from.List(ctx, &list, client.MatchingFields{"metadata.name": upstream.Operator})
	return slices.DeleteFunc(list.Items, func(d appsv1.Deployment) bool {
		return !upstream.RunsEitherOperator(d.Spec.Template.Spec)
	}), err
}

// IsTowline reports whether a Deployment is that of our operator.
func IsTowline(d *appsv1.Deployment) bool {
	return upstream.RunsEitherOperator(d.Spec.Template.Spec) && upstream.RunsTowline(d.Spec.Template.Spec)
}

// Operator is one that is, or was, installed.
type Operator struct {
	Client    client.Client
	Namespace string
	// Pod is its Deployment's template, or as much of that as is known.
	Pod corev1.PodSpec
}

func (o Operator) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: o.Namespace, Name: name}
}

// Variable gives the value that the operator sees, which may come from a Secret
// or a ConfigMap. One that cannot be read is an error, never a default: it may
// say where a credential is sent.
func (o Operator) Variable(ctx context.Context, name string) (string, error) {
	value, err := o.resolve(ctx, name)
	if err != nil {
		return "", fmt.Errorf("reading the operator's variable %s: %w", name, err)
	}
	return strings.TrimSpace(value), nil
}

// resolve follows Kubernetes: the last entry wins, and env beats envFrom.
func (o Operator) resolve(ctx context.Context, name string) (string, error) {
	container := upstream.MainContainer(o.Pod)
	for _, v := range slices.Backward(container.Env) {
		switch from := v.ValueFrom; {
		case v.Name != name:
		case from == nil:
			return v.Value, nil
		case from.SecretKeyRef != nil:
			value, _, err := o.stored(ctx, &corev1.Secret{}, from.SecretKeyRef.Name, from.SecretKeyRef.Key, from.SecretKeyRef.Optional)
			return value, err
		case from.ConfigMapKeyRef != nil:
			value, _, err := o.stored(ctx, &corev1.ConfigMap{}, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional)
			return value, err
		default:
			return "", errOnlyInPod
		}
	}
	for _, from := range slices.Backward(container.EnvFrom) {
		var value string
		var found bool
		var err error
		switch key, fits := strings.CutPrefix(name, from.Prefix); {
		case !fits:
		case from.SecretRef != nil:
			value, found, err = o.stored(ctx, &corev1.Secret{}, from.SecretRef.Name, key, from.SecretRef.Optional)
		case from.ConfigMapRef != nil:
			value, found, err = o.stored(ctx, &corev1.ConfigMap{}, from.ConfigMapRef.Name, key, from.ConfigMapRef.Optional)
		}
		if found || err != nil {
			return value, err
		}
	}
	return "", nil
}

// stored reads one key of a Secret or a ConfigMap.
func (o Operator) stored(ctx context.Context, obj client.Object, name, key string, optional *bool) (value string, found bool, err error) {
	if err = o.Client.Get(ctx, o.key(name), obj); optional != nil && *optional {
		err = client.IgnoreNotFound(err)
	}
	switch obj := obj.(type) {
	case *corev1.Secret:
		content, found := obj.Data[key]
		return string(content), found, err
	case *corev1.ConfigMap:
		value, found = obj.Data[key]
	}
	return value, found, err
}
