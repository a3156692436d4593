package operator

import (
	"k8s.io/apimachinery/pkg/util/validation"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/towline-k8s/towline/internal/controller/egress"
	"github.com/towline-k8s/towline/internal/controller/fleet"
	"github.com/towline-k8s/towline/internal/controller/gateway"
	"github.com/towline-k8s/towline/internal/controller/source"
)

// gatewayAPI reads the settings for the Gateway API, which is off unless the chart grants its rights.
func (env *environment) gatewayAPI(s *Settings) {
	s.Fleets.GatewayAPI = env.flag("OPERATOR_GATEWAY_API", false)
	s.GatewayClass = env.text("OPERATOR_GATEWAY_CLASS_NAME", "")
	if s.GatewayClass != "" && len(validation.IsDNS1123Subdomain(s.GatewayClass)) > 0 {
		env.fail("OPERATOR_GATEWAY_CLASS_NAME is %q: write lower-case letters, digits and inner dashes", s.GatewayClass)
	}
}

func addGatewayAPI(mgr ctrl.Manager, s Settings, fleets *fleet.Manager, egresses *egress.Manager, userSecrets cache.Cache) error {
	if !s.Fleets.GatewayAPI {
		return nil
	}
	return gateway.Setup(mgr, gateway.Config{
		ClassName:   s.GatewayClass,
		Cache:       cache.Options{DefaultNamespaces: cacheNamespaces(s.Fleets.Watched), DefaultTransform: trim},
		UserSecrets: userSecrets,
		Fleets:      fleets,
		Gateways:    source.NewGateways(mgr, fleets, egresses, s.Defaults),
	})
}
