package node

import (
	"maps"
	"slices"
	"testing"

	"github.com/towline-k8s/towline/test/must"
)

func TestAChangeNamesOnlyItsOwnPeers(t *testing.T) {
	server := startControl(t)
	server.AddCrowd(200, "crowd-", "tag:prod")
	n, _ := startNode(t, server, "client")
	known := map[string][]string{}
	// follow keeps known as a user of ChangedPeers would, and gives how many peers that had to look at.
	follow := func(what string, done func() bool) (looked int) {
		eventually(t, what, func() bool {
			changed, all := n.ChangedPeers()
			if looked += len(changed); all {
				clear(known)
			}
			for _, name := range changed {
				delete(known, name)
				if peer, found := n.PeerNamed(name); found {
					known[name] = peer.Tags
				}
			}
			return done()
		})
		return looked
	}
	follow("the crowd is known", func() bool { return len(known) == 200 })

	// A change of the device itself brings a whole map, and may still come just after its start.
	renamed := "renamed." + server.Domain()
	eventually(t, "a peer's whole life costs a few looks", func() bool {
		device := server.AddOfflineDevice("late", "tag:prod")
		looked := follow("it has come", func() bool { return known[device.Name] != nil })
		must.Succeed(t, server.SetDeviceTags(device.ID, []string{"tag:egress"}))
		looked += follow("its tags have changed", func() bool { return slices.Equal(known[device.Name], []string{"tag:egress"}) })
		must.Succeed(t, server.RenameDevice(device.ID, "renamed"))
		looked += follow("it is renamed", func() bool { return known[renamed] != nil && known[device.Name] == nil })
		if peers := n.PeersAt(device.IPv6); len(peers) != 1 || peers[0].Name != renamed {
			t.Errorf("its address is that of %v", peers)
		}
		must.Succeed(t, server.DeleteDevice(device.ID))
		looked += follow("it has gone", func() bool { return known[renamed] == nil })
		return looked < 10
	})
	if len(known) != 200 {
		t.Errorf("in the end it knows %v", slices.Sorted(maps.Keys(known)))
	}
}
