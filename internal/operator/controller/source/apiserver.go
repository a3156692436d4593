package source

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
)

// showAPIServer shows a kube-apiserver group's address. Its replicas,
// and its Ready condition, are the ProxyGroup controller's.
func showAPIServer(group *tsv1.ProxyGroup, o outcome) {
	group.Status.URL = o.url()
	kube.SetCondition(group.Conditions(), group.Generation, o.apiServerConfigured(state.GroupSize(group)))
	const valid = tsv1.ConditionKubeAPIServerProxyValid
	switch problem := o.problem(); {
	case refusesAddress(problem, tsv1.ReasonKubeAPIServerProxyInvalid):
		kube.SetCondition(group.Conditions(), group.Generation,
			kube.Condition(valid, false, tsv1.ReasonKubeAPIServerProxyInvalid, problem.Message))
	case o.blocked == nil && o.current != nil && len(o.current.Status.Addresses) > 0:
		kube.SetCondition(group.Conditions(), group.Generation, kube.Condition(valid, true, tsv1.ReasonKubeAPIServerProxyValid, ""))
	default: // The claim is still to be made.
		meta.RemoveStatusCondition(group.Conditions(), valid)
	}
}

// url is where the group answers: at its old name, until a new one works.
func (o outcome) url() string {
	if status := o.published(); status != nil {
		return "https://" + status.FQDN
	}
	for _, e := range o.existing {
		if e.DeletionTimestamp == nil && e.Status.Published {
			return "https://" + e.Status.FQDN
		}
	}
	return ""
}

func (o outcome) apiServerConfigured(replicas int) metav1.Condition {
	reason, serving := tsv1.ReasonKubeAPIServerProxyNoBackends, int32(0)
	if o.ready() {
		reason, serving = tsv1.ReasonKubeAPIServerProxyConfigured, o.current.Status.Serving
	}
	message := fmt.Sprintf("%d/%d proxy backends ready and advertising", serving, replicas)
	if problem := o.problem(); !o.ready() && problem != nil {
		message += ": " + problem.Message
	}
	return kube.Condition(tsv1.ConditionKubeAPIServerProxyConfigured, o.ready(), reason, message)
}
