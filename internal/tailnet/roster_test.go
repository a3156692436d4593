package tailnet

import (
	"context"
	"fmt"
	"slices"
	"testing"
)

// directory is a tailnet that counts the calls to it, and the devices in its replies.
type directory struct {
	devices        []Device
	ignoresFilters bool
	lookUpErr      error
	calls, sent    int
}

func (d *directory) add(n int, tags func(i int) []string) []Device {
	for i := range n {
		d.devices = append(d.devices, Device{ID: fmt.Sprint("n", len(d.devices)), Tags: tags(i)})
	}
	return d.devices[len(d.devices)-n:]
}

func (d *directory) find(_ context.Context, filter DeviceFilter) ([]Device, error) {
	listed := slices.DeleteFunc(slices.Clone(d.devices), func(device Device) bool {
		return !d.ignoresFilters && filter.Tag != "" && !slices.Contains(device.Tags, filter.Tag)
	})
	d.calls, d.sent = d.calls+1, d.sent+len(listed)
	return listed, nil
}

func (d *directory) lookUp(_ context.Context, id string) (Device, error) {
	d.calls, d.sent = d.calls+1, d.sent+1
	if i := slices.IndexFunc(d.devices, func(device Device) bool { return device.ID == id }); i >= 0 {
		return d.devices[i], d.lookUpErr
	}
	return Device{}, &Error{Kind: NotFound}
}

func tagged(tags ...string) func(int) []string { return func(int) []string { return tags } }

func TestWhatARoundCosts(t *testing.T) {
	ownTag := func(i int) []string { return []string{fmt.Sprint("tag:app", i)} }
	for name, tt := range map[string]struct {
		ours           int
		tags, others   func(int) []string
		ignoresFilters bool
		calls, sent    int
	}{
		"a tag of ours":                  {20, tagged("tag:k8s"), tagged(), false, 1, 20},
		"a tag in common":                {20, func(i int) []string { return append(ownTag(i), "tag:k8s") }, tagged(), false, 1, 20},
		"a tag for each":                 {20, ownTag, tagged(), false, 20, 20},
		"too many tags":                  {60, ownTag, tagged(), false, 1, 1060},
		"a tag that all have":            {20, tagged("tag:k8s"), tagged("tag:k8s"), false, 20, 20},
		"too many to look up":            {60, tagged("tag:k8s"), tagged("tag:k8s"), false, 1, 1060},
		"a second tag that only we have": {20, tagged("tag:k8s", "tag:ours"), tagged("tag:k8s"), false, 1, 20},
		"a server that does not filter":  {20, tagged("tag:k8s"), tagged(), true, 20, 20},
	} {
		d := &directory{ignoresFilters: tt.ignoresFilters}
		r := newRoster(d.find, d.lookUp)
		for _, device := range d.add(tt.ours, tt.tags) {
			r.follow(device)
		}
		d.add(1000, tt.others)
		for range 2 {
			d.calls, d.sent = 0, 0
			if listed, err := r.list(t.Context()); err != nil || len(listed) < tt.ours {
				t.Fatalf("%s: got %d devices, %v", name, len(listed), err)
			}
		}
		if d.calls != tt.calls || d.sent != tt.sent {
			t.Errorf("%s: %d calls brought %d devices, want %d and %d", name, d.calls, d.sent, tt.calls, tt.sent)
		}
	}
}

func TestADeviceLeavesTheRosterOnlyOnTheControlPlanesWord(t *testing.T) {
	d := &directory{}
	r := newRoster(d.find, d.lookUp)
	r.follow(d.add(1, tagged("tag:k8s"))[0])
	d.devices[0].Tags, d.lookUpErr = []string{"tag:other"}, errDown
	if listed, err := r.list(t.Context()); err == nil {
		t.Errorf("while a retagged device cannot be looked up, the round gives %v", listed)
	}
	d.lookUpErr = nil
	if listed, err := r.list(t.Context()); err != nil || len(listed) != 1 || listed[0].Tags[0] != "tag:other" {
		t.Errorf("after a retagging, the round gives %v, %v", listed, err)
	}
	d.devices = nil
	if listed, err := r.list(t.Context()); err != nil || len(listed) > 0 || len(r.followed) > 0 {
		t.Errorf("after its deletion, the round gives %v, %v, and follows %v", listed, err, r.followed)
	}
}

func TestAFollowedTagIsListedWhoeverHasIt(t *testing.T) {
	d := &directory{}
	d.add(100, tagged("tag:cluster"))
	r := newRoster(d.find, d.lookUp)
	r.followTag("tag:cluster")
	for range 2 {
		if listed, err := r.list(t.Context()); err != nil || len(listed) != 100 {
			t.Errorf("got %d devices, %v", len(listed), err)
		}
	}
}
