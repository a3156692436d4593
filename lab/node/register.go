package node

import (
	"context"
	"fmt"
	"maps"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/towline-k8s/towline/lab/node/podspec"
)

func (a *Agent) registerNodes(ctx context.Context) error {
	nodes := a.client.CoreV1().Nodes()
	for i, node := range a.cfg.Nodes {
		if _, err := nodes.Create(ctx, nodeObject(node, fmt.Sprintf("zone-%d", i+1)), metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("registering Node %s: %w", node.Name, err)
		}
		// Admission taints every new Node as not ready, and the controller that would lift that is off.
		if _, err := nodes.Patch(ctx, node.Name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{}); err != nil {
			return fmt.Errorf("removing the taints of Node %s: %w", node.Name, err)
		}
	}
	return nil
}

func nodeObject(node Node, zone string) *corev1.Node {
	labels := map[string]string{
		corev1.LabelHostname:     node.Name,
		corev1.LabelTopologyZone: zone,
		corev1.LabelOSStable:     "linux",
		corev1.LabelArchStable:   runtime.GOARCH,
	}
	maps.Copy(labels, node.Labels)
	var addresses []corev1.NodeAddress
	for _, addr := range node.Addresses {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: addr.String()})
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: labels},
		Status: corev1.NodeStatus{
			Capacity:    podspec.Capacity(),
			Allocatable: podspec.Capacity(),
			Addresses:   append(addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: node.Name}),
			NodeInfo:    corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: runtime.GOARCH},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
				LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}},
		},
	}
}
