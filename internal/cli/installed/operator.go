// Package installed reads an operator from outside its Pod, for the commands
// that run on a user's machine: where it is, its variables, and its credentials.
// Tailscale's operator and Towline's have the same variables.
package installed

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/upstream"
)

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

// From describes the operator of a Deployment, which may be nil.
func From(c client.Client, namespace string, d *appsv1.Deployment) Operator {
	return Operator{Client: c, Namespace: namespace, Pod: cmp.Or(d, &appsv1.Deployment{}).Spec.Template.Spec}
}

func (o Operator) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: o.Namespace, Name: name}
}
