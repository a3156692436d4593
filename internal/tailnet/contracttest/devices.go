package contracttest

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// KeyLifetime is short, as a crash can leave a key behind.
const KeyLifetime = 10 * time.Minute

// Route is reserved for documentation, so no traffic follows it.
var Route = netip.MustParsePrefix("192.0.2.0/24")

func (r *run) keys() []tailnet.Key {
	return own(r, r.Plane.Keys, func(k tailnet.Key) string { return k.Description })
}

func (r *run) devices() []tailnet.Device { return own(r, r.Plane.Devices, deviceName) }

func deviceName(d tailnet.Device) string { return d.Name }

func (r *run) device(id string) tailnet.Device {
	device, err := r.Plane.Device(r.ctx, id)
	r.must(err)
	return device
}

func (r *run) addDevice(name string, advertised ...netip.Prefix) string {
	id, err := r.AddDevice(r.ctx, r.Prefix+name, advertised...)
	r.must(err)
	return id
}

func keyLifecycle(r *run) {
	asked := time.Now()
	key, err := r.Plane.MintKey(r.ctx, tailnet.KeyRequest{Tags: []string{r.Tag}, Description: r.Prefix + "web 0", Lifetime: KeyLifetime})
	r.must(err)
	if made := key.Expires.Add(-KeyLifetime); key.ID == "" || key.Secret == "" ||
		made.Before(asked.Add(-time.Minute)) || time.Until(made) > time.Minute {
		r.failf("key %+v lacks an ID, a secret or the lifetime asked for", key)
	}
	key.Secret = ""
	wantEqual(r, "keys", r.keys(), []tailnet.Key{key})

	r.must(r.Plane.DeleteKey(r.ctx, key.ID))
	r.must(r.Plane.DeleteKey(r.ctx, key.ID))
	wantEqual(r, "keys after deletion", r.keys(), nil)
}

func malformedTag(r *run) {
	tags := []string{"not-a-tag"}
	_, mintErr := r.Plane.MintKey(r.ctx, tailnet.KeyRequest{Tags: tags, Description: r.Prefix + "web 0", Lifetime: KeyLifetime})
	for _, err := range []error{mintErr, r.Plane.RetagDevice(r.ctx, r.addDevice("web"), tags)} {
		r.wantKind("a call with a malformed tag", err, tailnet.Invalid)
		if err != nil && !strings.Contains(err.Error(), tags[0]) {
			r.failf("%q does not name the tag", err)
		}
	}
}

func deviceLifecycle(r *run) {
	id := r.addDevice("web")
	device := r.device(id)
	if len(device.Addresses) == 0 || !device.Addresses[0].Is4() || !strings.HasPrefix(device.MachineKey, "mkey:") {
		r.failf("device %+v lacks its IPv4 address or machine key", device)
	}
	want := tailnet.Device{ID: id, Name: r.Prefix + "web", Domain: device.Domain, MachineKey: device.MachineKey,
		Addresses: device.Addresses, Tags: []string{r.Tag}, Authorized: true,
		OnlineUnknown: device.OnlineUnknown, RoutesUnknown: device.RoutesUnknown}
	wantEqual(r, "device", device, want)

	want.Name, want.Tags = r.Prefix+"shop", []string{r.OtherTag}
	r.must(r.Plane.RenameDevice(r.ctx, id, want.Name))
	r.must(r.Plane.RetagDevice(r.ctx, id, want.Tags))
	wantEqual(r, "devices", r.devices(), []tailnet.Device{want})
	if finder, finds := r.Plane.(tailnet.DeviceFinder); finds {
		for _, filter := range []tailnet.DeviceFilter{{Tag: r.OtherTag}, {FQDN: strings.TrimSuffix(want.Name+"."+want.Domain, ".")}} {
			find := func(ctx context.Context) ([]tailnet.Device, error) { return finder.FindDevices(ctx, filter) }
			wantEqual(r, fmt.Sprintf("devices with %+v", filter), own(r, find, deviceName), []tailnet.Device{want})
		}
	}

	r.must(r.Plane.DeleteDevice(r.ctx, id))
	r.must(r.Plane.DeleteDevice(r.ctx, id))
	_, err := r.Plane.Device(r.ctx, id)
	r.wantKind("reading a deleted device", err, tailnet.NotFound)
	r.wantKind("renaming a deleted device", r.Plane.RenameDevice(r.ctx, id, r.Prefix+"gone"), tailnet.NotFound)
	r.wantKind("retagging a deleted device", r.Plane.RetagDevice(r.ctx, id, want.Tags), tailnet.NotFound)
	wantEqual(r, "devices after deletion", r.devices(), nil)
}

func deviceExpiry(r *run) {
	id := r.addDevice("web")
	r.must(r.ExpireDevice(r.ctx, id))
	device := r.device(id)
	wantEqual(r, "expired", device.Expired, true)
	wantEqual(r, "devices", r.devices(), []tailnet.Device{device})
}

func deviceRoutes(r *run) {
	id := r.addDevice("router")
	r.must(r.ApproveRoute(r.ctx, id, Route))
	device := r.device(id)
	wantEqual(r, "approved routes", device.ApprovedRoutes, []netip.Prefix{Route})
	wantEqual(r, "devices", r.devices(), []tailnet.Device{device})
}
