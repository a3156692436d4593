package mapcache

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/types/netmap"
	"tailscale.com/types/views"
	"tailscale.com/util/set"
	"tailscale.com/util/zstdframe"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/state"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
	"github.com/towline-k8s/towline/test/must"
)

var (
	machine = key.NewMachine().Public()
	device  = state.Identity{NodeID: "self", MachineKey: machine.String()}
)

func newEntry() Entry {
	return Entry{Heard: time.Now(), Presence: tsinternal.Presence{DiscoKey: [32]byte{1}}, Map: netmap.NetworkMap{
		SelfNode: (&tailcfg.Node{StableID: "self", MachineAuthorized: true}).View(), MachineKey: machine,
		PacketFilterRules: views.SliceOf(tailcfg.FilterAllowAll),
	}}
}

func open(t *testing.T) *Cache {
	secret := state.NewSecret(nil, &corev1.Secret{Data: map[string][]byte{wire.KeyPodUID: []byte("pod")}})
	return Open(filepath.Join(t.TempDir(), "netmap"), secret, "pod")
}

func TestOnlyAMapThatTheDeviceMayUseIsLoaded(t *testing.T) {
	self := func(node tailcfg.Node) func(*Entry) { return func(e *Entry) { e.Map.SelfNode = node.View() } }
	for name, spoil := range map[string]func(*Entry){
		"too old":         func(e *Entry) { e.Heard = time.Now().Add(-MaxAge) },
		"from the future": func(e *Entry) { e.Heard = time.Now().Add(time.Hour) },
		"another device":  self(tailcfg.Node{StableID: "other", MachineAuthorized: true}),
		"another machine": func(e *Entry) { e.Map.MachineKey = key.NewMachine().Public() },
		"not approved":    self(tailcfg.Node{StableID: "self"}),
		"expired":         self(tailcfg.Node{StableID: "self", MachineAuthorized: true, KeyExpiry: time.Now()}),
		"Tailnet Lock":    func(e *Entry) { e.Map.TKAEnabled = true },
		"too large": func(e *Entry) {
			for range maxSize / 10 {
				e.Map.DNS.Domains = append(e.Map.DNS.Domains, rand.Text())
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, e := open(t), newEntry()
			c.Save(e)
			c.HandOver()
			if loaded := c.Load(device); loaded == nil || loaded.Map.PacketFilterRules.Len() != 1 {
				t.Fatalf("a good map is loaded as %+v", loaded)
			}
			spoil(&e)
			c.Save(e)
			for _, which := range []string{"it", "the one in the Secret"} {
				if c.Load(device) != nil {
					t.Error(which, "is loaded")
				}
			}
		})
	}
}

func TestWhatCannotBeReadIsDropped(t *testing.T) {
	later := newEntry()
	later.Capability = tailcfg.CurrentCapabilityVersion + 1
	for name, content := range map[string][]byte{
		"no frame":        []byte("text"),
		"empty":           zstdframe.AppendEncode(nil, []byte("{}")),
		"a later release": zstdframe.AppendEncode(nil, must.Get(json.Marshal(later))),
	} {
		c := open(t)
		c.secret.Set(map[string][]byte{wire.KeyNetworkMap: content})
		loaded := c.Load(device)
		if _, left := c.secret.Get(wire.KeyNetworkMap); loaded != nil || left {
			t.Errorf("%s: it is loaded, or left in the Secret", name)
		}
	}
}

func TestTheMapOfADeviceThatHasRunElsewhereIsDropped(t *testing.T) {
	c := open(t)
	c.Save(newEntry())
	if Open(c.path, c.secret, "pod").Load(device) == nil {
		t.Fatal("the Pod's next container finds no map")
	}
	c.HandOver()
	c.secret.Set(map[string][]byte{wire.KeyPodUID: []byte("another")})
	if Open(c.path, c.secret, "pod").Load(device) != nil {
		t.Error("it is loaded")
	}
}

func TestALargeTailnetIsCutToThePeersThatMatter(t *testing.T) {
	c, e := open(t), newEntry()
	for id := range tailcfg.NodeID(3 * maxPeers) {
		peer := tailcfg.Node{ID: id, StableID: tailcfg.StableNodeID(fmt.Sprint(int(id))), Online: new(id%2 == 0)}
		e.Map.Peers = append(e.Map.Peers, peer.View())
	}
	e.Contacts = set.Of[tailcfg.StableNodeID]("2999")
	c.Save(e)
	peers := c.Load(device).Map.Peers
	offline := slices.DeleteFunc(slices.Clone(peers), func(peer tailcfg.NodeView) bool { return peer.Online().Get() })
	if len(peers) != maxPeers || len(offline) != 1 || offline[0].StableID() != "2999" {
		t.Errorf("it has %d peers, of which these are offline: %v", len(peers), offline)
	}
}
