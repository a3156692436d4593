package tsinternal

import (
	"context"
	"reflect"

	"tailscale.com/control/controlclient"
	"tailscale.com/tailcfg"
)

// SendUpdate tells the control plane the device's relay and endpoints now. The library
// does so too, but only once the control plane has answered the update before.
// Being out of turn, the update can arrive after a newer one and undo it, so one in turn follows.
func (s *Server) SendUpdate(ctx context.Context) error {
	direct, err := s.controlClient()
	if err != nil {
		return err
	}
	err = (*direct).SendUpdate(ctx)
	// This setter alone makes the library send an update though nothing has changed.
	s.control.client.SetDiscoPublicKey(s.local.MagicConn().DiscoPublicKey())
	return err
}

// GuessRelay names a home relay to the control plane, until the device has chosen one.
func (s *Server) GuessRelay(region int) error {
	direct, err := s.controlClient()
	if err == nil {
		(*direct).SetNetInfo(&tailcfg.NetInfo{PreferredDERP: region})
	}
	return err
}

// NearestRelay gives the relay that the device has found nearest, or zero.
func (s *Server) NearestRelay() int {
	if report := s.local.MagicConn().GetLastNetcheckReport(context.Background()); report != nil {
		return report.PreferredDERP
	}
	return 0
}

func (s *Server) controlClient() (**controlclient.Direct, error) {
	return field[*controlclient.Direct](reflect.ValueOf(s.control.client), unexported.controlClient)
}
