// Package proxygroup runs a fleet for each ProxyGroup and reports on it.
package proxygroup

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/translate"
)

// +kubebuilder:rbac:groups=tailscale.com,resources=proxygroups,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=tailscale.com,resources=proxygroups/status,verbs=patch
// +kubebuilder:rbac:groups=tailscale.com,resources=proxygroups/finalizers,verbs=update

type reconciler struct {
	client   client.Client
	fleets   *fleet.Manager
	defaults translate.Defaults
	events   *kube.Events
}

func (r *reconciler) reconcile(ctx context.Context, group *tsv1.ProxyGroup) (reconcile.Result, error) {
	report := func(observed state.Replicas, worst *towlinev1.Problem) error {
		return r.report(ctx, group, observed.Running(), worst)
	}
	return r.fleets.ReconcileParent(ctx, group, r.spec(group), cmp.Or(validate(group), r.validateClass(ctx, group)), report)
}

func (r *reconciler) spec(group *tsv1.ProxyGroup) fleet.Spec {
	spec := fleet.Spec{
		Fleet: render.Fleet{
			Name:         group.Name,
			Parent:       render.Parent{Type: names.ParentProxyGroup, Name: group.Name, UID: group.UID},
			GroupType:    group.Spec.Type,
			Impersonates: impersonates(group),
		},
		Hostnames: fleet.Hostnames(hostnamePrefix(group), state.GroupSize(group)),
		Tags:      group.Spec.Tags,
		Tailnet:   group.Spec.Tailnet,
		ClassName: r.className(group),

		ShareACMEAccount: r.sharesACMEAccount(group),
	}
	if len(spec.Tags) == 0 {
		spec.Tags = r.defaults.Tags
	}
	return spec
}

func (r *reconciler) sharesACMEAccount(group *tsv1.ProxyGroup) bool {
	shares := r.fleets.ShareACMEAccount
	if value, set := group.Annotations[names.AnnotationShareACMEAccount]; set {
		shares = value == "true"
	}
	return shares && group.Spec.Type == tsv1.ProxyGroupTypeIngress
}

func (r *reconciler) className(group *tsv1.ProxyGroup) string {
	return cmp.Or(group.Spec.ProxyClass, r.defaults.ProxyClass)
}

func hostnamePrefix(group *tsv1.ProxyGroup) string {
	return cmp.Or(group.Spec.HostnamePrefix, group.Name)
}

// validate refuses what the schema lets through but cannot run.
func validate(group *tsv1.ProxyGroup) error {
	fault := fleet.HostnamesFault(hostnamePrefix(group), state.GroupSize(group))
	switch {
	case group.Name == names.ImpersonatingAccount && !impersonates(group):
		fault = "this name is kept for the ServiceAccount that may impersonate: re-create the group under another name"
	case !names.FitsFleet(group.Name):
		fault = names.FleetNameRule("group", "")
	case fault == "":
		return nil
	}
	return &towlinev1.Problem{Reason: reason.ProxyGroupInvalid, Message: fault}
}
