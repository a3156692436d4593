// Package recreate changes a StatefulSet's podManagementPolicy, which is immutable,
// without restarting a Pod. It saves the StatefulSet in a ConfigMap, deletes it
// with its Pods orphaned, and creates the same again, which adopts them. Each
// step follows from what the cluster holds, so any process can take the next.
package recreate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
)

const (
	// part is a copy's names.LabelPart, and copyKey its one key.
	part    = "saved-statefulset"
	copyKey = "statefulset.json"
	suffix  = "-statefulset"
	// creator owns every field of the new StatefulSet, until they are back with their owners.
	creator = "towline-recreate"
)

// ErrRefused says that a StatefulSet is left as it is, since it could not be created again.
var ErrRefused = errors.New("a dry run of its re-creation failed")

// Copies selects the ConfigMaps of the StatefulSets that are being re-created.
var Copies = client.MatchingLabels{names.LabelPart: part}

// Copy is the empty ConfigMap in which a StatefulSet is saved.
func Copy(set client.ObjectKey) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name + suffix}}
}

// ReadCopy gives a StatefulSet's ConfigMap, or nil if it has none.
func ReadCopy(ctx context.Context, from client.Reader, set client.ObjectKey) (*corev1.ConfigMap, error) {
	cm := Copy(set)
	if err := from.Get(ctx, client.ObjectKeyFromObject(cm), cm); err != nil || cm.Labels[names.LabelPart] != part {
		return nil, client.IgnoreNotFound(err)
	}
	return cm, nil
}

// Policy gives StatefulSets one podManagementPolicy.
type Policy struct {
	Client client.Client
	// Live must read past any cache.
	Live client.Reader
	Want appsv1.PodManagementPolicyType
}

// Result says where a Step has left a StatefulSet.
type Result int

// The Results.
const (
	// Unfinished has steps left.
	Unfinished Result = iota
	// Done has the wanted policy.
	Done
	// Missing does not exist, and has no copy to be made from.
	Missing
)

// Step takes the next step for a StatefulSet.
func (p Policy) Step(ctx context.Context, key client.ObjectKey) (Result, error) {
	set := &appsv1.StatefulSet{}
	if err := p.Live.Get(ctx, key, set); client.IgnoreNotFound(err) != nil {
		return Unfinished, err
	}
	saved, err := ReadCopy(ctx, p.Live, key)
	switch exists := set.Name != ""; {
	case err != nil:
		return Unfinished, err
	case set.DeletionTimestamp != nil:
		return Unfinished, nil // The garbage collector is at it.
	case exists && set.Spec.PodManagementPolicy != p.Want:
		return Unfinished, p.remove(ctx, set, saved)
	case saved == nil && exists:
		return Done, nil
	case saved == nil:
		return Missing, nil
	}
	old := &appsv1.StatefulSet{}
	if err := json.Unmarshal([]byte(saved.Data[copyKey]), old); err != nil {
		return Unfinished, fmt.Errorf("ConfigMap %s is unreadable; delete it to have StatefulSet %s made afresh: %w", saved.Name, key.Name, err)
	}
	if set.Name == "" {
		if set, err = p.create(ctx, key, old); err != nil {
			return Unfinished, err
		}
	}
	if err := p.restoreOwners(ctx, set, old); err != nil {
		return Unfinished, err
	}
	if err := kube.Delete(ctx, p.Client, saved); err != nil {
		return Unfinished, err
	}
	return Done, nil
}

// remove saves a StatefulSet over any earlier copy, and deletes exactly what it has saved.
func (p Policy) remove(ctx context.Context, set *appsv1.StatefulSet, earlier *corev1.ConfigMap) error {
	// Admission comes before the check of the name.
	if _, err := p.create(ctx, client.ObjectKeyFromObject(set), set, client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	encoded, err := json.Marshal(set)
	if err != nil {
		return err
	}
	cm := Copy(client.ObjectKeyFromObject(set))
	cm.Labels, cm.OwnerReferences = labels.Merge(set.Labels, labels.Set(Copies)), set.OwnerReferences
	cm.Data = map[string]string{copyKey: string(encoded)}
	if earlier == nil {
		err = p.Client.Create(ctx, cm, client.FieldOwner(kube.FieldManager))
	} else {
		err = kube.Update(ctx, p.Client, earlier, func() { earlier.Data = cm.Data })
	}
	if err != nil {
		return fmt.Errorf("saving StatefulSet %s: %w", set.Name, err)
	}
	return p.Client.Delete(ctx, set, client.PropagationPolicy(metav1.DeletePropagationOrphan),
		client.Preconditions{UID: &set.UID, ResourceVersion: &set.ResourceVersion})
}

func (p Policy) create(
	ctx context.Context, key client.ObjectKey, old *appsv1.StatefulSet, opts ...client.CreateOption,
) (*appsv1.StatefulSet, error) {
	set := &appsv1.StatefulSet{Spec: *old.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: key.Namespace, Name: key.Name, Labels: old.Labels, Annotations: old.Annotations, OwnerReferences: old.OwnerReferences,
	}}
	set.Spec.PodManagementPolicy = p.Want
	if err := p.Client.Create(ctx, set, append(opts, client.FieldOwner(creator))...); err != nil {
		return nil, fmt.Errorf("re-creating StatefulSet %s: %w", key.Name, err)
	}
	return set, nil
}

// restoreOwners lets a later apply remove the fields that it did before, and no
// others: dropping the annotation of kubectl rollout restart would restart the Pods.
func (p Policy) restoreOwners(ctx context.Context, set, old *appsv1.StatefulSet) error {
	if !slices.ContainsFunc(set.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == creator }) {
		return nil
	}
	before := set.DeepCopy()
	set.ManagedFields = old.ManagedFields
	return p.Client.Patch(ctx, set, client.MergeFrom(before))
}
