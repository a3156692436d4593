package tailnet

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// viewAge is how old a listing may grow before it is fetched again.
const viewAge = 10 * time.Second

const (
	// restFactor times what a listing took is the pause after it, so that a slow control plane is mostly left alone.
	restFactor = 4
	// longestRest times the View's maxAge bounds that pause.
	longestRest = 12
)

// firstListingLimit is how long after the first listing began readers wait for it.
const firstListingLimit = 5 * time.Second

// View is a listing that is refreshed in the background while it is in use,
// so that a slow control plane holds up no reader but the first.
type View[T any] struct {
	list   func(context.Context) ([]T, error)
	key    func(T) string
	maxAge time.Duration
	loaded chan struct{}

	mu    sync.Mutex
	items map[string]T
	// edited has the keys that Put and Drop touched during the listing under way, which may be older.
	edited   map[string]bool
	err      error
	began    time.Time
	fetched  time.Time
	rest     time.Duration
	fetching bool
	watcher  Watcher[T]
}

// Watcher hears of what a View learns. Its functions are called with no lock held, and must not block.
type Watcher[T any] struct {
	// Changed gets an item as it was before it changed or went. A new item is not announced.
	Changed func(before T)
	// Failed, which may be nil, is called for a listing that fails after one that did not.
	Failed func()
}

func (w Watcher[T]) tell(changed []T, failed bool) {
	if w.Changed != nil {
		for _, before := range changed {
			w.Changed(before)
		}
	}
	if failed && w.Failed != nil {
		w.Failed()
	}
}

// NewView returns a View over list.
func NewView[T any](list func(context.Context) ([]T, error), key func(T) string, maxAge time.Duration) *View[T] {
	return &View[T]{list: list, key: key, maxAge: maxAge, loaded: make(chan struct{}), items: map[string]T{}, edited: map[string]bool{}}
}

// Get returns the item as last seen, and the error of the latest listing.
func (v *View[T]) Get(ctx context.Context, key string) (item T, found bool, err error) {
	if err := v.await(ctx); err != nil {
		return item, false, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	item, found = v.items[key]
	return item, found, v.err
}

// Find is Get for any item that matches.
func (v *View[T]) Find(ctx context.Context, match func(T) bool) (item T, found bool, err error) {
	if err := v.await(ctx); err != nil {
		return item, false, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, candidate := range v.items {
		if match(candidate) {
			return candidate, true, v.err
		}
	}
	return item, false, v.err
}

// All is Get for every item, in no order.
func (v *View[T]) All(ctx context.Context) ([]T, error) {
	if err := v.await(ctx); err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Values(v.items)), v.err
}

// Len counts the items as last seen.
func (v *View[T]) Len() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.items)
}

// Watch sets the View's one Watcher. It hears of the control plane only while the View is read or refreshed.
func (v *View[T]) Watch(watcher Watcher[T]) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watcher = watcher
}

// Put records what a call of our own has just shown.
func (v *View[T]) Put(item T) {
	key := v.key(item)
	v.mu.Lock()
	before, had := v.items[key]
	v.items[key], v.edited[key] = item, true
	watcher := v.watcher
	v.mu.Unlock()
	if had && !reflect.DeepEqual(before, item) {
		watcher.tell([]T{before}, false)
	}
}

// Drop records that an item is gone, or no longer as it was seen. The Watcher
// is not told, or a step that drops an item to read it again would wake itself.
func (v *View[T]) Drop(key string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.items, key)
	v.edited[key] = true
}

// Refresh starts a listing if the last one is old. It does not wait for it.
func (v *View[T]) Refresh(ctx context.Context) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.fetching && time.Since(v.fetched) > max(v.maxAge, v.rest) {
		v.fetching = true
		clear(v.edited)
		go v.fetch(context.WithoutCancel(ctx))
	}
	if v.began.IsZero() {
		v.began = time.Now()
	}
}

func (v *View[T]) await(ctx context.Context) error {
	v.Refresh(ctx)
	v.mu.Lock()
	loaded, patience := !v.fetched.IsZero(), firstListingLimit-time.Since(v.began)
	v.mu.Unlock()
	if loaded {
		return nil
	}
	select {
	case <-v.loaded:
		return nil
	case <-time.After(patience):
		return &Error{Kind: Unavailable,
			Message: "the control plane has not answered yet; this is tried again, so look at the control plane's status if it lasts"}
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (v *View[T]) fetch(ctx context.Context) {
	start := time.Now()
	listed, err := v.list(ctx)
	v.mu.Lock()
	if v.fetched.IsZero() {
		close(v.loaded)
	}
	watcher, failed := v.watcher, err != nil && v.err == nil
	v.fetched, v.fetching, v.err = time.Now(), false, err
	var changed []T
	if v.rest = 0; err == nil {
		v.rest = min(restFactor*time.Since(start), longestRest*v.maxAge)
		changed = v.replace(listed)
	}
	v.mu.Unlock()
	watcher.tell(changed, failed)
}

// replace takes in a listing, and gives the items that it changes or removes, as they were.
func (v *View[T]) replace(listed []T) (changed []T) {
	items := make(map[string]T, len(listed))
	for _, item := range listed {
		if key := v.key(item); !v.edited[key] {
			items[key] = item
		}
	}
	for key, before := range v.items {
		if v.edited[key] {
			items[key] = before
		} else if now, kept := items[key]; !kept || !reflect.DeepEqual(before, now) {
			changed = append(changed, before)
		}
	}
	v.items = items
	return changed
}
