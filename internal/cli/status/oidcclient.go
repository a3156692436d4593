package status

import (
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// KindOIDCClient has rows, though it has no Exposure of its own.
const KindOIDCClient Kind = "OIDCClient"

// clientRow tells what the operator has written on an OIDCClient.
func (s *Snapshot) clientRow(r Row, c *towlinev1.OIDCClient) Row {
	r.Role, r.Target, r.Problem = RoleSingleSignOn, c.Status.Issuer, s.unmet(c, c.Status.Conditions)
	switch {
	case !s.Settings.Fleets.Watches(c.Namespace):
		r.Problem = notWatched(c.Namespace)
	case len(c.Status.Conditions) == 0 || c.Status.Conditions[0].ObservedGeneration != c.Generation:
		r.Problem = notActed
	}
	r.Refused = r.Problem != nil
	r.settle(r.Problem == nil)
	return r
}
