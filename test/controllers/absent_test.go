package controllers_test

import (
	"fmt"
	"testing"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab/control"
)

// The stand-in advertises no route, so a Connector that is ready has not been told of any.
func TestAConnectorIsReadyOnAControlPlaneThatTellsLittle(t *testing.T) {
	home, name := newScene(t, "terse")
	s := home.connectedTailnet()
	s.tailnet.SetDialect(control.Dialect{
		Omit: []string{"connectedToControl", "authorized", "advertisedRoutes", "enabledRoutes"}, OmitEmpty: true, IgnoresFilters: true,
	})
	s.Apply(fmt.Sprintf(`{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: %[1]s},
  spec: {tailnet: %[1]s, hostname: %[1]s, subnetRouter: {advertiseRoutes: [192.0.2.0/24]}}}`, name))
	s.Exposure(towlinev1.SourceConnector, name, (*towlinev1.Exposure).Ready)
	s.AwaitEvent(&tsv1.Connector{}, name, "Warning", "devices:routes:read")
}

// Empty lists may be the truth, or all that a credential without the scope gets to see.
func TestAConnectorThatWaitsForItsRoutesNamesTheScope(t *testing.T) {
	s, name := newScene(t, "unheard")
	s.Apply(fmt.Sprintf(`{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: %[1]s},
  spec: {hostname: %[1]s, subnetRouter: {advertiseRoutes: [192.0.2.0/24]}}}`, name))
	s.AwaitCondition(&tsv1.Connector{}, name, tsv1.ConditionConnectorReady, false, "advertises 192.0.2.0/24", "devices:routes:read")
}
