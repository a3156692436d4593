package source

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
)

// groupKind is for the groups that expose something of their own: the API server, or the issuer of single sign-on.
var groupKind = kind[*tsv1.ProxyGroup]{
	name: towlinev1.SourceProxyGroup, empty: &tsv1.ProxyGroup{},
	translate: func(group *tsv1.ProxyGroup, c *cachedCluster) translate.Result {
		var clients towlinev1.OIDCClientList
		if c.defaults.SingleSignOn.ServedBy(group) {
			c.err = cmp.Or(c.err, c.client.List(c.ctx, &clients, client.UnsafeDisableDeepCopy))
		}
		return translate.ProxyGroup(group, clients.Items, c.defaults)
	},
	show: func(group *tsv1.ProxyGroup, o outcome) {
		if group.Spec.Type == tsv1.ProxyGroupTypeKubeAPIServer {
			showAPIServer(group, o)
		} else {
			showIssuer(group, o)
		}
	},
}

// showIssuer gives the group the condition that OIDCClients pass on.
func showIssuer(group *tsv1.ProxyGroup, o outcome) {
	condition := kube.Condition(towlinev1.ConditionIssuerReady, false, string(reason.Pending), "waiting for a proxy to confirm that it serves")
	switch problem := o.problem(); {
	case o.Form == translate.FormNone:
		meta.RemoveStatusCondition(group.Conditions(), condition.Type)
		return
	case o.Err() != nil:
		condition.Reason, condition.Message = o.Err().Reason, o.Err().Message
	case o.ready():
		condition = kube.Condition(condition.Type, true, kube.ReasonServing, "the issuer is https://"+o.current.Status.FQDN)
	case problem.Blocks():
		condition.Reason, condition.Message = string(problem.Reason), problem.Message
	}
	kube.SetCondition(group.Conditions(), group.Generation, condition)
}

// issuerNameTaken keeps the issuer's hostname for it, also while it has no Exposure:
// apps would send their secrets to whoever had the name, and believe its tokens.
func (s *shared) issuerNameTaken(want towlinev1.ExposureSpec, live *towlinev1.Exposure) *towlinev1.Problem {
	name := s.defaults.SingleSignOn.Hostname
	if name == "" || want.Issuer() != nil || !slices.Contains(hostnames(want), name) ||
		live != nil && sameObject(live.Spec.Source, want.Source) && slices.Contains(hostnames(live.Spec), name) {
		return nil
	}
	return &towlinev1.Problem{Reason: reason.HostnameTaken,
		Message: fmt.Sprintf("the name %q is kept for single sign-on: choose another hostname", name)}
}
