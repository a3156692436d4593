// Package incluster finds what either operator has in a cluster, and passes its
// workloads from one to the other. Adoption and the takeover command share it.
package incluster

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/upstream"
)

// Children lists what either operator has made in a namespace, Pods aside.
func Children(ctx context.Context, from client.Reader, namespace string) ([]metav1.Object, error) {
	var all []metav1.Object
	// Upstream gives a Recorder's parts only the second label.
	for _, selector := range []string{names.LabelManaged + "=true", "!" + names.LabelManaged +
		",app.kubernetes.io/managed-by=tailscale-operator"} {
		options := &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{LabelSelector: selector}}
		found, err := List(ctx, from, options, &corev1.SecretList{}, &corev1.ConfigMapList{}, &corev1.ServiceList{},
			&corev1.ServiceAccountList{}, &rbacv1.RoleList{}, &rbacv1.RoleBindingList{}, &appsv1.DeploymentList{}, &appsv1.StatefulSetList{})
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// Users lists the objects that can have proxies. With no namespaces it looks in all.
func Users(ctx context.Context, from client.Reader, namespaces []string) ([]metav1.Object, error) {
	all, err := List(ctx, from, &client.ListOptions{}, &tsv1.ConnectorList{},
		&tsv1.ProxyGroupList{}, &tsv1.PeerRelayList{}, &tsv1.RecorderList{})
	if err != nil {
		return nil, err
	}
	if namespaces == nil {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		found, err := List(ctx, from, client.InNamespace(namespace), &corev1.ServiceList{}, &networkingv1.IngressList{})
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// List gives the objects of several kinds. A kind that the cluster lacks has none.
func List(ctx context.Context, from client.Reader, option client.ListOption, lists ...client.ObjectList) ([]metav1.Object, error) {
	var all []metav1.Object
	for _, list := range lists {
		if err := from.List(ctx, list, option); kube.IgnoreAbsent(err) != nil {
			return nil, fmt.Errorf("reading the cluster: %w", err)
		}
		items, _ := meta.ExtractList(list) // It fails only for what is no list.
		for _, item := range items {
			all = append(all, item.(metav1.Object))
		}
	}
	return all, nil
}

// notMade leaves out the proxies, of which there may be thousands.
var notMade = client.MatchingLabelsSelector{Selector: func() labels.Selector {
	selector, _ := labels.Parse("!" + names.LabelParentType) // It is well formed.
	return selector
}()}

// Operators lists the Deployments of either operator, whatever they are called.
func Operators(ctx context.Context, from client.Reader, options ...client.ListOption) ([]appsv1.Deployment, error) {
	var list appsv1.DeploymentList
	err := from.List(ctx, &list, options...)
	return slices.DeleteFunc(list.Items, func(d appsv1.Deployment) bool { return !upstream.IsOperator(&d) }), err
}

// OperatorPods lists the Pods of either operator that have not ended.
func OperatorPods(ctx context.Context, from client.Reader, namespace string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := from.List(ctx, &list, client.InNamespace(namespace), notMade)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return !upstream.IsOperatorPod(&pod) || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	}), err
}
