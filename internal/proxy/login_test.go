package proxy

import (
	"errors"
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/control/model"
)

func (p *pod) awaitState(what string, condition func(data map[string][]byte) bool) {
	p.t.Helper()
	p.eventually(what, func() error { return expect(condition(p.secret(p.opts.Pod).Data), "something else") })
}

func (p *pod) awaitReissue(refused string) {
	p.t.Helper()
	p.awaitState("it asks for a key", func(data map[string][]byte) bool {
		value, asked := data[wire.KeyReissue]
		return asked && string(value) == refused
	})
}

// awaitStored waits until the state Secret describes the device, and asks for nothing.
func (p *pod) awaitStored(device wire.Device) {
	p.t.Helper()
	p.awaitState("the device is stored", func(data map[string][]byte) bool {
		_, asked := data[wire.KeyReissue]
		return !asked && data[wire.KeyNetworkMap] == nil && wire.NodeID(&corev1.Secret{Data: data}) == device.ID &&
			len(data[string(data[wire.KeyCurrentProfile])]) > 0 &&
			string(data[wire.KeyDeviceID]) == device.ID && string(data[wire.KeyDeviceFQDN]) == device.FQDN+"." &&
			string(data[wire.KeyPodUID]) == string(p.opts.PodUID)
	})
}

func (p *pod) awaitNewDevice(old wire.Device) {
	p.t.Helper()
	device := p.await("it has a new device", func(r wire.Report) bool { return r.Device.Running && r.Device.ID != old.ID }).Device
	p.awaitStored(device)
	if device.FQDN != old.FQDN {
		p.t.Errorf("the new device is called %s, not %s", device.FQDN, old.FQDN)
	}
}

func TestIdentitySurvivesARestartAndALostSecret(t *testing.T) {
	w := newWorld(t)
	p := w.newPod("edge", 0, false).start()
	device := p.awaitRunning()
	p.awaitStored(device)
	p.configure(func(c *wire.Config) { c.Node.AuthKey = "" })

	w.remove(w.secret(p.opts.Pod))
	w.create(&corev1.Secret{ObjectMeta: w.meta(p.opts.Pod)})
	p.awaitStored(device)
	before := w.secret(p.opts.Pod).Data

	p.stop()
	if again := p.start().awaitRunning(); again.ID != device.ID {
		t.Errorf("it came back as %s, not %s", again.ID, device.ID)
	}
	p.awaitStored(device)
	after := w.secret(p.opts.Pod).Data
	if !maps.EqualFunc(before, after, func(a, b []byte) bool { return string(a) == string(b) || string(b) == string(p.opts.PodUID) }) {
		t.Error("the restart changed more than the Pod's UID")
	}
}

func TestConfigAppliesLive(t *testing.T) {
	w := newWorld(t)
	p := w.newPod("edge", 0, false).start()
	id := p.awaitRunning().ID
	p.configure(func(c *wire.Config) { c.Node.Hostname = "renamed" })
	p.awaitStored(p.await("it is renamed", func(r wire.Report) bool {
		return r.Device.ID == id && r.Device.FQDN == "renamed."+w.control.Domain()
	}).Device)
}

func TestRefusedKeyIsReplaced(t *testing.T) {
	w := newWorld(t)
	p := w.newPod("edge", 0, true)
	w.check(w.control.SpendKey(p.config.Node.AuthKey))
	if said := p.start().awaitDeviceProblem("AuthKeyRefused").Problem.Message; !strings.Contains(said, "invalid key") {
		t.Errorf("the report lacks the control plane's text: %s", said)
	}
	p.awaitReissue(p.config.Node.AuthKey)

	p.configure(func(c *wire.Config) { c.Node.AuthKey = w.key(proxyTag) })
	p.awaitStored(p.awaitRunning())
	if devices := w.control.Devices(); len(devices) != 1 {
		t.Errorf("got %d devices, want 1", len(devices))
	}
}

func TestExpiredLoginIsReplaced(t *testing.T) {
	for name, whileStopped := range map[string]bool{"while running": false, "while stopped": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			p := w.newPod("edge", 0, false).start()
			old := p.awaitRunning()
			p.configure(func(c *wire.Config) { c.Node.AuthKey = "" })
			if whileStopped {
				p.stop()
			}
			w.check(w.control.ExpireDevice(old.ID))
			if whileStopped {
				p.start()
			}
			if !p.awaitDeviceProblem("LoginExpired").LoggedOut {
				t.Error("the report does not say that the control plane has ended the login")
			}
			p.awaitReissue("")

			w.check(w.control.DeleteDevice(old.ID))
			p.configure(func(c *wire.Config) { c.Node.AuthKey = w.key(proxyTag) })
			p.awaitNewDevice(old)
		})
	}
}

func TestRevokedDeviceLogsInAfresh(t *testing.T) {
	w := newWorld(t)
	p := w.newPod("edge", 0, false).start()
	old := p.awaitRunning()
	w.check(w.control.DeleteDevice(old.ID))
	p.configure(func(c *wire.Config) { c.Node.AuthKey, c.Settings.Revoked = "", old.ID })
	p.awaitDeviceProblem("WaitingForAuthKey")
	p.awaitState("the identity is gone", func(data map[string][]byte) bool { return wire.NodeID(&corev1.Secret{Data: data}) == "" })

	p.configure(func(c *wire.Config) { c.Node.AuthKey = w.key(proxyTag) })
	p.awaitNewDevice(old)
}

func TestDeviceThatOnlySharesTheRevokedIDStays(t *testing.T) {
	w := newWorld(t)
	p := w.newPod("edge", 0, false).start()
	old := p.awaitRunning()
	// The new name shows that the config has been applied.
	p.configure(func(c *wire.Config) {
		c.Node.AuthKey, c.Node.Hostname, c.Settings.Revoked, c.Settings.RevokedKey = "", "renamed", old.ID, "mkey:01"
	})
	p.await("the same device under its new name", func(r wire.Report) bool {
		return r.Device.ID == old.ID && strings.HasPrefix(r.Device.FQDN, "renamed.")
	})

	machineKey := wire.MachineKey(p.secret(p.opts.Pod))
	p.configure(func(c *wire.Config) { c.Settings.Revoked, c.Settings.RevokedKey = old.ID, machineKey })
	p.awaitDeviceProblem("WaitingForAuthKey")
}

// The library's stack can queue 512 packets, and closing it sends one for each connection.
func TestDeviceLogsInAfreshWithMoreConnectionsThanItsStackCanQueue(t *testing.T) {
	w := newWorld(t)
	p, backend := w.newPod("db", 0, true).start(), w.echoServer()
	e := w.expose("db", towlinev1.ExposureSpec{Fleet: "db", Device: &towlinev1.Device{}, Forward: forwardTo(7, backend)})
	old := p.awaitServing(e).Device
	addr := netip.MustParseAddr(old.Addresses[0])
	// The clients have the same library, so each must stay under that number.
	for _, hostname := range []string{"first", "second"} {
		user := w.newLaptop(hostname)
		user.awaitEcho(addr, 7)
		for range 350 {
			conn, err := user.dial(t.Context(), "tcp", netip.AddrPortFrom(addr, 7).String())
			w.check(err)
			w.check(echoes(conn))
		}
	}

	w.check(w.control.DeleteDevice(old.ID))
	p.configure(func(c *wire.Config) { c.Node.AuthKey, c.Settings.Revoked = w.key(proxyTag), old.ID })
	p.awaitNewDevice(old)
}

// awaitLoginProblem waits until the report repeats what the control plane said, and checks that no key is asked for.
func (p *pod) awaitLoginProblem(reason, text string) {
	p.t.Helper()
	p.await(reason+" with "+text, func(r wire.Report) bool {
		if _, asked := p.secret(p.opts.Pod).Data[wire.KeyReissue]; asked || r.Device.LoggedOut {
			p.t.Fatalf("it asks for a new key, and reports %+v", r.Device.Problem)
		}
		return string(reasonOf(r.Device.Problem)) == reason && strings.Contains(r.Device.Problem.Message, text)
	})
}

func TestFailingControlPlaneIsNoReasonToAskForAKey(t *testing.T) {
	for name, tt := range map[string]struct {
		fault        control.Fault
		reason, text string
	}{
		"rate limit":         {control.LimitRegistrations("edge-0", time.Second), "LoginRateLimited", "retry after 1s"},
		"error in the reply": {control.FailRegistrations("edge-0", "database is locked"), "LoginFailing", "database is locked"},
		"server error":       {control.Fault{Path: "/machine/register", Status: 503, Message: "overloaded"}, "LoginFailing", "overloaded"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			p := w.newPod("edge", 0, false)
			for range 2 { // with a key, then with an identity
				fault := w.control.Inject(tt.fault)
				p.start().awaitLoginProblem(tt.reason, tt.text)
				fault.Remove()
				p.awaitStored(p.awaitRunning())
				p.crash()
			}
			if devices := w.control.Devices(); len(devices) != 1 {
				t.Errorf("got %d devices, want 1", len(devices))
			}
		})
	}
}

func TestRetryAfterIsHonouredAtRegistration(t *testing.T) {
	const pause = 2 * time.Second
	w := newWorld(t)
	p := w.newPod("edge", 0, false)
	for range 2 { // with a key, then with an identity
		limit, calls := control.LimitRegistrations("edge-0", pause), make(chan time.Time, 100)
		limit.Before = func(call control.Call) { calls <- call.Time }
		fault := w.control.Inject(limit)
		p.start().awaitLoginProblem("LoginRateLimited", "rate limited")
		p.configure(func(c *wire.Config) { c.Node.AcceptRoutes = !c.Node.AcceptRoutes })
		// At its start the library may send one request that it gives up at once.
		w.eventually("it has tried again", func() error { return expect(len(calls) >= 3, len(calls)) })
		if _, second, third := <-calls, <-calls, <-calls; third.Sub(second) < pause {
			t.Errorf("it tried again after %s", third.Sub(second))
		}
		fault.Remove()
		p.awaitStored(p.awaitRunning())
		p.crash()
	}
}

func TestKeyThatMeetsAnUnknownErrorForLongIsReplaced(t *testing.T) {
	w := newWorld(t)
	p := w.newPod("edge", 0, false)
	p.opts.Scale = testScale / 4
	w.control.Inject(control.FailRegistrations("edge-0", "no use: "+p.config.Node.AuthKey))
	p.start().awaitReissue(p.config.Node.AuthKey)
	if said := p.awaitDeviceProblem("AuthKeyRefused").Problem.Message; !strings.Contains(said, "no use: [auth key]") {
		t.Errorf("the report says %q", said)
	}
}

// An earlier release asked for a key on any error, and the spent key then stayed in the config.
func TestLeftoverRequestForAKeyCostsNoIdentity(t *testing.T) {
	w := newWorld(t)
	p := w.newPod("edge", 0, false).start()
	device := p.awaitRunning()
	p.awaitStored(device)
	p.stop()
	state := w.secret(p.opts.Pod)
	w.edit(state, func() { state.Data[wire.KeyReissue] = []byte{} })
	if again := p.start().awaitRunning(); again.ID != device.ID {
		t.Errorf("it came back as %s, not %s", again.ID, device.ID)
	}
	p.awaitStored(device)
}

func TestKeyWithoutItsServerIsNotUsed(t *testing.T) {
	// A second control plane on loopback stands in for the library's default one.
	other, err := control.Start(control.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = other.Close() })
	t.Setenv("TS_CONTROL_URL", other.URL())
	strayed := other.Inject(control.Fault{Path: "/machine/register"})

	w := newSerialWorld(t)
	p := w.newPod("edge", 0, false)
	p.configure(func(c *wire.Config) { c.Node.ServerURL = "" })
	p.start().await("it waits, or has tried the key", func(r wire.Report) bool {
		return reasonOf(r.Device.Problem) == "WaitingForAuthKey" || strayed.Hits() > 0
	})
	if strayed.Hits() > 0 {
		t.Fatal("the key went to a control plane that its config does not name")
	}
	p.configure(func(c *wire.Config) { c.Node.ServerURL = w.control.URL() })
	p.awaitRunning()
}

func TestLoginIsKeptUntilTheAPIServerReturns(t *testing.T) {
	w := newWorld(t)
	w.control.SetOutage(true)
	p := w.newPod("edge", 0, false).start()
	p.awaitState("the machine key is stored", func(data map[string][]byte) bool { return len(data[wire.KeyMachineKey]) > 0 })
	p.apiDown.Store(true)
	w.control.SetOutage(false)
	w.eventually("the device has an address", func() error { return p.probe(wire.PathHealth, 200, "ok") })
	p.apiDown.Store(false)
	p.awaitStored(p.awaitRunning())
}

func TestTailnetsDemandsAreReported(t *testing.T) {
	w := newWorld(t)
	p := w.newPod("edge", 0, false).start()
	id := p.awaitRunning().ID

	w.check(w.control.AuthorizeDevice(id, false))
	p.awaitDeviceProblem("DeviceNotApproved")
	w.check(errors.Join(p.probe(wire.PathReady, 503, "not approved"), w.control.AuthorizeDevice(id, true)))
	p.awaitRunning()

	w.check(w.control.EditPolicy(func(policy *control.Policy) {
		policy.NodeAttrs = []control.NodeAttr{{Targets: []string{model.Anyone},
			Caps: tailcfg.NodeCapMap{tailcfg.CapabilityDataPlaneAuditLogs: nil}}}
	}))
	p.awaitDeviceProblem("LogUploadRequired")
	w.check(w.control.EditPolicy(func(policy *control.Policy) { policy.NodeAttrs = nil }))
	if again := p.awaitRunning(); again.ID != id {
		t.Errorf("it came back as %s, not %s", again.ID, id)
	}
}
