package render

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/towline-k8s/towline/internal/contract/names"
)

// Pool describes the fleet whose Pods run the devices of other fleets, and have none of their own.
func Pool() Fleet { return pool(names.Pool) }

// EgressPool is such a fleet for wide egress. It takes cluster traffic, as an egress group does.
func EgressPool() Fleet { return pool(names.EgressPool) }

func pool(name string) Fleet {
	// The UID selects the Pods, so it must not change.
	return Fleet{Name: name, Parent: Parent{Type: names.ParentPool, Name: name, UID: types.UID(name)}}
}

func (f Fleet) isEgressPool() bool { return f.Parent == EgressPool().Parent }

// PoolName names the pool in which the fleet's devices can run.
func (f Fleet) PoolName() string {
	if f.Parent.Type == names.ParentTailnetEgress {
		return names.EgressPool
	}
	return names.Pool
}

// PoolConfig is the empty Secret for the settings that hold for all of the pool's Pods.
func (f Fleet) PoolConfig() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: f.Meta(names.ConfigSecret(f.Name))}
}

// PoolRole lets the pool read Exposures and its settings. It reaches a device's
// Secrets through that device's own Roles, which are bound to it while it runs the device.
func (f Fleet) PoolRole() *rbacv1.Role {
	role := f.Role(nil)
	allow(role, "secrets", []string{f.PoolConfig().Name}, readVerbs)
	if f.isEgressPool() { // It selects the peers' Services by label.
		role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: readVerbs})
	}
	return role
}

// addPool turns a private fleet's workload into the pool's.
func (f Fleet) addPool(set *appsv1.StatefulSet) {
	if f.Parent.Type != names.ParentPool {
		return
	}
	c := &set.Spec.Template.Spec.Containers[0]
	c.Args = []string{"proxy", "--fleet", f.Name, "--pool"}
	// This is room for about 50 devices.
	c.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"),
		corev1.ResourceMemory: resource.MustParse("256Mi")}
}
