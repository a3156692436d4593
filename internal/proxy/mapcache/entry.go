package mapcache

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/netmap"
	"tailscale.com/util/set"
	"tailscale.com/util/zstdframe"

	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
)

const (
	// MaxAge is how long after its last contact with the control plane a restarted device may use a map.
	MaxAge = 24 * time.Hour
	// clockSkew is how far the clock of an earlier Pod may have been ahead.
	clockSkew = time.Minute
	// maxPeers bounds the cost of a save in a large tailnet.
	maxPeers = 1000
	// maxSize leaves room in a Secret for its other keys, and in a pool's /dev/shm for its other devices.
	maxSize        = 256 << 10
	maxDecodedSize = 32 << 20
)

// Entry is a network map, and what peers know of the device that had it.
type Entry struct {
	// Heard is when the device was last connected to the control plane.
	Heard time.Time `json:"heard"`
	// Capability is the version of the protocol that Map is in.
	Capability tailcfg.CapabilityVersion `json:"capability"`
	Map        netmap.NetworkMap         `json:"map"`
	Presence   tsinternal.Presence       `json:"presence"`
	// Contacts are the peers that the device has had a session with.
	Contacts set.Set[tailcfg.StableNodeID] `json:"contacts"`
	// Pod is the last to have run the device, in an Entry that is handed over.
	Pod string `json:"pod,omitempty"`
	// HandedOver is true if it was read from the Secret.
	HandedOver bool `json:"-"`
}

// Allowed reports whether a device may go by a map that the control plane last vouched for at heard.
func Allowed(nm *netmap.NetworkMap, heard time.Time) bool {
	age, expiry := time.Since(heard), nm.SelfKeyExpiry()
	return age < MaxAge && age > -clockSkew &&
		nm.GetMachineStatus() == tailcfg.MachineAuthorized && (expiry.IsZero() || time.Now().Before(expiry)) &&
		// Tailnet Lock's keys are not kept, so the peers' signatures could not be checked.
		!nm.TKAEnabled && !nm.HasCap(tailcfg.NodeAttrDisableCacheNetworkMaps)
}

func (e Entry) encode() ([]byte, error) {
	e.Capability = tailcfg.CurrentCapabilityVersion
	e.Map.PacketFilter = nil // Resume makes it again from the rules.
	if len(e.Map.Peers) > maxPeers {
		e.trim()
	}
	plain, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	packed := zstdframe.AppendEncode(nil, plain, zstdframe.FastestCompression, zstdframe.LowMemory(true))
	if len(packed) > maxSize || len(plain) > maxDecodedSize {
		return nil, fmt.Errorf("the network map takes %d KiB, and at most %d are kept", len(packed)>>10, maxSize>>10)
	}
	return packed, nil
}

// trim keeps the peers that are likeliest to be needed, and their owners.
func (e *Entry) trim() {
	rank := func(peer tailcfg.NodeView) int {
		return slices.Index([]bool{e.Contacts.Contains(peer.StableID()), peer.PrimaryRoutes().Len() > 0, peer.Online().Get(), true}, true)
	}
	peers := slices.SortedStableFunc(slices.Values(e.Map.Peers), func(a, b tailcfg.NodeView) int { return rank(a) - rank(b) })[:maxPeers]
	slices.SortFunc(peers, func(a, b tailcfg.NodeView) int { return cmp.Compare(a.ID(), b.ID()) })
	owners := map[tailcfg.UserID]tailcfg.UserProfileView{}
	for _, node := range append(peers, e.Map.SelfNode) {
		for _, id := range []tailcfg.UserID{node.User(), node.Sharer()} {
			if profile, known := e.Map.UserProfiles[id]; known {
				owners[id] = profile
			}
		}
	}
	e.Map.Peers, e.Map.UserProfiles = peers, owners
}

func decode(packed []byte) (*Entry, error) {
	plain, err := zstdframe.AppendDecode(nil, packed, zstdframe.MaxDecodedSize(maxDecodedSize), zstdframe.LowMemory(true))
	if err != nil {
		return nil, err
	}
	e := &Entry{}
	if err := json.Unmarshal(plain, e); err != nil {
		return nil, err
	}
	switch {
	case e.Capability > tailcfg.CurrentCapabilityVersion:
		return nil, errors.New("it is from a later release, whose rules may say more than this one reads")
	case e.Presence.DiscoKey == [32]byte{}:
		return nil, errors.New("it lacks a key")
	case !e.Map.SelfNode.Valid() || slices.ContainsFunc(e.Map.Peers, func(peer tailcfg.NodeView) bool { return !peer.Valid() }):
		return nil, errors.New("it lacks a node")
	}
	return e, nil
}
