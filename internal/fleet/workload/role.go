package workload

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// A proxy before narrowSchema finds its Exposures by label, which takes the
// right to list them all. Without it, it would miss every edit. So a Role keeps
// that right while such a proxy runs. Only its report tells of one, and a proxy
// that is taken over can write that, so the Role remembers the images that need less.

const (
	narrowSchema = 3
	// annotationNarrowFor is on each Role that reads no other fleet's Exposures.
	// It lists the images whose proxies have reported narrowSchema.
	annotationNarrowFor = "towline.dev/narrow-for"
)

// ensureAccounts makes the fleet's ServiceAccount, and returns those that need
// its rights. After a change of account that includes the old one, until its
// last Pod is gone; then the old one is deleted, if it was the fleet's own.
func (w Fleet) ensureAccounts(ctx context.Context, observed state.Replicas) ([]string, error) {
	if !w.spec.Impersonates {
		if err := kube.Apply(ctx, w.client, w.spec.ServiceAccount()); err != nil {
			return nil, err
		}
	}
	inUse, accounts := sets.New[string](), sets.New(w.spec.Account())
	for _, replica := range observed {
		inUse.Insert(replica.Pod.Spec.ServiceAccountName)
	}
	if inUse.Has(names.ImpersonatingAccount) {
		accounts.Insert(names.ImpersonatingAccount)
	}
	err := state.Lister(w.reader.ListCached).Each(ctx, w.spec.Name, &corev1.ServiceAccountList{}, func(own client.Object) error {
		if name := own.GetName(); inUse.Has(name) || accounts.Has(name) {
			accounts.Insert(name)
			return nil
		}
		return kube.Delete(ctx, w.client, own)
	})
	return sets.List(accounts), err
}

// ensureRole applies the fleet's Role, and binds it to the accounts.
func (w Fleet) ensureRole(
	ctx context.Context, observed state.Replicas, accounts []string, extra []rbacv1.PolicyRule,
) error {
	ordinals := sets.New[int]()
	for ordinal := range w.spec.Replicas {
		ordinals.Insert(ordinal)
	}
	for _, replica := range observed {
		ordinals.Insert(replica.Ordinal)
	}
	own, err := w.withOwnNames(ctx, sets.List(ordinals))
	if err != nil {
		return err
	}
	role := w.spec.Role(own)
	role.Rules = append(role.Rules, extra...)
	if err := w.allowForOldProxies(ctx, role, observed); err != nil {
		return err
	}
	return kube.Apply(ctx, w.client, role, render.Binding(role, accounts...))
}

// EnsureRBAC applies the fleet's account and Role alone, for Pods that stay as they are.
func (w Fleet) EnsureRBAC(ctx context.Context, observed state.Replicas) error {
	accounts, err := w.ensureAccounts(ctx, observed)
	if err != nil {
		return err
	}
	return w.ensureRole(ctx, observed, accounts, nil)
}

// allowForOldProxies lets a Role read every Exposure if a Pod may need that, and otherwise marks it as narrow.
func (w Fleet) allowForOldProxies(ctx context.Context, role *rbacv1.Role, observed state.Replicas) error {
	if w.spec.GroupType != "" || w.spec.Recorder != nil {
		return nil
	}
	live := &rbacv1.Role{}
	err := w.client.Get(ctx, w.Key(role.Name), live)
	isNew := apierrors.IsNotFound(err)
	if err != nil && !isNew {
		return err
	}
	listed, narrow := live.Annotations[annotationNarrowFor]
	if images, ok := narrowFor(observed, sets.New(strings.Fields(listed)...), narrow || isNew); ok {
		markNarrow(role, images)
	} else {
		render.ReadEveryExposure(role)
	}
	return nil
}

func markNarrow(role *rbacv1.Role, images sets.Set[string]) {
	metav1.SetMetaDataAnnotation(&role.ObjectMeta, annotationNarrowFor, strings.Join(sets.List(images), " "))
}

// narrowFor reports whether a Role can be narrow, and which images are then known
// to do with that. Where the Pods do not tell, the Role stays as it is.
func narrowFor(observed state.Replicas, known sets.Set[string], isNarrow bool) (images sets.Set[string], narrow bool) {
	images = sets.New[string]()
	for _, r := range observed {
		switch image := proxyImage(r.Pod); {
		case r.Inherited(): // It reads no Exposure.
		case known.Has(image) || r.Report.Schema >= narrowSchema:
			images.Insert(image)
		case r.ReportsSchema() || !isNarrow:
			return nil, false
		}
	}
	if images.Len() == 0 {
		return known, isNarrow
	}
	return images, true
}

// proxyImage passes over containers that a webhook has added.
func proxyImage(pod *corev1.Pod) string {
	for _, c := range pod.Spec.Containers {
		if c.Name == render.ContainerName || c.Name == render.RelayContainerName {
			return c.Image
		}
	}
	return ""
}

// withOwnNames leaves out each replica that would share a name with something
// else's Secret or ConfigMap, as a Role gives access by name alone.
func (w Fleet) withOwnNames(ctx context.Context, ordinals []int) (own []int, err error) {
	for _, ordinal := range ordinals {
		err := kube.CheckNames(ctx, w.client, w.spec.StateSecret(ordinal), w.spec.ConfigSecret(ordinal), w.spec.Report(ordinal))
		if err == nil {
			own = append(own, ordinal)
		} else if _, foreign := errors.AsType[*towlinev1.Problem](err); !foreign {
			return nil, err
		}
	}
	return own, nil
}

// BindToPool gives the Role of a device in the pool to the pool's account alone. Its certificate Roles follow.
func (w Fleet) BindToPool(ctx context.Context) error {
	ordinals := []int{0}
	for ordinal := 1; ordinal < w.spec.Replicas; ordinal++ {
		ordinals = append(ordinals, ordinal)
	}
	role := w.spec.Role(ordinals)
	markNarrow(role, nil) // The pool reads Exposures through its own Role.
	return kube.Apply(ctx, w.client, role, render.Binding(role, w.spec.PoolName()))
}
