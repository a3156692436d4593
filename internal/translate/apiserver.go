package translate

import (
	"cmp"
	"slices"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// APIServer translates a ProxyGroup of type kube-apiserver into the address
// that its replicas serve. Other groups expose nothing of their own.
func APIServer(group *tsv1.ProxyGroup, defaults Defaults) Result {
	if group.Spec.Type != tsv1.ProxyGroupTypeKubeAPIServer {
		return Result{}
	}
	config := cmp.Or(group.Spec.KubeAPIServer, &tsv1.KubeAPIServerConfig{})
	mode := towlinev1.APIServerImpersonate
	if config.Mode == tsv1.APIServerProxyModeNoAuth {
		mode = towlinev1.APIServerPassThrough
	}
	tags := group.Spec.Tags
	if len(tags) == 0 {
		tags = defaults.Tags
	}
	r := &report{form: FormAPIServer}
	r.refuseGuard(group, "the API server proxy", "limit who may use it in the tailnet policy, and with RBAC")
	return r.result(&towlinev1.ExposureSpec{
		Source:  towlinev1.Source{Kind: towlinev1.SourceProxyGroup, Name: group.Name, UID: group.UID},
		Fleet:   group.Name,
		Tailnet: group.Spec.Tailnet,
		Shared:  &towlinev1.Shared{Hostname: cmp.Or(config.Hostname, group.Name), Tags: slices.Clone(tags), Exclusive: true},
		HTTP:    &towlinev1.HTTP{APIServer: mode, RetryCertificate: certificateRetry(group)},
	})
}
