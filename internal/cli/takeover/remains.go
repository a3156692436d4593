package takeover

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
)

func isOurKey(key string) bool { return strings.HasPrefix(key, towlinev1.GroupVersion.Group+"/") }

// removeRemains deletes what only Towline uses, and takes its labels,
// annotations and finalizers off the rest. It touches nothing in the tailnet.
func (b *backward) removeRemains(ctx context.Context) error {
	children, err := incluster.Children(ctx, b, b.Namespace)
	if err != nil {
		return err
	}
	// A Tailnet's Secret is the user's, and bears only a finalizer.
	others, err := incluster.List(ctx, b, client.InNamespace(b.Namespace), &towlinev1.ExposureList{},
		&policyv1.PodDisruptionBudgetList{}, &corev1.SecretList{})
	if err != nil {
		return err
	}
	for _, obj := range slices.Concat(children, others) {
		switch obj := obj.(client.Object); {
		case onlyOurs(obj):
			err = b.discard(ctx, obj)
		case marked(obj):
			err = b.edit(ctx, obj, func() error { unmark(obj); return nil })
		}
		if err != nil {
			return err
		}
	}
	return b.removeClasses(ctx)
}

// removeClasses deletes the GatewayClasses that the operator made. Their owner, the ClusterRole, is upstream's again.
func (b *backward) removeClasses(ctx context.Context) error {
	classes, err := incluster.List(ctx, b, client.MatchingLabels{names.LabelManaged: "true"}, &gatewayv1.GatewayClassList{})
	for _, obj := range classes {
		if class := obj.(*gatewayv1.GatewayClass); err == nil && class.Spec.ControllerName == names.GatewayController {
			err = b.remove(ctx, class)
		}
	}
	return err
}

// discard deletes an object past our finalizers, which nothing is left to release.
func (b *backward) discard(ctx context.Context, obj client.Object) error {
	err := b.edit(ctx, obj, func() error {
		obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), isOurKey))
		return nil
	})
	if err != nil {
		return err
	}
	return b.remove(ctx, obj)
}

func marked(obj metav1.Object) bool {
	made := obj.GetLabels()[names.LabelManaged] == "true" || upstream.ParentOf(obj).Type != ""
	keys := slices.Concat(slices.Collect(maps.Keys(obj.GetLabels())), slices.Collect(maps.Keys(obj.GetAnnotations())))
	return made && slices.ContainsFunc(keys, isOurKey) || slices.ContainsFunc(obj.GetFinalizers(), isOurKey)
}

func unmark(obj metav1.Object) {
	ours := func(key, _ string) bool { return isOurKey(key) }
	maps.DeleteFunc(obj.GetLabels(), ours)
	maps.DeleteFunc(obj.GetAnnotations(), ours)
	obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), isOurKey))
}

// onlyOurs reports whether upstream neither makes nor reads an object.
func onlyOurs(obj metav1.Object) bool {
	labels, parent := obj.GetLabels(), upstream.ParentOf(obj).Type
	if render.IsAddress(obj) || parent == names.ParentSweep || obj.GetName() == sso.Name {
		return true
	}
	if part := labels[names.LabelPart]; part != "" {
		return slices.Contains([]string{render.PartReport, render.PartLedger, render.PartCertificateRole, render.PartCopy, render.PartKept}, part)
	}
	ofFleet := labels[names.LabelFleet] != ""
	if ofFleet && (parent == names.ParentOperator || parent == names.ParentPool) {
		return true
	}
	return kindOnlyOurs(obj, parent, ofFleet)
}

// kindOnlyOurs is onlyOurs for an object whose kind decides.
func kindOnlyOurs(obj metav1.Object, parent string, ofFleet bool) bool {
	labels := obj.GetLabels()
	switch obj := obj.(type) {
	case *towlinev1.Exposure:
		return true
	case *policyv1.PodDisruptionBudget:
		return render.IsBudget(obj)
	case *corev1.ServiceAccount, *rbacv1.Role, *rbacv1.RoleBinding:
		_, account := obj.(*corev1.ServiceAccount)
		// Upstream's other proxies share one account, and its nameserver needs no rights.
		return ofFleet && parent != "" && parent != names.ParentProxyGroup &&
			parent != names.ParentRecorder || parent == names.ParentNameserver && !account
	case *corev1.Service:
		// It gives standalone proxies no NodePort, and some of them no metrics.
		unmetered := labels["ts_proxy_type"] == "egress_service" || labels["ts_proxy_type"] == names.ParentPeerRelay
		return ofFleet && parent == "" && (obj.Spec.Type == corev1.ServiceTypeNodePort || unmetered)
	}
	return false
}
