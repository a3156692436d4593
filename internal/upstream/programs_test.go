package upstream

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestProgramsAreToldApart(t *testing.T) {
	const env = "env: [{name: PROXY_IMAGE}, {name: OPERATOR_SECRET}]"
	type verdict struct{ either, tailscale, towline bool }
	for containers, want := range map[string]verdict{
		"":                                 {},
		"{env: [{name: OPERATOR_SECRET}]}": {},
		"{args: [nameserver]}":             {towline: true},
		"{command: [nameserver]}":          {},

		"{" + env + "}":                               {either: true, tailscale: true},
		"{args: [--zap-devel], " + env + "}":          {either: true, tailscale: true},
		"{command: [operator], " + env + "}":          {either: true, tailscale: true},
		"{args: [--for, operator]}, {" + env + "}":    {either: true, tailscale: true},
		"{args: [operator], " + env + "}":             {either: true, towline: true},
		"{command: [towline, operator], " + env + "}": {either: true, towline: true},
		"{}, {args: [operator], " + env + "}":         {either: true, towline: true},
	} {
		var pod corev1.PodSpec
		if err := yaml.UnmarshalStrict([]byte("containers: ["+containers+"]"), &pod); err != nil {
			t.Fatal(err)
		}
		if got := (verdict{RunsEitherOperator(pod), RunsOperator(pod), RunsTowline(pod)}); got != want {
			t.Errorf("%s: got %+v, want %+v", containers, got, want)
		}
	}
}
