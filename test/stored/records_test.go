package stored

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"tailscale.com/ipn"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	fleetstate "github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/proxy/state"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/must"
)

var (
	static = []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:31000")}
	relay  = []netip.AddrPort{netip.MustParseAddrPort("192.0.2.2:41641")}
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{}, netip.Prefix{})); diff != "" {
		t.Errorf("%s, -want +got:\n%s", what, diff)
	}
}

// checkOpens reads each fixture, and wants the fixtures together to set every field.
func checkOpens[Object, Content any](t *testing.T, read func(*Object) (Content, error), wants map[string]Content) {
	t.Helper()
	for name, want := range wants {
		got, err := read(Read[Object](t, name))
		must.Succeed(t, err)
		same(t, name, got, want)
	}
	checkEveryFieldIsSet(t, slices.Collect(maps.Values(wants))...)
}

func TestConfigs(t *testing.T) {
	read := func(secret *corev1.Secret) (wire.Config, error) {
		config, _, err := wire.ReadConfig(secret)
		return config, err
	}
	checkOpens(t, read, map[string]wire.Config{
		"1/state":          {Node: wire.Node{Version: "alpha0", Hostname: "shop"}, Settings: wire.Settings{Replicas: 1}},
		"3/config":         {Node: wire.Node{Version: "alpha0"}, Settings: wire.Settings{Revoked: "2", RevokedKey: "mkey:01"}},
		"3/config-batched": {Node: wire.Node{Version: "alpha0"}, Settings: wire.Settings{BatchedMaps: true}},
		"3/config-relay":   {Node: wire.Node{Version: "alpha0"}, Settings: wire.Settings{LikelyRelay: 999}},
		"3/config-accounts": {
			Node: wire.Node{Version: "alpha0"}, Settings: wire.Settings{InstallACMEAccount: "MFkw", SharedACMEAccount: "0123456789ab"},
		},
		"1/config": {
			Node: wire.Node{
				Version: "alpha0", Hostname: "edge-0", ServerURL: "https://control.example", AcceptDNS: true, AcceptRoutes: true, Locked: true,
				AuthKey: "fixture-key", StaticEndpoints: static, RelayServerPort: 41641, RelayServerStaticEndpoints: relay,
			},
			Settings: wire.Settings{
				Revoked: "nOLD", Replicas: 2, ACMEDirectory: "https://acme.example/directory", ACMEStaging: true, NoACME: true, ControlCA: "PEM",
				Names:   wire.Names{Zone: "k8s.example.com", Address: netip.MustParseAddr("100.100.0.1"), Tailnet: "second"},
				Metrics: true, AccessLog: true, Debug: true, LogUpload: true,
			},
		},
	})
}

func TestReports(t *testing.T) {
	first := wire.Report{
		PodUID: "uid-pod", Draining: true,
		Device: wire.Device{
			Running: true, ID: "n1", FQDN: "edge-0.example.ts.net", Addresses: []string{"100.64.0.1", "fd7a:115c:a1e0::1"},
			StaticEndpoints: static, RelayEndpoints: relay, Problem: &towlinev1.Problem{Reason: "LoggedOut", Message: "the key expired"},
		},
		Exposures: map[string]wire.Entry{"shared.shop": {
			// An old proxy's report must go on confirming the Exposure that it was about.
			Revision: wire.Revision(Read[towlinev1.Exposure](t, "1/exposure-routes")), Serving: true,
			CertificateExpiry: time.Date(2027, 3, 25, 0, 0, 0, 0, time.UTC), NextOrder: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC),
			Problem: &towlinev1.Problem{Reason: "RateLimited", Message: "wait", Severity: towlinev1.Notice},
		}},
	}
	checkOpens(t, wire.ReadReport, map[string]wire.Report{
		"1/report": first, "1/report-compressed": first,
		"3/report": {PodUID: "uid-pod", Schema: 3, Exposures: map[string]wire.Entry{
			"ts-db": {Revision: "0a1b2c3d", Serving: true, Resolved: []netip.Addr{netip.MustParseAddr("192.0.2.10")}},
		}},
		"4/report-peers": {PodUID: "uid-pod", Schema: 4, Exposures: map[string]wire.Entry{
			"ts-hosts": {Revision: "0a1b2c3d", Peers: []string{"db-1.example.ts.net"}},
		}},
		"4/report-failing": {PodUID: "uid-pod", Schema: 4, Device: wire.Device{UplinkLost: true}, Exposures: map[string]wire.Entry{
			"shared.shop": {Revision: "0a1b2c3d", Failing: &wire.Failing{Cause: wire.CauseRefused, Partly: true, Others: 1, Total: true,
				Backend: wire.BackendPort{Namespace: "shop", Service: "api", Protocol: "TCP", Port: 80}}},
		}},
		"2/report": {PodUID: "uid-pod", Released: "r1", Exposures: map[string]wire.Entry{"ts-front": {Revision: "0a1b2c3d"}}},

		"3/report-relay":      {PodUID: "uid-pod", Device: wire.Device{ID: "n1", HomeRelay: 999}},
		"3/report-logged-out": {PodUID: "uid-pod", Device: wire.Device{ID: "n1", LoggedOut: true}},
	})
}

func TestLedgers(t *testing.T) {
	checkOpens(t, fleetstate.ReadLedger, map[string]fleetstate.Ledger{
		"1/ledger": {
			Tailnet: "second", Domain: "example.ts.net", FirstDomain: "first.ts.net", Kept: "blog", Stranded: true,
			Devices: map[int]fleetstate.Record{0: {ID: "n1", MachineKey: "mkey:01", Dead: true}, 1: {ID: "n2", CutOff: true}},
		},
		"3/ledger-owed": {Devices: map[int]fleetstate.Record{}, Owed: []fleetstate.Approval{
			{ID: "7", MachineKey: "mkey:01", Routes: []netip.Prefix{netip.MustParsePrefix("100.100.0.7/32")}},
		}},
		"2/ledger": {Devices: map[int]fleetstate.Record{}, Adopted: &fleetstate.Adoption{
			Devices:  map[string]fleetstate.Request{"n1": {Hostname: "edge-0", Tags: []string{"tag:k8s"}, Retag: true}},
			Served:   []towlinev1.Source{{Kind: towlinev1.SourceIngress, Namespace: "shop", Name: "web", UID: "uid-web"}},
			Recorder: "0a1b2c3d4e5f",
		}},
	})
}

func TestAddresses(t *testing.T) {
	want := render.Address{Exposure: "shared.shop.0a1b2c3d4e5f", Tailnet: "second", Addr: netip.MustParseAddr("100.100.0.7")}
	checkOpens(t, render.ReadAddress, map[string]render.Address{"3/address": want})
	if stored := Read[corev1.ConfigMap](t, "3/address"); !render.IsAddress(stored) || stored.Name != render.AddressRecord(want.Exposure) {
		t.Errorf("ConfigMap %s is not found again", stored.Name)
	}
}

func TestPeerServices(t *testing.T) {
	read := func(svc *corev1.Service) ([]wire.PeerPort, error) { return wire.PeerPortsOf(svc), nil }
	checkOpens(t, read, map[string][]wire.PeerPort{
		"4/peer-service": {{Peer: "db-1.example.ts.net", Protocol: corev1.ProtocolTCP, Port: 9100, PodPort: 11001}},
	})
}

func TestDNSRecords(t *testing.T) {
	read := func(cm *corev1.ConfigMap) (records wire.Records, err error) {
		err = json.Unmarshal([]byte(cm.Data[wire.RecordsKey]), &records)
		return records, err
	}
	checkOpens(t, read, map[string]wire.Records{"1/records": {
		Version: wire.RecordsVersion, IP4: map[string][]string{"db.example.ts.net": {"10.96.0.7"}},
		IP6: map[string][]string{"db.example.ts.net": {"fd00::7"}},
	}})
}

func TestAStateSecretKeepsItsIdentity(t *testing.T) {
	secret := Read[corev1.Secret](t, "1/state")
	store := state.NewStore(state.NewSecret(nil, secret))
	same(t, "the identity",
		[]string{wire.NodeID(secret), wire.MachineKey(secret), store.Identity().NodeID, store.Identity().ControlURL},
		[]string{"n1", "mkey:8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a", "n1", "https://control.example"})
	for key, stored := range map[ipn.StateKey]string{
		ipn.MachineKeyStateKey: "_machinekey", ipn.CurrentProfileStateKey: "_current-profile", ipn.KnownProfilesStateKey: "_profiles",
		"profile-ab12||_routeInfo": "profile-ab12___routeInfo",
	} {
		got, err := store.ReadState(key)
		must.Succeed(t, err)
		same(t, stored, got, secret.Data[stored])
	}
	for key, want := range map[string]string{
		wire.KeyDeviceID: "n1", wire.KeyDeviceFQDN: "shop.example.ts.net.", wire.KeyDeviceIPs: `["100.64.0.1","fd7a:115c:a1e0::1"]`,
		wire.KeyPodUID: "uid-pod", wire.KeyCapVersion: "131",
	} {
		same(t, key, string(secret.Data[key]), want)
	}
}

// A certificate under another name or hash would be ordered or copied again.
func TestCertificatesAreFoundAgain(t *testing.T) {
	e := Read[towlinev1.Exposure](t, "1/exposure-routes")
	for name, wanted := range map[string]*corev1.Secret{
		"1/certificate":      render.IssuedCertificate(e, e.Status.FQDN),
		"1/certificate-copy": render.CopiedCertificate(e, towlinev1.SecretRef{Namespace: e.Spec.Source.Namespace, Name: "shop-tls"}),
	} {
		secret := Read[corev1.Secret](t, name)
		same(t, name, wanted.Labels, secret.Labels)
		same(t, name,
			[]string{wanted.Name, secret.Annotations[render.AnnotationExposure], wire.CertificateHash(secret)},
			[]string{secret.Name, e.Name, e.Status.Certificates[0].Hash})
	}
}
