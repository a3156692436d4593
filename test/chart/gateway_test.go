package chart

import (
	"slices"
	"testing"
)

func TestGatewayAPIAndItsRightsGoTogether(t *testing.T) {
	for _, c := range []struct{ values, enabled, class string }{
		{"", "true", "tailscale"},
		{"gateway: null", "true", "tailscale"},
		{`gateway: {className: ""}`, "true", ""},
		{`gateway: {enabled: "false"}`, "", "tailscale"},
	} {
		pod := operatorPod(t, c.values)
		if enabled, class := variable(pod, "OPERATOR_GATEWAY_API"),
			variable(pod, "OPERATOR_GATEWAY_CLASS_NAME"); enabled != c.enabled || class != c.class {
			t.Errorf("with %s the operator gets %q and class %q", c.values, enabled, class)
		}
		granted := rights(t, render(t, c.values), "tailscale-operator")
		for _, right := range []string{
			"gateways patch", "httproutes/status patch", "listenersets/status patch", "configmaps list", "namespaces watch",
		} {
			if slices.Contains(granted, right) != (c.enabled != "") {
				t.Errorf("with %s the right %q does not follow gateway.enabled", c.values, right)
			}
		}
	}
}
