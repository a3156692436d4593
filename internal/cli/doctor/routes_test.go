package doctor

import (
	"fmt"
	"testing"

	"github.com/towline-k8s/towline/internal/contract/names"
)

func route(name, parent, conditions string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %s, namespace: shop},
	spec: {parentRefs: [{name: %s}]}, status: {parents: [{parentRef: {name: web}, controllerName: %s, conditions: [%s]}]}}`,
		name, parent, names.GatewayController, conditions)
}

func TestARefusedRouteIsNeverWell(t *testing.T) {
	routes := []string{
		site(`{name: HTTPRoute shop/typo, match: {path: /typo}, targets: [{weight: 1, invalid: true}]}`, openRule),
		`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: ` + names.GatewayController + `}}`,
		route("web", "web", `{type: Accepted, status: "True"}`), route("lost", "wbe", ""),
		route("typo", "web", `{type: ResolvedRefs, status: "False", reason: BackendNotFound, message: there is no Service ap}`),
		route("shut-out", "web", `{type: Accepted, status: "False", reason: NotAllowedByListeners, message: no listener takes it}`),
	}
	diagnoses{
		"a Gateway with refused routes": {stage{objects: routes}, "gateway/web", true,
			`BROKEN +route +├ HTTPRoute shop/typo: .*there is no Service ap \[BackendNotFound\](.*\n)+ +BROKEN +route +└ HTTPRoute shop/shut-out: no listener`},
		"a sound route among them": {stage{objects: routes}, "httproute/web", false, `^HTTPRoute shop/web\n +ok +object(.*\n)+ +ok +pods`},
		"a refused route":          {stage{objects: routes}, "httproute/typo", true, `^HTTPRoute shop/typo\n +BROKEN +object +there is no Service ap`},
		"a misspelt parent":        {stage{objects: routes}, "httproute/lost", true, `BROKEN +object .*Gateway shop/wbe`},
	}.check(t)
}
