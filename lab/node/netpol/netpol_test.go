package netpol

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func pod(namespace, app, addr string) Pod {
	return Pod{
		Pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"app": app}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: 8080}}}}},
		},
		Addrs:           []netip.Addr{netip.MustParseAddr(addr)},
		NamespaceLabels: map[string]string{"name": namespace},
	}
}

func TestRules(t *testing.T) {
	pods := []Pod{
		pod("a", "db", "10.0.0.1"), pod("a", "web", "10.0.0.2"), pod("a", "web", "fd00::2"),
		pod("b", "web", "10.0.0.3"), pod("b", "db", "10.0.0.4"),
	}
	const to, web, inB = "ip daddr 10.0.0.1 ", "podSelector: {matchLabels: {app: web}}", "namespaceSelector: {matchLabels: {name: b}}"
	for ingress, accepted := range map[string][]string{
		"":                                       nil,
		"{}":                                     {""},
		"{from: [{" + web + "}]}":                {"ip saddr { 10.0.0.2 } "},
		"{from: [{" + inB + "}]}":                {"ip saddr { 10.0.0.3, 10.0.0.4 } "},
		"{from: [{" + web + ", " + inB + "}]}":   {"ip saddr { 10.0.0.3 } "},
		"{from: [{" + web + "}, {" + inB + "}]}": {"ip saddr { 10.0.0.2, 10.0.0.3, 10.0.0.4 } "},
		"{from: [{podSelector: {matchLabels: {app: none}}}]}":             nil,
		"{from: [{ipBlock: {cidr: 10.0.0.2/31, except: [10.0.0.3/32]}}]}": {"ip saddr { 10.0.0.2 } "},
		"{ports: [{port: 10, endPort: 20}, {protocol: UDP}]}":             {"meta l4proto udp ", "tcp dport 10-20 "},
		"{ports: [{port: web}, {port: 53, protocol: UDP}]}":               {"tcp dport 8080 ", "udp dport 53 "},
		"{ports: [{port: web, protocol: UDP}]}":                           nil,
	} {
		policy := &networkingv1.NetworkPolicy{}
		text := "{metadata: {namespace: a}, spec: {policyTypes: [Ingress], podSelector: {matchLabels: {app: db}}, ingress: [" + ingress + "]}}"
		if err := yaml.UnmarshalStrict([]byte(text), policy); err != nil {
			t.Fatal(err)
		}
		var want []string
		for _, match := range accepted {
			want = append(want, to+match+"accept")
		}
		want = append(want, to+"ip saddr != 10.0.0.1 drop")
		if diff := cmp.Diff(want, rules([]*networkingv1.NetworkPolicy{policy}, pods)); diff != "" {
			t.Errorf("%s:\n%s", ingress, diff)
		}
		policy.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}
		if got := rules([]*networkingv1.NetworkPolicy{policy}, pods); len(got) != 0 {
			t.Errorf("%s: a policy for egress alone gave %q", ingress, got)
		}
	}
}
