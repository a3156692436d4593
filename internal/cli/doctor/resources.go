package doctor

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
)

// conditioned is an object of Tailscale's API group.
type conditioned interface {
	client.Object
	Conditions() *[]metav1.Condition
}

// resources examines the kinds that expose nothing, and so have no path but their conditions.
func (d *Doctor) resources(ctx context.Context, report *Report) {
	for _, kind := range []struct {
		name string
		list client.ObjectList
	}{
		{"Tailnet", &tsv1.TailnetList{}}, {"ProxyClass", &tsv1.ProxyClassList{}}, {"DNSConfig", &tsv1.DNSConfigList{}},
		{"PeerRelay", &tsv1.PeerRelayList{}}, {"Recorder", &tsv1.RecorderList{}},
	} {
		err := d.cluster.List(ctx, kind.list)
		items, _ := meta.ExtractList(kind.list) // It fails only for what is no list.
		for _, item := range items {
			obj := item.(conditioned)
			s := Section{Subject: kind.name + " " + obj.GetName()}
			s.add(LinkObject, judgeConditions(*obj.Conditions()))
			report.add(s, true)
		}
		// These belong to the cluster, and so are no business of a user who may not list them.
		if err != nil && !apierrors.IsForbidden(err) && ctx.Err() == nil {
			s := Section{Subject: kind.name + " objects"}
			s.add(LinkObject, Unchecked.saying("%v", err))
			report.add(s, false)
		}
	}
}

func judgeConditions(conditions []metav1.Condition) Finding {
	i := slices.IndexFunc(conditions, func(c metav1.Condition) bool { return c.Status != metav1.ConditionTrue })
	switch {
	case len(conditions) == 0:
		return Waiting.saying("waiting for the operator to act on it")
	case i < 0:
		return OK.saying("it is ready")
	case conditions[i].Status == metav1.ConditionUnknown:
		unknown := Unchecked.saying("%s [%s]", conditions[i].Message, conditions[i].Reason)
		if rest := conditions[i+1:]; len(rest) > 0 && judgeConditions(rest).Verdict > OK {
			return judgeConditions(rest)
		}
		return unknown
	case slices.Contains([]string{tsv1.ReasonRecorderCreating, tsv1.ReasonPodsPending, tsv1.ReasonEndpointsPending}, conditions[i].Reason):
		return Waiting.saying("%s [%s]", conditions[i].Message, conditions[i].Reason)
	}
	return Broken.saying("%s [%s]", conditions[i].Message, conditions[i].Reason)
}
