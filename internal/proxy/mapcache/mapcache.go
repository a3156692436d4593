// Package mapcache keeps a device's last network map, for a restart while the control plane is away.
//
// A file in the Pod's scratch directory follows the map, and serves the next container. A device
// that stops copies it to its state Secret, where it stays until the next Pod has reached the control plane.
package mapcache

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/state"
)

// Cache is for one goroutine at a time.
type Cache struct {
	// path is the file, whose time of modification is the Entry's Heard.
	path   string
	secret *state.Secret
	// failing is true from a failed save until one works.
	failing bool
}

// Open gives a device's Cache.
func Open(path string, secret *state.Secret, pod types.UID) *Cache {
	c := &Cache{path: path, secret: secret}
	// A device that has run elsewhere since may have been given a narrower policy there.
	if lastPod(secret) != string(pod) {
		c.removeFile()
	}
	return c
}

// Load gives the Entry that the device may use, or nil.
func (c *Cache) Load(device state.Identity) *Entry {
	e, err := c.read()
	if err == nil && string(e.Map.SelfNode.StableID()) == device.NodeID && e.Map.MachineKey.String() == device.MachineKey &&
		Allowed(&e.Map, e.Heard) {
		return e
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("ignoring the cached network map", "error", err)
	}
	c.Discard()
	return nil
}

// read prefers the file, which is never the older.
func (c *Cache) read() (*Entry, error) {
	info, statErr := os.Stat(c.path)
	packed, readErr := os.ReadFile(c.path)
	missing := errors.Join(statErr, readErr)
	if missing != nil {
		var handed bool
		if packed, handed = c.secret.Get(wire.KeyNetworkMap); !handed {
			return nil, missing
		}
	}
	e, err := decode(packed)
	if err != nil {
		return nil, err
	}
	if e.HandedOver = missing != nil; !e.HandedOver {
		e.Heard = info.ModTime()
	} else if e.Pod != lastPod(c.secret) {
		return nil, errors.New("the device has run in another Pod since")
	}
	return e, nil
}

func lastPod(secret *state.Secret) string {
	uid, _ := secret.Get(wire.KeyPodUID)
	return string(uid)
}

// Save replaces the file in one step. If that fails nothing is kept, as what was may be wider.
func (c *Cache) Save(e Entry) {
	next := c.path + ".next"
	packed, err := e.encode()
	if err == nil {
		err = errors.Join(os.WriteFile(next, packed, 0o600), os.Chtimes(next, e.Heard, e.Heard))
	}
	if err == nil {
		err = os.Rename(next, c.path)
	}
	if err != nil {
		_ = os.Remove(next) // It may not exist.
		c.Discard()
		if !c.failing {
			slog.Warn("keeping no network map, so a restart will wait for the control plane", "error", err)
		}
	}
	c.failing = err != nil
}

// Confirm says that the control plane stands by the saved map at this time.
func (c *Cache) Confirm(heard time.Time) {
	_ = os.Chtimes(c.path, heard, heard) // Without it the map only seems older.
}

// HandOver puts the saved map into the state Secret.
func (c *Cache) HandOver() {
	if e, err := c.read(); err == nil {
		e.Pod = lastPod(c.secret)
		if packed, err := e.encode(); err == nil {
			c.secret.Set(map[string][]byte{wire.KeyNetworkMap: packed})
		}
	}
}

// Discard leaves no map for a restart.
func (c *Cache) Discard() {
	c.removeFile()
	c.EndHandover()
}

func (c *Cache) removeFile() {
	if err := os.Remove(c.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("cannot remove the cached network map", "error", err)
	}
}

// Inherited reports whether the Secret still has the map that an earlier Pod handed over. Any goroutine may call it.
func (c *Cache) Inherited() bool {
	_, handed := c.secret.Get(wire.KeyNetworkMap)
	return handed
}

// EndHandover takes that map out of the Secret.
func (c *Cache) EndHandover() {
	if c.Inherited() {
		c.secret.Set(map[string][]byte{wire.KeyNetworkMap: nil})
	}
}
