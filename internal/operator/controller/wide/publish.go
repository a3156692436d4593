package wide

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// shards is how many EndpointSlices a headless Service may have. A peer's name picks
// its slice, so one more peer changes one slice, and none nears its limit of 1,000.
const shards = 8

func shardOf(peer string) string { return strconv.Itoa(int(crc32.ChecksumIEEE([]byte(peer)) % shards)) }

// key is that of something in the object's namespace.
func (o *object) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: o.Spec.Source.Namespace, Name: name}
}

// meta is that of one of the object's two Services.
func (o *object) meta(name string) metav1.ObjectMeta {
	source := o.Spec.Source
	return metav1.ObjectMeta{
		Namespace: source.Namespace, Name: name, Labels: render.ParentOf(source).Labels(),
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: towlinev1.GroupVersion.String(), Kind: string(source.Kind), Name: source.Name, UID: source.UID, Controller: new(true),
		}},
	}
}

// publish keeps the two Services beside an object. refusal is why some peer has not got its Service, if any.
// An error is in the Path too, unless it only says that the cache is behind.
func (p *pass) publish(ctx context.Context, o *object, refusal error) (Path, error) {
	path := Path{ClusterName: p.egress.ClusterName(names.EgressPool), Pods: sets.New[types.UID]()}
	if !p.fleets.Watches(o.Spec.Source.Namespace) {
		return path, nil
	}
	proxyErr := p.publishProxy(ctx, o)
	if proxyErr == nil {
		for _, r := range o.serving {
			path.Pods.Insert(r.Pod.UID)
		}
	}
	provided := slices.DeleteFunc(slices.Clone(o.peers), func(each *peer) bool { return p.services[each.name] == nil })
	listErr := p.publishPeers(ctx, o, provided)
	if listErr == nil {
		path.Peers = int32(len(provided))
	}
	if !slices.ContainsFunc(o.peers, func(each *peer) bool { return p.services[each.name] == nil || !each.servedBy(p.services[each.name]) }) {
		refusal = nil
	}
	path.Problem = kube.Worst(refused(listErr), refused(proxyErr), refused(refusal), o.overflow(),
		o.misrouted(p.pods), o.shadowed(), o.overtaken(p.named))
	if kube.Outdated(listErr) {
		return path, listErr
	}
	return path, proxyErr
}

// refused explains the API server's answer to the write of a Service or an EndpointSlice.
func refused(err error) *towlinev1.Problem {
	problem := kube.Explain(err)
	if problem == nil || problem.Reason != reason.ProvisioningFailed {
		return problem
	}
	return &towlinev1.Problem{Reason: reason.ServiceRefused, Message: fmt.Sprintf(
		"the cluster refuses a Service, and each peer needs one: if addresses have run out, narrow spec.to or add a ServiceCIDR (%s)",
		problem.Message)}
}

func (p *pass) publishProxy(ctx context.Context, o *object) error {
	svc, err := p.ensureService(ctx, o.meta(names.ProxyService(o.Spec.Source.Name)), "",
		tcpPort("proxy", names.ProxyServicePort, o.Spec.WideEgress.ProxyPort))
	if err != nil {
		return err
	}
	return p.route(ctx, svc, o.serving)
}

// publishPeers lists the peers' cluster IPs in the headless Service. Clients dial those themselves, so they pass kube-proxy once.
func (p *pass) publishPeers(ctx context.Context, o *object, peers []*peer) error {
	var ports []corev1.ServicePort
	for _, each := range o.Spec.WideEgress.Ports {
		ports = append(ports, corev1.ServicePort{
			Name: each.Name, Protocol: each.Protocol, Port: each.Port, TargetPort: intstr.FromInt32(each.Port),
		})
	}
	svc, err := p.ensureService(ctx, o.meta(o.Spec.Source.Name), corev1.ClusterIPNone, ports...)
	if err != nil {
		return err
	}
	// A peer that another tailnet shares may have the first label of one of our own, which then keeps it.
	isForeign := func(each *peer) string {
		return strconv.FormatBool(tailnet.DomainOf(each.name) != tailnet.DomainOf(o.Status.FQDN))
	}
	slices.SortFunc(peers, func(a, b *peer) int {
		return cmp.Or(strings.Compare(isForeign(a), isForeign(b)), strings.Compare(a.name, b.name))
	})
	endpoints, taken := map[string][]discoveryv1.Endpoint{}, sets.New[string]()
	for _, each := range peers {
		endpoint := discoveryv1.Endpoint{
			Addresses: []string{p.services[each.name].Spec.ClusterIP}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		}
		if label := tailnet.FirstLabel(each.name); !taken.Has(label) {
			endpoint.Hostname, taken = &label, taken.Insert(label)
		}
		endpoints[shardOf(each.name)] = append(endpoints[shardOf(each.name)], endpoint)
	}
	for shard, listed := range endpoints {
		if err := p.ensureSlice(ctx, svc, shard, p.services[peers[0].name].Spec.IPFamilies[0], listed); err != nil {
			return err
		}
	}
	return nil
}
