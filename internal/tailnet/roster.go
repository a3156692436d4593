package tailnet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// maxCalls is the most listings in a round, and the most look-ups that may stand in for one listing.
	maxCalls = 50
	// fewStrangers, and two more for each of ours, is how many others' devices a listing by tag may bring along.
	fewStrangers = 30
)

// roster lists the devices that the operator follows, without the rest of the
// tailnet. It lists them by tag, and asks by ID for each that this misses. So
// a device leaves it only when the control plane says that there is no such device.
// A nil roster follows nothing.
type roster struct {
	find   func(context.Context, DeviceFilter) ([]Device, error)
	lookUp func(context.Context, string) (Device, error)

	mu sync.Mutex
	// followed has each device's tags as last seen, by ID.
	followed map[string][]string
	// always is a tag that is listed whoever has it.
	always string
	// strangers has the IDs in each tag's latest listing that are not followed.
	strangers map[string]sets.Set[string]
}

func newRoster(find func(context.Context, DeviceFilter) ([]Device, error), lookUp func(context.Context, string) (Device, error)) *roster {
	return &roster{find: find, lookUp: lookUp, followed: map[string][]string{}, strangers: map[string]sets.Set[string]{}}
}

func (r *roster) follow(device Device) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.followed[device.ID]; !known {
		for _, ids := range r.strangers {
			ids.Delete(device.ID)
		}
	}
	r.followed[device.ID] = device.Tags
}

func (r *roster) followTag(tag string) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.always = tag
}

// list makes one round.
func (r *roster) list(ctx context.Context) ([]Device, error) {
	ids, tags := r.plan()
	found := map[string]Device{}
	for _, tag := range tags {
		listed, err := r.find(ctx, DeviceFilter{Tag: tag})
		if err != nil {
			return nil, err
		}
		r.noteStrangers(tag, listed)
		for _, device := range listed {
			found[device.ID] = device
		}
		if slices.ContainsFunc(listed, func(d Device) bool { return !slices.Contains(d.Tags, tag) }) {
			break // The server ignores filters, and so has listed them all.
		}
	}
	for _, id := range ids {
		device, listed := found[id]
		if !listed {
			var err error
			if device, err = r.lookUp(ctx, id); Is(err, NotFound) {
				r.forget(id)
				continue
			} else if err != nil {
				return nil, err
			}
			found[id] = device
		}
		r.follow(device)
	}
	return slices.Collect(maps.Values(found)), nil
}

// plan gives the devices to follow, and the tags that cover those which are worth listing. The tag "" lists everyone.
func (r *roster) plan() (ids, tags []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ours := map[string]int{}
	for _, tags := range r.followed {
		for _, tag := range tags {
			ours[tag]++
		}
	}
	crowded := func(tag string) bool {
		return ours[tag] <= maxCalls && len(r.strangers[tag]) > fewStrangers+2*ours[tag]
	}
	if r.always != "" {
		tags = []string{r.always}
	}
	ids = slices.Sorted(maps.Keys(r.followed))
	for _, id := range ids {
		usable := slices.DeleteFunc(slices.Clone(r.followed[id]), crowded)
		if len(usable) > 0 && !slices.ContainsFunc(r.followed[id], func(tag string) bool { return slices.Contains(tags, tag) }) {
			tags = append(tags, slices.MaxFunc(usable, func(a, b string) int { return cmp.Compare(ours[a], ours[b]) }))
		}
		if len(tags) > maxCalls {
			return ids, []string{""}
		}
	}
	return ids, tags
}

func (r *roster) noteStrangers(tag string, listed []Device) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.strangers[tag] = sets.New[string]()
	for _, device := range listed {
		if _, ours := r.followed[device.ID]; !ours {
			r.strangers[tag].Insert(device.ID)
		}
	}
}

func (r *roster) forget(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.followed, id)
}
