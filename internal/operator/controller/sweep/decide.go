package sweep

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

type kind string

const (
	kindFleet       kind = "fleet"
	kindCertificate kind = "certificate"
	kindAddress     kind = "shared address"
	kindRecord      kind = "address record"
	kindKey         kind = "auth key"
	kindDevice      kind = "device"
)

// debris is one thing that is ours and unwanted.
type debris struct {
	kind kind
	// name is an ID for a key or device.
	name    string
	tailnet string
	// uid is a certificate's or a record's, owner our key in an address, and parent a fleet's or a certificate's.
	uid    string
	owner  string
	parent render.Parent
}

// identity is what proves that something in a tailnet is the install's.
type identity struct {
	id, tag     string
	keyPrefix   string
	describeKey func(replica string) string
}

// listing is what one tailnet holds.
type listing struct {
	tailnet   string
	devices   []tailnet.Device
	keys      []tailnet.Key
	addresses []tailnet.SharedAddress
	// shares are ours in addresses. Where those may not be listed, they are the claimed ones.
	shares sets.Set[string]
}

// empty reports whether the cluster asks for nothing. That is also how one
// looks that was just rebuilt, and whose objects are still to come.
func (c *cluster) empty() bool { return len(c.exposures) == 0 && len(c.groups) == 0 }

// tailnets names the tailnets to sweep; "" is the operator's own.
func (c *cluster) tailnets() []string {
	named := sets.New[string]()
	for _, e := range c.exposures {
		named.Insert(e.Spec.Tailnet)
	}
	for _, stored := range c.fleets {
		named.Insert(stored.ledger.Tailnet)
	}
	return sets.List(named)
}

var (
	errNoDevices    = errors.New("it lists no device")
	errOtherTailnet = errors.New("it lists none of the devices in use, so the credential may be for another tailnet")
)

// checkListing tests a listing against the devices that are known to be in
// use. It returns those that it lacks: unless they are gone, it is partial.
func (c *cluster) checkListing(listed listing) (missing []string, err error) {
	if len(listed.devices) == 0 {
		return nil, errNoDevices
	}
	expected := sets.New[string]()
	for name, stored := range c.fleets {
		for _, record := range stored.ledger.Devices {
			if stored.ledger.Tailnet == listed.tailnet && !record.Dead && c.runs(name) {
				expected.Insert(record.ID)
			}
		}
	}
	lacking := expected.Clone()
	for _, device := range listed.devices {
		lacking.Delete(device.ID)
	}
	if expected.Len() > 0 && lacking.Len() == expected.Len() {
		return nil, errOtherTailnet
	}
	return sets.List(lacking), nil
}

// runs reports whether a ProxyGroup, a PeerRelay or an Exposure asks for the fleet.
func (c *cluster) runs(fleet string) bool {
	switch parent := c.fleets[fleet].parent; parent.Type {
	case names.ParentProxyGroup:
		return c.groups.Has(fleet)
	case names.ParentPeerRelay:
		return c.relays.Has(parent.Name)
	}
	return c.exposures[fleet] != nil
}

// strayCertificates are the certificate Secrets whose Exposure is gone. One
// that names no Exposure was not made for one.
func (c *cluster) strayCertificates() []debris {
	var found []debris
	for _, secret := range c.certificates {
		exposure, parent := secret.Annotations[render.AnnotationExposure], parentIn(secret.Labels)
		_, awaited := c.unplaced[parent]
		if parent.Type == names.ParentProxyGroup {
			awaited = c.groups.Has(parent.Name)
		}
		if exposure != "" && c.exposures[exposure] == nil && knownParents.Has(parent.Type) && !awaited {
			found = append(found, debris{kind: kindCertificate, name: secret.Name, uid: string(secret.UID), parent: parent})
		}
	}
	return found
}

// awaitsAddress reports whether an object waits for a group. Any address may be the one that it will ask for.
func (c *cluster) awaitsAddress() bool {
	return slices.Contains(slices.Collect(maps.Values(c.unplaced)), true)
}

// strayRecords are the records of routed addresses whose Exposure is gone.
func (c *cluster) strayRecords() []debris {
	if c.awaitsAddress() {
		return nil
	}
	var found []debris
	for _, cm := range c.records {
		if c.exposures[exposureOf(cm)] == nil {
			found = append(found, debris{kind: kindRecord, name: cm.Name, uid: string(cm.UID)})
		}
	}
	return found
}

// strayIn is the debris that belongs to one tailnet.
func (c *cluster) strayIn(listed listing, us identity) []debris {
	found := slices.Concat(c.strayFleets(listed), c.strayAddresses(listed, us), c.strayKeys(listed, us), c.strayDevices(listed, us))
	for i := range found {
		found[i].tailnet = listed.tailnet
	}
	return found
}

func (c *cluster) strayFleets(listed listing) []debris {
	var found []debris
	for name, stored := range c.fleets {
		_, awaited := c.unplaced[stored.parent]
		if stored.ledger.Tailnet == listed.tailnet && !stored.unknown && stored.ledger.Kept == "" && !c.runs(name) && !awaited {
			found = append(found, debris{kind: kindFleet, name: name, parent: stored.parent})
		}
	}
	return found
}

// strayAddresses are those that list us as an owner for no Exposure. Two
// Tailnet resources can lead to one tailnet, so a name is wanted in all. An
// exclusive entry is wanted while its ProxyGroup exists, and by no namesake.
func (c *cluster) strayAddresses(listed listing, us identity) []debris {
	if c.awaitsAddress() {
		return nil
	}
	wanted, holders := sets.New[string](), c.groupUIDs.Clone()
	for _, e := range c.exposures {
		if e.Spec.Shared != nil {
			wanted.Insert(e.Spec.Shared.Hostname)
			holders.Insert(e.Spec.Source.UID)
		}
	}
	var found []debris
	for _, address := range listed.addresses {
		for _, owner := range address.Owners {
			holder, ours := tailnet.HolderIn(owner, us.id)
			if ours && (holder == "" && !wanted.Has(address.Name) || holder != "" && !holders.Has(types.UID(holder))) {
				found = append(found, debris{kind: kindAddress, name: address.Name, owner: owner})
			}
		}
	}
	return found
}

func (c *cluster) strayKeys(listed listing, us identity) []debris {
	held := sets.New[string]()
	for replica, holds := range c.replicas {
		if holds {
			held.Insert(us.describeKey(replica))
		}
	}
	var found []debris
	for _, key := range listed.keys {
		if strings.HasPrefix(key.Description, us.keyPrefix) && !held.Has(key.Description) {
			found = append(found, debris{kind: kindKey, name: key.ID})
		}
	}
	return found
}

func (c *cluster) strayDevices(listed listing, us identity) []debris {
	if len(c.unreadable) > 0 {
		return nil
	}
	var found []debris
	for _, device := range listed.devices {
		if us.tag != "" && slices.Contains(device.Tags, us.tag) && device.Offline() && !c.devices.Has(device.ID) {
			found = append(found, debris{kind: kindDevice, name: device.ID})
		}
	}
	return found
}
