package secrecy

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
)

// statusKinds are those whose status the operator writes.
var statusKinds = map[string][]string{
	"v1": {"Service"}, "networking.k8s.io/v1": {"Ingress"}, "towline.dev/v1alpha1": {"Exposure"},
	"gateway.networking.k8s.io/v1":       {"GatewayClass", "Gateway", "ListenerSet", "HTTPRoute", "GRPCRoute", "BackendTLSPolicy"},
	"gateway.networking.k8s.io/v1alpha2": {"TLSRoute", "TCPRoute", "UDPRoute"},
	"tailscale.com/v1alpha1":             {"ProxyGroup", "ProxyClass", "Connector", "Recorder", "PeerRelay", "Tailnet", "DNSConfig"},
}

// Told gives the events, statuses and reports. A kind that is not installed has none.
func Told(ctx context.Context, c client.Reader) (texts Texts, err error) {
	texts = Texts{}
	collect := func(version, kind, field string, options ...client.ListOption) {
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion(version)
		list.SetKind(kind + "List")
		err = errors.Join(err, kube.IgnoreAbsent(c.List(ctx, list, options...)))
		for _, item := range list.Items {
			texts[fmt.Sprintf("the %s of %s %s", field, kind, client.ObjectKeyFromObject(&item))] = fmt.Sprint(item.Object[field])
		}
	}
	collect("v1", "Event", "message")
	collect("v1", "ConfigMap", "data", client.HasLabels{names.LabelFleet})
	collect("towline.dev/v1alpha1", "Exposure", "spec")
	for version, kinds := range statusKinds {
		for _, kind := range kinds {
			collect(version, kind, "status")
		}
	}
	return texts, err
}
