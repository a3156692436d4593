package translate_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/test/must"
)

func tailnetEgress(t *testing.T, spec string) *towlinev1.TailnetEgress {
	t.Helper()
	te := &towlinev1.TailnetEgress{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "hosts"}}
	must.Succeed(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &te.Spec))
	return te
}

func TestTailnetEgressMistakes(t *testing.T) {
	d := translate.Defaults{Tags: []string{"tag:k8s"}, Tenants: must.Get(translate.ParseTenants(
		`shop: {allowedTags: ["tag:k8s"], allowedEgressTargets: ["tag:db-*", "db-*.ts.net", 10.1.0.0/16]}`))}
	const to = "to: [{tag: 'tag:db-a'}], "
	for spec, want := range map[string]string{
		"to: [{tag: 'tag:db-a'}, {name: DB-*-eu.ts.net.}, {cidr: 10.1.2.3}], exitNode: gw, ports: [{port: 53}, {port: 53, protocol: UDP}]": "",

		"to: []":   "spec.to has 0 entries",
		"to: [{}]": "set exactly one",
		"to: [{tag: 'tag:db-a', name: db-a.ts.net}]":             "set exactly one",
		"to: [{tag: db-a}]":                                      `write "tag:db-a"`,
		"to: [{name: db}]":                                       "not a full DNS name",
		"to: [{name: 'db-[a-z].ts.net'}]":                        "not a full DNS name",
		"to: [{cidr: 10.1.2.3/24}]":                              `write "10.1.2.0/24"`,
		"to: [{tag: 'tag:prod'}]":                                `may not use egress target "tag:prod"`,
		"to: [{name: '*.ts.net'}]":                               `may not use egress target "*.ts.net"`,
		"to: [{cidr: 10.0.0.0/8}]":                               `may not use egress target "10.0.0.0/8"`,
		to + "tags: ['tag:prod']":                                `may not use tag "tag:prod", and is allowed only tag:k8s: set spec.tags`,
		to + "exitNode: 'a b'":                                   "spec.exitNode",
		to + "ports: [{port: 80}, {port: 80}]":                   "repeats",
		to + "ports: [{port: 80, name: A}]":                      "lower case",
		to + "podSelector: {matchLabels: {'a b': c}}":            "no Pod gets through",
		to + "ports: [" + strings.Repeat("{port: 1},", 33) + "]": "list at most 32",
	} {
		result := translate.TailnetEgress(tailnetEgress(t, spec), nil, d)
		if got := result.Err(); (got == nil) != (want == "") || got != nil && !strings.Contains(got.Message, want) {
			t.Errorf("%s: got %v, want %q", spec, got, want)
		}
	}
}

func TestAnInvalidTailnetEgressOpensNothing(t *testing.T) {
	const bad = ", tags: [bad]"
	for _, c := range []struct{ had, now, want string }{
		{"to: [{tag: 'tag:a'}, {tag: 'tag:b'}], exitNode: gw", "to: [{tag: 'tag:b'}, {tag: 'tag:c'}]" + bad, "[tag:b]  []"},
		{"to: [{name: a.ts.net}, {cidr: 10.1.0.0/16}]", "to: [{name: '*.ts.net'}, {cidr: 10.0.0.0/8}]" + bad, "[a.ts.net 10.1.0.0/16]  []"},
		{"to: [{tag: 'tag:a'}], ports: [{port: 1}]", "to: [{tag: 'tag:a'}]" + bad, "[tag:a]  [{tcp-1 TCP 1}]"},
		{"to: [{tag: 'tag:a'}], ports: [{port: 1}]", "to: [{tag: 'tag:a'}], ports: [{port: 2}]" + bad, "[]  []"},
		{"to: [{tag: 'tag:a'}]", "to: [{tag: 'tag:a'}], ports: [{port: 2}]" + bad, "[tag:a]  [{tcp-2 TCP 2}]"},
		{"to: [{tag: 'tag:a'}]", "to: [{tag: 'tag:a'}], ports: [{port: 2}, {port: 2}]", "[]  []"},
	} {
		had := translate.TailnetEgress(tailnetEgress(t, c.had), nil, translate.Defaults{}).Spec
		wide := translate.Narrow(had, translate.TailnetEgress(tailnetEgress(t, c.now), nil, translate.Defaults{})).WideEgress
		if got := fmt.Sprintf("%v %s %v", wide.To, wide.ExitNode, wide.Ports); got != c.want {
			t.Errorf("from %s to %s: got %q, want %q", c.had, c.now, got, c.want)
		}
	}
}

func TestAnOlderProxyIsGivenNoCaller(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "10.0.0.1"}}}}
	spec := translate.TailnetEgress(tailnetEgress(t, "to: [{tag: 'tag:a'}]"), []*corev1.Pod{pod}, translate.Defaults{}).Spec
	if spec.NeededSchema() != towlinev1.SchemaWideEgress || translate.Downgraded(spec) {
		t.Fatalf("%+v is taken to suit an older proxy", spec.WideEgress)
	}
	if translate.Downgrade(spec); spec.WideEgress.Callers != nil || !translate.Downgraded(spec) {
		t.Errorf("%+v is left", spec.WideEgress)
	}
}

func TestCallerAddresses(t *testing.T) {
	const leaving = "metadata: {deletionTimestamp: '2027-01-01T00:00:00Z'}, "
	for text, want := range map[string]int{
		"status: {phase: Pending}":  2,
		"status: {phase: Failed}":   0,
		"spec: {hostNetwork: true}": 0,
		"status: {conditions: [{type: PodReadyToStartContainers, status: 'False'}]}": 0,
		leaving + "status: {containerStatuses: [{state: {running: {}}}]}":            2,
		leaving + "status: {containerStatuses: [{state: {terminated: {}}}]}":         0,
	} {
		pod := &corev1.Pod{}
		must.Succeed(t, yaml.Unmarshal([]byte("{"+text+"}"), pod))
		pod.Status.PodIPs = []corev1.PodIP{{IP: "10.0.0.1"}, {IP: "fd00::1"}}
		if got := translate.CallerAddresses(pod); len(got) != want {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func TestPodsGetNoTagsThatAnInvalidEditGivesUp(t *testing.T) {
	pods := []*corev1.Pod{{Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "10.0.0.1"}}}}}
	had := translate.TailnetEgress(tailnetEgress(t, "tags: ['tag:admin'], to: [{tag: 'tag:a'}]"), nil, translate.Defaults{}).Spec
	for tag, want := range map[string]int{"tag:admin": 1, "tag:low": 0} {
		now := translate.TailnetEgress(tailnetEgress(t, "tags: ['"+tag+"'], to: [{tag: 'tag:a'}, {}]"), pods, translate.Defaults{})
		if got := translate.Narrow(had, now).WideEgress.Callers; len(got) != want {
			t.Errorf("with %s, the callers are %v", tag, got)
		}
	}
}
