package e2e_test

import "strings"

// gatewaySets follows a ListenerSet from refused to served, away from its Gateway, and to its end.
func gatewaySets(s *scene) {
	set := func(parent string) string {
		return `{apiVersion: gateway.networking.k8s.io/v1, kind: ListenerSet, metadata: {name: more},
  spec: {parentRef: {name: ` + parent + `}, listeners: [{name: web, protocol: HTTP, port: 8080}]}}`
	}
	gateway := gatewayOf("sets", "{name: web, protocol: HTTP, port: 80}", "tailscale.com/proxy-group: "+gatewayGroup)
	s.apply(gateway, set("sets"), routeOf("HTTPRoute", "on-set", "more, kind: ListenerSet", toPort("web", 80)))
	s.awaitGatewayLine("ListenerSet", "more", "itself: Accepted=False NotAllowed")
	s.awaitGatewayLine("HTTPRoute", "on-set", "on more: Accepted=False")

	s.apply(strings.Replace(gateway, "spec: {", "spec: {allowedListeners: {namespaces: {from: Same}}, ", 1))
	s.awaitGatewayLine("ListenerSet", "more", "listener web: Programmed=True")
	s.awaitGatewayLine("HTTPRoute", "on-set", "on more: Accepted=True")

	detached := func(status gatewayStatus, _ []string) bool { return len(status.Parents) == 0 }
	s.apply(set("elsewhere"))
	s.awaitGatewayLine("ListenerSet", "more", "itself: Accepted=Unknown")
	s.awaitGatewayStatus("HTTPRoute", "on-set", detached)

	s.apply(set("sets"))
	s.awaitGatewayLine("HTTPRoute", "on-set", "on more: Accepted=True")
	s.remove(gatewayObject("ListenerSet"), "more")
	s.awaitGatewayStatus("HTTPRoute", "on-set", detached)
	s.remove(gatewayObject("Gateway"), "sets")
	s.awaitNoTrace("sets")
}
