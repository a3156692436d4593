package tsinternal

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

// RelayHeard gives when a relay last sent a frame. The library notes at most one in five seconds.
func (s *Server) RelayHeard(region int) time.Time {
	return s.local.HealthTracker().GetDERPRegionReceivedTime(region)
}

// PingRelay sends the device one byte through a relay. It shows in RelayHeard, and is then dropped, as it is from no peer.
func (s *Server) PingRelay(region int) {
	if _, err := s.local.MagicConn().SendDERPPacketTo(s.local.NodeKey(), region, []byte{0}); err != nil {
		s.logf("pinging relay %d: %v", region, err)
	}
}

// RedialRelays replaces the connections to relays. One that has been silent for long retransmits only every two minutes.
func (s *Server) RedialRelays() {
	if err := s.local.MagicConn().DebugBreakDERPConns(); err != nil {
		s.logf("redialling relays: %v", err)
	}
}

// ControlAnswers asks the control plane who the device is. Any answer will do, as from one that does not know the question.
func (s *Server) ControlAnswers(ctx context.Context) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://unused/machine/whoami", nil)
	if err != nil {
		return false
	}
	resp, err := s.local.DoNoiseRequest(req)
	if err == nil {
		_ = resp.Body.Close()
	}
	return err == nil
}

// PeerAnswers pings the peer that has or routes an address, below WireGuard and whatever the policy.
func (s *Server) PeerAnswers(ctx context.Context, addr netip.Addr) bool {
	result, err := s.local.Ping(ctx, addr, tailcfg.PingDisco, 0)
	return err == nil && result.Err == ""
}

// Session gives the time of the last WireGuard handshake with a peer, and the bytes that it has sent. Both are zero without one.
func (s *Server) Session(peer key.NodePublic) (handshake time.Time, received uint64) {
	if session, ok := s.local.Sys().Engine.Get().PeerByKey(peer); ok {
		return session.LastHandshake(), session.RxBytes()
	}
	return time.Time{}, 0
}
