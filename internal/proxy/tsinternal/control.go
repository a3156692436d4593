package tsinternal

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"sync"
	"sync/atomic"

	"tailscale.com/control/controlclient"
	"tailscale.com/ipn/ipnlocal"
	"tailscale.com/net/netns"
	"tailscale.com/net/netx"
	"tailscale.com/net/tsdial"
	"tailscale.com/tsd"
)

// controlLink stands between the backend and its client of the control plane.
type controlLink struct {
	// LocalBackend takes the changes that follow a network map.
	*ipnlocal.LocalBackend

	onError func(error)
	// dialer makes this client's connections and no others, whether they go to the
	// control plane's name, an address that it has suggested, or a web proxy.
	dialer tsdial.Dialer
	client controlclient.Client
	// loginDemanded is true from a demand for an interactive login until a login.
	loginDemanded atomic.Bool

	mu sync.Mutex
	// settled is true once no cached map may be installed.
	settled bool
}

// hookControl has the backend make its client with the Server's controlLink.
func (s *Server) hookControl(sys *tsd.System) error {
	link := &s.control
	link.LocalBackend, link.onError, link.dialer.Logf = s.local, s.config.OnControlError, s.logf
	dial, dialErr := field[netx.DialFunc](reflect.ValueOf(&link.dialer), unexported.systemDial)
	newClient, clientErr := field[func(controlclient.Options) (controlclient.Client, error)](reflect.ValueOf(s.local), unexported.newClient)
	if err := errors.Join(dialErr, clientErr); err != nil {
		return fmt.Errorf("guarding connections to the control plane: %w", err)
	}
	link.dialer.SetNetMon(sys.NetMon.Get())
	if admit := s.config.AdmitControl; admit != nil {
		*dial = admitted(netns.NewDialer(s.logf, sys.NetMon.Get()).DialContext, admit)
	}
	*newClient = func(opts controlclient.Options) (_ controlclient.Client, err error) {
		opts.Dialer, opts.Observer = &link.dialer, link
		link.client, err = controlclient.New(opts)
		return link.client, err
	}
	return nil
}

// admitted puts admit between a dial and the first byte. It comes after
// the dial, so that it is asked when the network is back, and not while that is away.
func admitted(dial netx.DialFunc, admit func(context.Context) error) netx.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		if err := admit(ctx); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		return conn, nil
	}
}

// SetControlClientStatus implements controlclient.Observer.
func (l *controlLink) SetControlClientStatus(client controlclient.Client, status controlclient.Status) {
	switch {
	case status.Err != nil:
		// The backend's notifications leave out server errors, and may be sent before a watch begins.
		l.onError(status.Err)
	case status.URL != "" || status.NetMap != nil:
		l.mu.Lock()
		l.settled = true
		l.mu.Unlock()
		l.loginDemanded.Store(status.URL != "")
	}
	l.LocalBackend.SetControlClientStatus(client, status)
}

// LoginDemanded reports whether the control plane's last word was to ask for an interactive login.
func (s *Server) LoginDemanded() bool { return s.control.loginDemanded.Load() }
