package tsinternal

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"tailscale.com/control/controlclient"
)

// SendUpdate tells the control plane the device's relay and endpoints now. The library
// does so too, but only once the control plane has answered the update before.
func (s *Server) SendUpdate(ctx context.Context) error {
	direct, err := s.controlClient()
	if err != nil {
		return err
	}
	return direct.SendUpdate(ctx)
}

func (s *Server) controlClient() (*controlclient.Direct, error) {
	lock, lockErr := field[sync.Mutex](reflect.ValueOf(s.local), unexported.lock)
	auto, autoErr := field[*controlclient.Auto](reflect.ValueOf(s.local), unexported.controlLoop)
	if err := errors.Join(lockErr, autoErr); err != nil {
		return nil, err
	}
	lock.Lock()
	defer lock.Unlock()
	direct, err := field[*controlclient.Direct](reflect.ValueOf(*auto), unexported.controlClient)
	if err != nil {
		return nil, err
	}
	return *direct, nil
}
