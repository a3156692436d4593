package wide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
)

// The decisions on which peers get an address, and which Pods are behind it. They use no client.

const (
	// A peer takes a cluster IP, and a Pod port for each of its ports. One object gets only a share of those.
	maxPeersOfObject, maxPortsOfObject = 2000, 4096
	// Kubernetes is tested with 5,000 Services in a namespace. The rest of the Pod ports are for proxies, and for those at rest.
	maxPeers, maxPorts = 5000, 16384
	// maxPeerName keeps the nameserver's records within one ConfigMap.
	maxPeerName = 120
)

// object is one TailnetEgress, as its Exposure and its replicas describe it.
type object struct {
	*towlinev1.Exposure
	// serving are the replicas that serve any generation of it. They refuse what a newer one closes, so an edit needs no gap.
	serving state.Replicas
	// listed are the peers that its headless Service has now.
	listed sets.Set[string]

	// peers are those that it is to have, and refused counts those for which there is no room.
	peers   []*peer
	refused int
}

// peer is a host that has one Service, for all the objects that match it.
type peer struct {
	name  string
	ports sets.Set[port]
	users []*object
}

type port struct {
	protocol corev1.Protocol
	number   int32
}

func (a port) compare(b port) int {
	return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.protocol, b.protocol))
}

func (o *object) ports() sets.Set[port] {
	ports := sets.New[port]()
	for _, p := range o.Spec.WideEgress.Ports {
		ports.Insert(port{p.Protocol, p.Port})
	}
	return ports
}

// matches gives the peers that any replica reports. While none serves, names stay as they
// are. A proxy can write anything into its report, so only what a Service can be made for counts.
func (o *object) matches() []string {
	if len(o.Spec.WideEgress.Ports) == 0 {
		return nil
	}
	if len(o.serving) == 0 {
		return sets.List(o.listed)
	}
	found := sets.New[string]()
	for _, r := range o.serving {
		reported := r.Report.Exposures[o.Name].Peers
		found.Insert(reported[:min(len(reported), wire.MaxReportedPeers)]...)
	}
	return slices.DeleteFunc(sets.List(found), func(name string) bool {
		first, _, full := strings.Cut(name, ".")
		return !full || len(name) > maxPeerName || len(first) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0
	})
}

// admit fills in the peers of the objects, which come oldest first, and gives all of them by name. What
// services has for an object comes before any new port or peer, so that a limit takes nothing from another.
func admit(objects []*object, services map[string]*corev1.Service) map[string]*peer {
	type claim struct {
		*object
		name string
	}
	var served, listed, added []claim
	for _, o := range objects {
		for _, name := range o.matches() {
			switch svc := services[name]; {
			case !o.listed.Has(name):
				added = append(added, claim{o, name})
			case svc != nil && portsOf(svc).IsSuperset(o.ports()):
				served = append(served, claim{o, name})
			default:
				listed = append(listed, claim{o, name})
			}
		}
	}
	peers, ofAll, ofNamespace := map[string]*peer{}, usage{}, map[string]usage{}
	for _, c := range slices.Concat(served, listed, added) {
		p, ports := cmp.Or(peers[c.name], &peer{name: c.name}), c.ports()
		cost := usage{ports: ports.Difference(p.ports).Len()}
		if peers[c.name] == nil {
			cost.peers = 1
		}
		all, own := ofAll.plus(cost), ofNamespace[c.Spec.Source.Namespace].plus(usage{1, ports.Len()})
		if len(c.peers) >= c.limit() || !all.within(maxPeers, maxPorts) || !own.within(maxPeers/2, maxPorts/2) {
			c.refused++
			continue
		}
		ofAll, ofNamespace[c.Spec.Source.Namespace] = all, own
		p.ports, p.users = p.ports.Union(ports), append(p.users, c.object)
		peers[c.name], c.peers = p, append(c.peers, p)
	}
	return peers
}

// usage counts Services and their Pod ports.
type usage struct{ peers, ports int }

func (a usage) plus(b usage) usage { return usage{a.peers + b.peers, a.ports + b.ports} }

func (a usage) within(peers, ports int) bool { return a.peers <= peers && a.ports <= ports }

func portsOf(svc *corev1.Service) sets.Set[port] {
	ports := sets.New[port]()
	for _, p := range svc.Spec.Ports {
		ports.Insert(port{p.Protocol, p.Port})
	}
	return ports
}

func (o *object) limit() int {
	return min(maxPeersOfObject, maxPortsOfObject/max(1, len(o.Spec.WideEgress.Ports)))
}

// overflow explains the peers that admit has refused, or is nil.
func (o *object) overflow() *towlinev1.Problem {
	switch {
	case o.refused == 0:
		return nil
	case len(o.peers) >= o.limit():
		return &towlinev1.Problem{Reason: reason.TooManyPeers, Message: fmt.Sprintf(
			"%d peers match, and with these ports only %d get a name: narrow spec.to, list fewer ports, or reach the rest through the proxy",
			len(o.peers)+o.refused, o.limit())}
	}
	return &towlinev1.Problem{Reason: reason.TooManyPeers, Message: fmt.Sprintf(
		"%d peers get no name, as all objects together may have %d peers and %d of their ports, and one namespace half of that: "+
			"narrow spec.to here or elsewhere, or reach the rest through the proxy", o.refused, maxPeers, maxPorts)}
}

// shadowed tells of an older object, with other tags, that carries some of this one's traffic, or is nil.
func (o *object) shadowed() *towlinev1.Problem {
	checked := sets.New(o)
	for _, p := range o.peers {
		for _, other := range p.users {
			if !checked.Has(other) && other.shadows(o) {
				return &towlinev1.Problem{Reason: reason.AddressClash, Severity: towlinev1.Notice, Message: fmt.Sprintf(
					"Pods that the older %s selects too reach %s by name under that object's tags: "+
						"give the two different Pods, peers or ports, or use this one's proxy", other.Spec.Source, p.name)}
			}
			checked.Insert(other)
		}
	}
	return nil
}

func (o *object) shadows(younger *object) bool {
	if o.Spec.Source.Namespace != younger.Spec.Source.Namespace || byAge(o, younger) > 0 ||
		sets.New(o.Spec.Device.Tags...).Equal(sets.New(younger.Spec.Device.Tags...)) {
		return false
	}
	return o.ports().Intersection(younger.ports()).Len() > 0 && o.callers().Intersection(younger.callers()).Len() > 0
}

func (o *object) callers() sets.Set[string] {
	pods := sets.New[string]()
	for _, caller := range o.Spec.WideEgress.Callers {
		pods.Insert(caller.Pod)
	}
	return pods
}

// carriers picks the Pods for a Service that several objects share: those that serve the most of them.
// So a Pod gets no traffic while it lacks a device that works in the other, unless each lacks one.
func carriers(pods state.Replicas, users []*object) (best state.Replicas) {
	most := 0
	for _, pod := range pods {
		served := 0
		for _, o := range users {
			if o.serving.At(pod.Ordinal).Pod != nil {
				served++
			}
		}
		if served > most {
			most, best = served, nil
		}
		if served == most {
			best = append(best, pod)
		}
	}
	return best
}

// misrouted tells of a shared Service that leads to a Pod in which the object is not served, or is nil.
func (o *object) misrouted(pods state.Replicas) *towlinev1.Problem {
	if len(o.serving) == 0 || len(o.serving) == len(pods) {
		return nil
	}
	for _, p := range o.peers {
		for _, carrier := range carriers(pods, p.users) {
			if o.serving.At(carrier.Ordinal).Pod == nil {
				return &towlinev1.Problem{Reason: reason.ReplicasMissing, Message: fmt.Sprintf(
					"connections to %s fail at Pod %s, which lacks this object's device and must serve another's: "+
						"see towline doctor for why, or use the proxy meanwhile", p.name, carrier.Pod.Name)}
			}
		}
	}
	return nil
}

// overtaken tells of a peer whose MagicDNS name is among those of egress Services, or is nil.
func (o *object) overtaken(taken sets.Set[string]) *towlinev1.Problem {
	for _, p := range o.peers {
		if taken.Has(p.name) {
			return &towlinev1.Problem{Reason: reason.AddressClash, Severity: towlinev1.Notice, Message: fmt.Sprintf(
				"in the cluster, the name %s leads through an egress Service, under that one's tags: use <peer>.%s.%s.svc, or remove that Service",
				p.name, o.Spec.Source.Name, o.Spec.Source.Namespace)}
		}
	}
	return nil
}
