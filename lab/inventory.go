package lab

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab/control"
)

// OwnerAnnotation lists the operators that own a Tailscale Service.
const OwnerAnnotation = "tailscale.com/owner-references"

// madeKinds are the kinds of which the operator makes objects in its namespace.
var madeKinds = [][2]string{
	{"towline.dev/v1alpha1", "Exposure"}, {"apps/v1", "StatefulSet"}, {"policy/v1", "PodDisruptionBudget"},
	{"v1", "Pod"}, {"v1", "Secret"}, {"v1", "ConfigMap"}, {"v1", "Service"}, {"v1", "ServiceAccount"},
	{"discovery.k8s.io/v1", "EndpointSlice"}, {"rbac.authorization.k8s.io/v1", "Role"}, {"rbac.authorization.k8s.io/v1", "RoleBinding"},
}

// Inventory lists what the operator has made in the cluster and in a tailnet,
// such as "Secret web-0", "device web-0", "key k123" and "Service svc:web".
// A kept certificate is listed only once it has expired.
func (c *Cluster) Inventory(ctx context.Context, tailnet *control.Server) ([]string, error) {
	return Inventory(ctx, c.Client, c.Namespace, tailnet)
}

// Inventory is Cluster.Inventory for any API server, with the operator in namespace.
func Inventory(ctx context.Context, c client.Reader, namespace string, tailnet *control.Server) ([]string, error) {
	var all []string
	for _, kind := range madeKinds {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: kind[0], Kind: kind[1] + "List"}}
		if err := c.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, fmt.Errorf("list the kind %s: %w", kind[1], err)
		}
		for _, item := range list.Items {
			if isRightlyKept(item) {
				continue
			}
			if item.Labels["tailscale.com/managed"] != "" || item.Labels["towline.dev/fleet"] != "" {
				all = append(all, kind[1]+" "+item.Name)
			}
		}
	}
	return append(all, tailnetInventory(tailnet)...), nil
}

// isRightlyKept reports whether an object is the certificate of a deleted object, and has not expired.
func isRightlyKept(item metav1.PartialObjectMetadata) bool {
	expiry, _ := time.Parse(time.RFC3339, item.Annotations["towline.dev/expires"])
	return item.Labels["towline.dev/part"] == "kept-certificate" && time.Now().Before(expiry)
}

func tailnetInventory(tailnet *control.Server) (all []string) {
	ourKeys := map[string]bool{}
	for _, key := range tailnet.Keys() {
		ourKeys[key.ID] = strings.HasPrefix(key.Description, "towline ")
		if ourKeys[key.ID] && key.State == control.KeyUnused {
			all = append(all, "key "+key.ID)
		}
	}
	for _, device := range tailnet.Devices() {
		if ourKeys[device.AuthKeyID] {
			all = append(all, "device "+device.Label)
		}
	}
	for _, service := range tailnet.Services() {
		if service.Annotations[OwnerAnnotation] != "" {
			all = append(all, "Service "+service.Name)
		}
	}
	return all
}
