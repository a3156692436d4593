package tsinternal

import (
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"go4.org/mem"
	"tailscale.com/control/controlclient"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/types/netmap"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/magicsock"
)

// These bound the pings of a greeting.
const (
	pathTimeout      = 3 * time.Second
	handshakeTimeout = time.Second
)

// Presence is how peers find a device. They learn of a change only from the control plane.
type Presence struct {
	// DiscoKey is the private key of path discovery.
	DiscoKey [32]byte `json:"discoKey"`
	// Port is WireGuard's.
	Port uint16 `json:"port"`
	// HomeDERP is the region of the device's relay, or zero.
	HomeDERP int `json:"homeDERP"`
}

// discoKey is the library's holder of that key, which never shows its bytes.
type discoKey struct {
	holder interface{ Set(key.DiscoPrivate) }
	raw    atomic.Pointer[[32]byte]
}

// hookDiscoKey replaces the key that the library has made, before anyone is told of that.
func (s *Server) hookDiscoKey(conn *magicsock.Conn) (err error) {
	if s.disco.holder, err = fieldWithMethods[interface{ Set(key.DiscoPrivate) }](reflect.ValueOf(conn), unexported.discoKey); err != nil {
		return fmt.Errorf("setting the key for path discovery: %w", err)
	}
	var raw [32]byte
	_, _ = rand.Read(raw[:]) // It never fails.
	s.setDiscoKey(raw)
	return nil
}

// setDiscoKey must not be called once there are peers.
func (s *Server) setDiscoKey(raw [32]byte) key.DiscoPublic {
	private := key.DiscoPrivateFromRaw32(mem.B(raw[:]))
	s.disco.raw.Store(&raw)
	s.disco.holder.Set(private)
	s.local.Sys().Tun.Get().SetDiscoKey(private.Public())
	return private.Public()
}

// Resume takes up the network map and Presence of an earlier run, unless the control plane has answered.
// Its first map replaces this one. The library's own cache needs the tailnet to ask for it, and lets no peer's key expire.
func (s *Server) Resume(cached netmap.NetworkMap, known Presence) (resumed bool) {
	link := &s.control
	link.mu.Lock()
	defer link.mu.Unlock()
	if link.settled {
		return false
	}
	link.settled, cached.Cached = true, true
	var err error
	if cached.PacketFilter, err = filter.MatchesFromFilterRules(cached.PacketFilterRules.AsSlice()); err != nil {
		s.logf("leaving out a rule of the cached map, as it was left out of the live one: %v", err)
	}
	link.client.SetDiscoPublicKey(s.setDiscoKey(known.DiscoKey))
	s.local.ControlKnobs().UpdateFromNodeAttributes(cached.SelfNode.CapMap().AsMap())
	if known.HomeDERP != 0 {
		// Peers look for the device at that relay, whichever is the nearest now.
		s.local.MagicConn().SetDERPMapWithoutReSTUN(cached.DERPMap)
		s.local.MagicConn().ForceSetNearestDERP(known.HomeDERP)
	}
	s.local.SetControlClientStatus(link.client, controlclient.Status{NetMap: &cached, LoggedIn: true})
	return true
}

// Presence gives the device's own.
func (s *Server) Presence() Presence {
	presence := Presence{DiscoKey: *s.disco.raw.Load(), Port: s.local.MagicConn().LocalPort()}
	var builder ipnstate.StatusBuilder
	s.local.MagicConn().UpdateStatus(&builder)
	if self, relays := builder.Status().Self, s.local.DERPMap(); self != nil && relays != nil {
		for id, region := range relays.Regions {
			if region != nil && region.RegionCode == self.Relay {
				presence.HomeDERP = id
			}
		}
	}
	return presence
}

// Filter is a packet filter. The device gets another whenever the policy has changed, of which nothing else tells.
type Filter = filter.Filter

// Filter gives the one in force.
func (s *Server) Filter() *Filter { return s.tsnet.Sys().Tun.Get().GetFilter() }

// Greet finds a path to a peer and starts a WireGuard session on it. A peer
// that has not heard of the device's restart would keep to its dead session for 15 seconds.
func (s *Server) Greet(ctx context.Context, peer tailcfg.NodeView) {
	if peer.Addresses().Len() == 0 {
		return
	}
	ping := func(kind tailcfg.PingType, timeout time.Duration) {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if _, err := s.local.Ping(attempt, peer.Addresses().At(0).Addr(), kind, 0); err != nil {
			s.logf("greeting %s with a %s ping: %v", peer.Name(), kind, err)
		}
	}
	ping(tailcfg.PingDisco, pathTimeout)
	ping(tailcfg.PingTSMP, handshakeTimeout)
	// A peer that had given up its path has answered through the relay, which the device may not have reached yet.
	// It has a path again now, but WireGuard would repeat the handshake only after five seconds.
	engine := s.local.Sys().Engine.Get()
	if session, ok := engine.PeerByKey(peer.Key()); ok && session.LastHandshake().IsZero() && ctx.Err() == nil {
		engine.ResetDevicePeer(peer.Key())
		ping(tailcfg.PingTSMP, handshakeTimeout)
	}
}
