// Package netpol turns the ingress rules of NetworkPolicies into an nftables table. Egress rules
// are not enforced.
package netpol

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// The forward hook comes after kube-proxy's DNAT, so rules see the Pod's own address and port.
// Adding the table first makes deleting it safe, and nft applies the whole script at once.
const script = `add table inet network-policy
delete table inet network-policy
table inet network-policy {
	chain forward {
		type filter hook forward priority filter + 10; policy accept;
		ct state established,related accept
		iifname != "%s*" accept
%s	}
}
`

// Pod is a Pod that has a network.
type Pod struct {
	*corev1.Pod
	Addrs           []netip.Addr
	NamespaceLabels map[string]string
}

// Render returns a script for nft -f that replaces the table. Only traffic that arrives on a link
// whose name starts with linkPrefix is filtered. The order of the arguments' elements does not
// affect the result.
func Render(linkPrefix string, policies []*networkingv1.NetworkPolicy, pods []Pod) string {
	var body strings.Builder
	for _, rule := range rules(policies, pods) {
		body.WriteString("\t\t" + rule + "\n")
	}
	return fmt.Sprintf(script, linkPrefix, body.String())
}

func rules(policies []*networkingv1.NetworkPolicy, pods []Pod) []string {
	var accepts, drops []string
	for _, policy := range policies {
		if !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			continue
		}
		for _, target := range pods {
			if target.Namespace != policy.Namespace || !selects(&policy.Spec.PodSelector, target.Labels) {
				continue
			}
			for _, addr := range target.Addrs {
				to := fmt.Sprintf("%s daddr %s", protocol(addr), addr)
				// A Pod can always reach itself, also through a Service.
				drops = append(drops, fmt.Sprintf("%s %s saddr != %s drop", to, protocol(addr), addr))
				for _, rule := range policy.Spec.Ingress {
					accepts = append(accepts, accept(to, sources(rule.From, policy.Namespace, pods, addr), ports(rule.Ports, target.Pod))...)
				}
			}
		}
	}
	return append(sorted(accepts), sorted(drops)...)
}

func accept(to string, sources, ports []string) []string {
	var rules []string
	for _, source := range sources {
		for _, port := range ports {
			rules = append(rules, to+source+port+" accept")
		}
	}
	return rules
}

// sources returns alternative matches in the family of to. The empty match allows everyone.
func sources(peers []networkingv1.NetworkPolicyPeer, namespace string, pods []Pod, to netip.Addr) []string {
	if len(peers) == 0 {
		return []string{""}
	}
	var addrs []string
	for _, pod := range pods {
		for _, addr := range pod.Addrs {
			allows := func(peer networkingv1.NetworkPolicyPeer) bool { return isPeer(peer, namespace, pod, addr) }
			if addr.Is4() == to.Is4() && slices.ContainsFunc(peers, allows) {
				addrs = append(addrs, addr.String())
			}
		}
	}
	if len(addrs) == 0 {
		return nil
	}
	return []string{fmt.Sprintf(" %s saddr { %s }", protocol(to), strings.Join(sorted(addrs), ", "))}
}

func isPeer(peer networkingv1.NetworkPolicyPeer, namespace string, pod Pod, addr netip.Addr) bool {
	if block := peer.IPBlock; block != nil {
		holds := func(cidr string) bool {
			prefix, err := netip.ParsePrefix(cidr)
			return err == nil && prefix.Contains(addr)
		}
		return holds(block.CIDR) && !slices.ContainsFunc(block.Except, holds)
	}
	inNamespace := pod.Namespace == namespace
	if peer.NamespaceSelector != nil {
		inNamespace = selects(peer.NamespaceSelector, pod.NamespaceLabels)
	}
	return inNamespace && (peer.PodSelector == nil || selects(peer.PodSelector, pod.Labels))
}

// ports returns alternative matches. The empty match allows every protocol and port.
func ports(allowed []networkingv1.NetworkPolicyPort, target *corev1.Pod) []string {
	if len(allowed) == 0 {
		return []string{""}
	}
	var matches []string
	for _, port := range allowed {
		proto := ptr.Deref(port.Protocol, corev1.ProtocolTCP)
		name := strings.ToLower(string(proto))
		switch {
		case port.Port == nil:
			matches = append(matches, " meta l4proto "+name)
		case port.Port.Type == intstr.String:
			if number, ok := namedPort(target, port.Port.StrVal, proto); ok {
				matches = append(matches, fmt.Sprintf(" %s dport %d", name, number))
			}
		case ptr.Deref(port.EndPort, 0) > port.Port.IntVal:
			matches = append(matches, fmt.Sprintf(" %s dport %d-%d", name, port.Port.IntVal, *port.EndPort))
		default:
			matches = append(matches, fmt.Sprintf(" %s dport %d", name, port.Port.IntVal))
		}
	}
	return matches
}

func namedPort(pod *corev1.Pod, name string, proto corev1.Protocol) (int32, bool) {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == name && cmp.Or(port.Protocol, corev1.ProtocolTCP) == proto {
				return port.ContainerPort, true
			}
		}
	}
	return 0, false
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

func protocol(addr netip.Addr) string {
	if addr.Is4() {
		return "ip"
	}
	return "ip6"
}

func sorted(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}
