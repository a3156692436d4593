package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab/control"
)

// madeKinds are the kinds of which the operator makes objects in its namespace.
var madeKinds = [][2]string{
	{"towline.dev/v1alpha1", "Exposure"}, {"apps/v1", "StatefulSet"}, {"policy/v1", "PodDisruptionBudget"},
	{"v1", "Pod"}, {"v1", "Secret"}, {"v1", "ConfigMap"}, {"v1", "Service"}, {"v1", "ServiceAccount"},
	{"discovery.k8s.io/v1", "EndpointSlice"}, {"rbac.authorization.k8s.io/v1", "Role"}, {"rbac.authorization.k8s.io/v1", "RoleBinding"},
}

// inventory lists what the operator has made in the cluster and in the tailnet,
// such as "Secret web-0", "device web-0", "key k123" and "Service svc:web".
func (w *world) inventory(ctx context.Context) ([]string, error) {
	var all []string
	for _, kind := range madeKinds {
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion(kind[0])
		list.SetKind(kind[1] + "List")
		if err := w.cluster.Client.List(ctx, list, client.InNamespace(w.cluster.Namespace)); err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			if labels := item.GetLabels(); labels["tailscale.com/managed"] != "" || labels["towline.dev/fleet"] != "" {
				all = append(all, kind[1]+" "+item.GetName())
			}
		}
	}
	ourKeys := map[string]bool{}
	for _, key := range w.tailnet.Keys() {
		ourKeys[key.ID] = strings.HasPrefix(key.Description, "towline ")
		if ourKeys[key.ID] && key.State == control.KeyUnused {
			all = append(all, "key "+key.ID)
		}
	}
	for _, device := range w.tailnet.Devices() {
		if ourKeys[device.AuthKeyID] {
			all = append(all, "device "+device.Label)
		}
	}
	for _, service := range w.tailnet.Services() {
		if service.Annotations[ownerAnnotation] != "" {
			all = append(all, "Service "+service.Name)
		}
	}
	return all, nil
}

const ownerAnnotation = "tailscale.com/owner-references"

// awaitNoTrace waits until nothing in the inventory has the text in its name.
// With "" the inventory must be empty, which needs a world of the test's own.
func (s *scene) awaitNoTrace(text string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		all, err := s.inventory(ctx)
		if left := slices.DeleteFunc(all, func(item string) bool { return !strings.Contains(item, text) }); len(left) > 0 {
			return fmt.Errorf("left behind: %q", left)
		}
		return err
	})
}
