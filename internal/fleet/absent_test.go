package fleet

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
)

func TestADeviceThatMayBeOnlineIsKept(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"lost Secret":    (*world).loseState,
		"swapped Secret": func(w *world) { w.register("n2") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newStandalone(t).join()
			w.editDevice(func(d *tailnet.Device) { d.Online, d.OnlineUnknown = false, true })
			lose(w)
			w.pass()
			w.expectDevice(true)
		})
	}
}

func TestAnUntoldNameOrTagsAreNotCorrectedOverAndOver(t *testing.T) {
	w := newStandalone(t).join()
	w.editDevice(func(d *tailnet.Device) { d.Name, d.Tags = "", nil })
	if shown := w.ensure(); shown != nil || w.plane.retags != 1 {
		t.Errorf("after %d retags, the object shows %+v", w.plane.retags, shown)
	}
	w.spec.Tags = []string{"tag:other"}
	if w.pass(); w.plane.retags != 2 {
		t.Errorf("other tags made it %d retags", w.plane.retags)
	}
}

func TestAKeyIsMintedWhereKeysCannotBeListed(t *testing.T) {
	for kind, atOnce := range map[tailnet.Kind]int{tailnet.Forbidden: 1, tailnet.Unavailable: 0} {
		synctest.Test(t, func(t *testing.T) {
			w := newStandalone(t)
			w.plane.keysErr = &tailnet.Error{Kind: kind, Message: "no listing"}
			if w.pass(); w.plane.minted != atOnce {
				t.Errorf("%s: %d keys at once, want %d", kind, w.plane.minted, atOnce)
			}
			time.Sleep(time.Minute)
			if w.pass(); w.plane.minted != 1 {
				t.Errorf("%s: %d keys after a minute", kind, w.plane.minted)
			}
		})
	}
}

func TestADeviceIsRemovedWhereKeysCannotBeListed(t *testing.T) {
	for _, kind := range []tailnet.Kind{tailnet.Forbidden, tailnet.Unavailable} {
		synctest.Test(t, func(t *testing.T) {
			w := newStandalone(t)
			w.pass()
			w.register("n1")
			w.pass()
			w.plane.keysErr = &tailnet.Error{Kind: kind, Message: "no listing"}
			var err error
			for range 4 {
				err = w.manager.Teardown(t.Context(), w.spec, "")
				time.Sleep(time.Minute)
			}
			if _, lookup := w.plane.Device(t.Context(), "n1"); err != nil || !tailnet.Is(lookup, tailnet.NotFound) {
				t.Errorf("%s: the teardown ends with %v, and a look for the device with %v", kind, err, lookup)
			}
		})
	}
}
