package sweep

import (
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

const namespace = "tailscale"

var us = identity{id: "us", tag: "tag:ours", keyPrefix: "towline us ", describeKey: func(replica string) string {
	return "towline us " + replica
}}

type objects = []client.Object

func fleetOf(parentType, name string) render.Fleet {
	f := render.Fleet{Install: render.Install{Namespace: namespace}, Name: name,
		Parent: render.Parent{Type: parentType, Namespace: "shop", Name: name}}
	if parentType == names.ParentProxyGroup {
		f.GroupType = tsv1.ProxyGroupTypeIngress
	}
	return f
}

func private(name string) render.Fleet { return fleetOf(names.ParentIngress, name) }
func grouped(name string) render.Fleet { return fleetOf(names.ParentProxyGroup, name) }

func ledger(f render.Fleet, l state.Ledger, ids ...string) *corev1.ConfigMap {
	l.Devices = map[int]state.Record{}
	for i, id := range ids {
		l.Devices[i] = state.Record{ID: id, Dead: id == "dead"}
	}
	encoded, _ := json.Marshal(l)
	cm := f.Ledger()
	cm.Data = map[string]string{"devices.json": string(encoded)}
	return cm
}

func configured(f render.Fleet, key string) *corev1.Secret {
	secret := f.ConfigSecret(0)
	_ = wire.Config{Node: wire.Node{AuthKey: key}}.WriteTo(secret, f.ConfigKeys())
	return secret
}

func exposure(name, source string) *towlinev1.Exposure {
	e := &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Namespace: namespace,
		Name: name, Labels: map[string]string{names.LabelFleet: name}}}
	e.Spec.Source = towlinev1.Source{Kind: towlinev1.SourceIngress, Namespace: "shop", Name: source}
	if hostname, shared := strings.CutPrefix(name, "shared."); shared {
		e.Spec.Shared = &towlinev1.Shared{Hostname: hostname}
	}
	return e
}

func userIngress(name, group string) *networkingv1.Ingress {
	return &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name,
		Annotations: map[string]string{names.AnnotationProxyGroup: group}}}
}

func proxyGroup(name string) *tsv1.ProxyGroup {
	return &tsv1.ProxyGroup{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name)}}
}

func TestWhatIsDebris(t *testing.T) {
	none, long := state.Ledger{}, strings.Repeat("n", 80)
	certificate := render.IssuedCertificate(exposure("shared.web", "web"), "web.example")
	inherited := certificate.DeepCopy()
	inherited.Annotations = nil
	longNamed := private("a")
	longNamed.Parent.Name = long
	elsewhere := private("a").HeadlessService()
	elsewhere.Namespace = "another-install"
	address := listing{addresses: []tailnet.SharedAddress{{Name: "web", Owners: []string{"them", "us"}},
		{Name: "theirs", Owners: []string{"them"}}, {Name: "manual"}}}
	exclusive := listing{addresses: []tailnet.SharedAddress{{Name: "api", Owners: []string{"us/uid-a"}},
		{Name: "theirs", Owners: []string{"usher/uid-b"}}}}
	record := render.Address{Exposure: "shared.web", Addr: netip.MustParseAddr("100.100.0.7")}.ConfigMap(namespace)
	leaving := exposure("shared.api", "a")
	leaving.Spec.Source.UID = "uid-a"
	key := listing{keys: []tailnet.Key{{ID: "k1", Description: "towline us a-0"}, {ID: "k2", Description: "towline them a-0"}, {ID: "k3"}}}
	device := listing{devices: []tailnet.Device{
		{ID: "n1", Tags: []string{"tag:k8s", "tag:ours"}}, {ID: "online", Tags: []string{"tag:ours"}, Online: true},
		{ID: "untold", Tags: []string{"tag:ours"}, OnlineUnknown: true},
		{ID: "shared-tag", Tags: []string{"tag:k8s"}},
	}}

	for _, tt := range []struct {
		name    string
		objects objects
		listed  listing
		want    string
	}{
		{"a private fleet in use", objects{ledger(private("a"), none), exposure("a", "a")}, listing{}, ""},
		{"a group in use", objects{ledger(grouped("a"), none), proxyGroup("a")}, listing{}, ""},
		{"a relay in use", objects{ledger(fleetOf(names.ParentPeerRelay, "a"), none), &tsv1.PeerRelay{ObjectMeta: metav1.ObjectMeta{Name: "a"}}},
			listing{}, ""},
		{"a relay that is gone", objects{ledger(fleetOf(names.ParentPeerRelay, "a"), none)}, listing{}, "fleet a"},
		{"a fleet with metrics", objects{private("a").MetricsService(), ledger(private("a"), none)}, listing{}, "fleet a"},
		{"a ledger alone", objects{ledger(grouped("a"), none)}, listing{}, "fleet a"},
		{"a part alone", objects{private("a").ServiceAccount()}, listing{}, "fleet a"},
		{"a kept fleet", objects{ledger(private("a"), state.Ledger{Kept: "web"}), private("a").StateSecret(0)}, listing{}, ""},
		{"a fleet of another tailnet", objects{ledger(private("a"), state.Ledger{Tailnet: "other"})}, listing{}, ""},
		{"a fleet of an unknown kind", objects{ledger(fleetOf("recorder", "a"), none)}, listing{}, ""},
		{"a fleet in another namespace", objects{elsewhere}, listing{}, ""},
		{"a fleet whose object has no Exposure yet", objects{longNamed.StateSecret(0), userIngress(long, "")}, listing{}, ""},
		{"a fleet whose object has moved",
			objects{private("a").StateSecret(0), userIngress("a", "g"), exposure("shared.a", "a")}, listing{}, "fleet a"},
		{"a certificate Role", objects{render.CertificateRole(namespace, "a", 0, nil, nil)}, listing{}, ""},

		{"a certificate in use", objects{certificate, exposure("shared.web", "web")}, listing{}, ""},
		{"a certificate alone", objects{certificate}, listing{}, "certificate web.example"},
		{"a certificate whose object waits", objects{certificate, userIngress("web", "g")}, listing{}, ""},
		{"a certificate that no Exposure made", objects{inherited}, listing{}, ""},

		{"an address in use", objects{exposure("shared.web", "web"), userIngress("web", "g")}, address, ""},
		{"an address alone", objects{userIngress("unrelated", "")}, address, "shared address web"},
		{"an address while an object waits for a group", objects{userIngress("any", "g")}, address, ""},
		{"an exclusive address of a group", objects{proxyGroup("a")}, exclusive, ""},
		{"an exclusive address that is being released", objects{leaving}, exclusive, ""},
		{"an exclusive address that a namesake wants", objects{proxyGroup("b"), exposure("shared.api", "b")}, exclusive, "shared address api"},

		{"a record in use", objects{record, exposure("shared.web", "web")}, listing{}, ""},
		{"a record alone", objects{record}, listing{}, "address record shared.web.address"},
		{"a record while an object waits for a group", objects{record, userIngress("any", "g")}, listing{}, ""},

		{"a key of no replica", nil, key, "auth key k1"},
		{"a key on offer", objects{exposure("a", "a"), configured(private("a"), "secret")}, key, ""},
		{"a key on offer in a group", objects{proxyGroup("a"), configured(grouped("a"), "secret"), grouped("a").StateSecret(0)}, key, ""},
		{"a withdrawn key", objects{proxyGroup("a"), configured(grouped("a"), ""), grouped("a").StateSecret(0)}, key, "auth key k1"},
		{"a key of a replica of an unknown kind", objects{configured(fleetOf("recorder", "a"), "")}, key, ""},

		{"a device alone", nil, device, "device n1"},
		{"a device in a ledger", objects{ledger(fleetOf("recorder", "a"), none, "n1")}, device, ""},
		{"a device in any Secret", objects{&corev1.Secret{Data: map[string][]byte{wire.KeyDeviceID: []byte("n1")}}}, device, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := newCluster(namespace, tt.objects)
			var got []string
			for _, d := range slices.Concat(c.strayCertificates(), c.strayRecords(), c.strayIn(tt.listed, us)) {
				got = append(got, string(d.kind)+" "+d.name)
			}
			if strings.Join(got, ", ") != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
	if found := newCluster(namespace, nil).strayDevices(device, identity{}); len(found) > 0 {
		t.Errorf("with no owner tag, %v are debris", found)
	}
}

func TestCheckListing(t *testing.T) {
	c := newCluster(namespace, objects{
		proxyGroup("a"), ledger(grouped("a"), state.Ledger{}, "n1", "n2", "dead"),
		proxyGroup("b"), ledger(grouped("b"), state.Ledger{Tailnet: "other"}, "n3"),
		ledger(private("orphan"), state.Ledger{}, "n4"),
	})
	if got := c.tailnets(); !slices.Equal(got, []string{"", "other"}) {
		t.Errorf("the tailnets are %q", got)
	}
	for ids, want := range map[string]struct {
		missing []string
		err     error
	}{
		"n1 n2":     {},
		"n1 laptop": {missing: []string{"n2"}},
		"laptop n3": {err: errOtherTailnet},
		"":          {err: errNoDevices},
	} {
		var listed listing
		for id := range strings.FieldsSeq(ids) {
			listed.devices = append(listed.devices, tailnet.Device{ID: id})
		}
		if missing, err := c.checkListing(listed); !slices.Equal(missing, want.missing) || !errors.Is(err, want.err) {
			t.Errorf("a listing of %q lacks %q (%v), want %+v", ids, missing, err, want)
		}
	}
}
