package takeover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/recreate"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
)

// handBack prepares for upstream's operator. A further run leaves alone the
// fleets that it has taken back meanwhile.
func (b *backward) handBack(ctx context.Context) error {
	err := b.await(ctx, b.Patience, func(ctx context.Context) ([]string, error) {
		left, err := recreate.StepToOrdered(ctx, b, b.Namespace)
		for i, name := range left {
			left[i] = "StatefulSet " + name + " is being re-created as OrderedReady, with the same Pods"
		}
		return left, err
	})
	if err != nil {
		return err
	}
	state, err := b.observe(ctx)
	if err != nil {
		return err
	}
	children, err := incluster.Children(ctx, b, b.Namespace)
	if err != nil {
		return err
	}
	if err := b.returnOperatorDevice(ctx); err != nil {
		return err
	}
	for _, child := range children {
		if secret, ok := child.(*corev1.Secret); ok && secret.Labels[names.LabelSecretType] == names.SecretTypeCerts {
			if err := b.returnCertificate(ctx, secret); err != nil {
				return err
			}
		}
	}
	for _, set := range state.sets {
		switch parent := upstream.ParentOf(set).Type; {
		case upstream.MakesPods(set):
		case parent == names.ParentProxyGroup:
			err = b.returnGroup(ctx, set, state)
		case parent == names.ParentPeerRelay:
			// Upstream replaces other templates whole, but applies this one.
			err = retry.RetryOnConflict(retry.DefaultBackoff, func() error { return incluster.Reassign(ctx, b, set, upstream.RelayManager) })
		}
		if err != nil {
			return fmt.Errorf("handing back StatefulSet %s: %w", set.Name, err)
		}
	}
	return nil
}

// returnOperatorDevice stops the API server proxy, whose device is that of
// upstream's operator: two processes must never share one. Its state goes back,
// since it may hold a newer key or certificate.
func (b *backward) returnOperatorDevice(ctx context.Context) error {
	replica := names.Replica(install.APIProxyName, 0)
	if err := b.remove(ctx, b.named("apps/v1", "StatefulSet", install.APIProxyName)); err != nil {
		return err
	}
	err := b.await(ctx, b.Patience, func(ctx context.Context) ([]string, error) {
		if found, err := b.read(ctx, b.key(replica), &corev1.Pod{}); !found {
			return nil, err
		}
		return []string{"Pod " + replica + " is stopping"}, nil
	})
	if err != nil {
		return err
	}
	ours := &corev1.Secret{}
	if found, err := b.read(ctx, b.key(replica), ours); !found || wire.NodeID(ours) == "" {
		return err
	}
	theirs := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: b.deviceSecret}}
	if err := client.IgnoreAlreadyExists(b.Create(ctx, theirs.DeepCopy())); err != nil {
		return fmt.Errorf("creating Secret %s: %w", theirs.Name, err)
	}
	err = b.edit(ctx, theirs, func() error {
		theirs.Data = maps.Clone(ours.Data)
		maps.DeleteFunc(theirs.Data, func(key string, _ []byte) bool { return strings.HasSuffix(key, ".hujson") })
		return nil
	})
	if err != nil {
		return err
	}
	// Without these, a further run cannot copy the state over what upstream has
	// written, and a return to Towline inherits the device afresh.
	if err := b.discard(ctx,
		&towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: install.APIProxyName}}); err != nil {
		return err
	}
	return b.remove(ctx, ours)
}

func (b *backward) returnCertificate(ctx context.Context, secret *corev1.Secret) error {
	if secret.Labels[names.LabelPart] == render.PartCopy {
		// Upstream would take it for the state of one of its parent's replicas, and stop at its name.
		return b.edit(ctx, secret, func() error {
			delete(secret.Labels, names.LabelParent)
			return nil
		})
	}
	group := &appsv1.StatefulSet{}
	if found, err := b.read(ctx, b.key(secret.Labels[names.LabelProxyGroup]), group); !found {
		return err
	}
	role := upstream.CertificateRole(secret)
	for _, obj := range []client.Object{role, render.Binding(role, group.Spec.Template.Spec.ServiceAccountName)} {
		if err := client.IgnoreAlreadyExists(b.Create(ctx, obj)); err != nil {
			return fmt.Errorf("restoring the access to certificate %s: %w", secret.Name, err)
		}
	}
	return nil
}

// returnGroup lets upstream's Pods advertise as they start, and keeps ours in the endpoints until then.
func (b *backward) returnGroup(ctx context.Context, set *appsv1.StatefulSet, state workloads) error {
	var shared []string
	var egress []upstream.ServedEgress
	for _, e := range state.exposures {
		switch spec, user := e.Spec, (&corev1.Service{}); {
		case spec.Fleet != set.Name || e.DeletionTimestamp != nil || e.Status.Serving == 0:
		case spec.Shared != nil:
			shared = append(shared, spec.Shared.Hostname)
		case spec.Egress != nil:
			if _, err := b.read(ctx, client.ObjectKey{Namespace: spec.Source.Namespace, Name: spec.Source.Name}, user); err != nil {
				return err
			}
			egress = append(egress, upstream.ServedEgress{Service: user, Ports: spec.Egress.Ports})
		}
	}
	for _, pod := range state.pods {
		if pod.Labels[names.LabelFleet] != set.Name {
			continue
		}
		var err error
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: pod.Name}}
		if len(egress) > 0 {
			err = b.edit(ctx, secret, func() error { upstream.ReportEgress(secret, &pod, egress); return nil })
		} else if len(shared) > 0 {
			secret.Name = names.ConfigSecret(pod.Name)
			err = b.edit(ctx, secret, func() error { return upstream.Advertise(secret, shared) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unprotected gives an obstacle for an object that upstream would serve to more callers, or under fewer names.
func unprotected(e *towlinev1.Exposure) []string {
	depends := func(g towlinev1.Guard) bool { return g.Protects() || g.StatesIdentity() || len(g.PassCapabilities) > 0 }
	ignored := func(l towlinev1.Listener) bool {
		return l.Host != "" || depends(l.Guard) || slices.ContainsFunc(l.Rules, func(r towlinev1.Rule) bool { return depends(r.Guard) })
	}
	if e.Spec.HTTP == nil || !slices.ContainsFunc(e.Spec.HTTP.Listeners(), ignored) {
		return nil
	}
	return []string{fmt.Sprintf(
		"%s has access rules or domains of its own, and Tailscale's operator would ignore both: remove them, or the object", e.Spec.Source)}
}
