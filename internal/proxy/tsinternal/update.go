package tsinternal

import (
	"context"
	"reflect"

	"tailscale.com/control/controlclient"
)

// SendUpdate tells the control plane the device's relay and endpoints now. The library
// does so too, but only once the control plane has answered the update before.
func (s *Server) SendUpdate(ctx context.Context) error {
	direct, err := field[*controlclient.Direct](reflect.ValueOf(s.control.client), unexported.controlClient)
	if err != nil {
		return err
	}
	return (*direct).SendUpdate(ctx)
}
