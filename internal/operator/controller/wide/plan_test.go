package wide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
)

func hosts(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s%04d.ts.net", prefix, i))
	}
	return names
}

// matching is an object with so many ports, whose first replica reports the peers.
func matching(ports int, peers ...string) *object {
	e := &towlinev1.Exposure{Spec: towlinev1.ExposureSpec{Device: &towlinev1.Device{}, WideEgress: &towlinev1.WideEgress{}}}
	for i := range ports {
		e.Spec.WideEgress.Ports = append(e.Spec.WideEgress.Ports, towlinev1.TargetPort{Protocol: corev1.ProtocolTCP, Port: int32(i + 1)})
	}
	report := wire.Report{Exposures: map[string]wire.Entry{"": {Peers: peers}}}
	return &object{Exposure: e, serving: state.Replicas{{Pod: &corev1.Pod{}, Report: report}}}
}

func TestOnlyNamesInAReportBecomePeers(t *testing.T) {
	o := matching(1, "db.ts.net", "db.ts.net", "", "db", "DB.ts.net", "db.ts.net.", "*.ts.net", "a b.ts.net",
		strings.Repeat("a", 64)+".ts.net", "a."+strings.Repeat("b.", 60)+"net")
	if got := o.matches(); !slices.Equal(got, []string{"db.ts.net"}) {
		t.Errorf("got %q", got)
	}
	if got := matching(0, "db.ts.net").matches(); got != nil {
		t.Errorf("without ports, got %q", got)
	}
}

func TestALimitTakesNoAddressAway(t *testing.T) {
	o, small := matching(32, hosts("h", 200)...), matching(1, "db.ts.net")
	o.listed = sets.New("h0199.ts.net")
	peers := admit([]*object{o, small}, nil)
	if len(o.peers) != 128 || peers["h0199.ts.net"] == nil ||
		!strings.Contains(o.overflow().Message, "200 peers match, and with these ports only 128") {
		t.Errorf("%d peers are admitted, with %v", len(o.peers), o.overflow())
	}
	if len(small.peers) != 1 || small.overflow() != nil {
		t.Errorf("the other object has %d peers, with %v", len(small.peers), small.overflow())
	}
}

func TestAnOlderObjectCannotCrowdOutListedPeers(t *testing.T) {
	young, sharing := matching(1, "db.ts.net", "new.ts.net"), matching(1, "a0000.ts.net")
	young.listed = sets.New("db.ts.net")
	var objects []*object
	for _, name := range []string{"a", "b", "c"} {
		o := matching(1, hosts(name, 2000)...)
		o.Spec.Source.Namespace, objects = name, append(objects, o)
	}
	peers := admit(append(objects, young, sharing), nil)
	if len(peers) != maxPeers || peers["db.ts.net"] == nil || !strings.Contains(young.overflow().Message, "1 peers get no name") {
		t.Errorf("%d peers are admitted, with %v", len(peers), young.overflow())
	}
	if sharing.overflow() != nil {
		t.Errorf("a peer that takes no further room is refused: %v", sharing.overflow())
	}
}

func TestCarriers(t *testing.T) {
	pods := state.Replicas{{Ordinal: 0, Pod: &corev1.Pod{}}, {Ordinal: 1, Pod: &corev1.Pod{}}}
	both, first, second, neither := &object{serving: pods}, &object{serving: pods[:1]}, &object{serving: pods[1:]}, &object{}
	for name, c := range map[string]struct {
		users []*object
		want  []int
	}{
		"all serve":                     {[]*object{both, both}, []int{0, 1}},
		"one Pod lacks a device":        {[]*object{both, second}, []int{1}},
		"an object works nowhere":       {[]*object{both, neither}, []int{0, 1}},
		"each Pod lacks another device": {[]*object{first, second}, []int{0, 1}},
	} {
		var got []int
		for _, r := range carriers(pods, c.users) {
			got = append(got, r.Ordinal)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAnObjectTellsOfAnOlderOneThatCarriesItsPods(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*towlinev1.ExposureSpec)
		want bool
	}{
		"other tags":        {func(*towlinev1.ExposureSpec) {}, true},
		"the same tags":     {func(s *towlinev1.ExposureSpec) { s.Device.Tags = nil }, false},
		"another namespace": {func(s *towlinev1.ExposureSpec) { s.Source.Namespace = "other" }, false},
		"another Pod":       {func(s *towlinev1.ExposureSpec) { s.WideEgress.Callers[0].Pod = "other" }, false},
		"another port":      {func(s *towlinev1.ExposureSpec) { s.WideEgress.Ports[0].Port = 80 }, false},
	} {
		older, younger := matching(1, "db.ts.net"), matching(1, "db.ts.net")
		older.Spec.WideEgress.Callers, younger.Spec.WideEgress.Callers = []towlinev1.Caller{{Pod: "app"}}, []towlinev1.Caller{{Pod: "app"}}
		younger.CreationTimestamp, younger.Spec.Device.Tags = metav1.NewTime(time.Unix(1, 0)), []string{"tag:admin"}
		c.edit(&younger.Spec)
		if admit([]*object{older, younger}, nil); (younger.shadowed() != nil) != c.want || older.shadowed() != nil {
			t.Errorf("%s: the younger has %v, and the older %v", name, younger.shadowed(), older.shadowed())
		}
	}
}

func TestOneNamespaceLeavesRoomForOthers(t *testing.T) {
	other := matching(1, "db.ts.net")
	other.Spec.Source.Namespace = "other"
	peers := admit([]*object{matching(1, hosts("a", 2000)...), matching(1, hosts("b", 2000)...), matching(1, hosts("c", 2000)...), other}, nil)
	if len(peers) != maxPeers/2+1 || other.overflow() != nil {
		t.Errorf("%d peers are admitted, and the other namespace has %v", len(peers), other.overflow())
	}
}

func TestNewPortsOfOlderObjectsTakeNoServedPeer(t *testing.T) {
	young, objects := matching(1, "db.ts.net"), []*object{}
	young.listed = sets.New("db.ts.net")
	for _, name := range []string{"a", "b", "c", "d"} {
		o := matching(32, hosts(name, 128)...)
		o.Spec.Source.Namespace, o.listed, objects = name, sets.New(hosts(name, 128)...), append(objects, o)
	}
	served := &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: 1}}}}
	if admit(append(objects, young), map[string]*corev1.Service{"db.ts.net": served}); young.refused != 0 || objects[3].refused != 1 {
		t.Errorf("the youngest has %v, and the one before it %v", young.overflow(), objects[3].overflow())
	}
}

func TestAnObjectTellsWhereItsNamesLeadElsewhere(t *testing.T) {
	pods := state.Replicas{{Ordinal: 0, Pod: &corev1.Pod{}}, {Ordinal: 1, Pod: &corev1.Pod{}}}
	alone, first, second := matching(1, "own.ts.net"), matching(1, "db.ts.net"), matching(1, "db.ts.net")
	second.serving[0].Ordinal = 1
	admit([]*object{alone, first, second}, nil)
	if alone.misrouted(pods) != nil || !first.misrouted(pods).Blocks() || !second.misrouted(pods).Blocks() {
		t.Errorf("got %v, %v and %v", alone.misrouted(pods), first.misrouted(pods), second.misrouted(pods))
	}
	if taken := sets.New("db.ts.net"); alone.overtaken(taken) != nil || first.overtaken(taken) == nil {
		t.Errorf("got %v and %v", alone.overtaken(taken), first.overtaken(taken))
	}
}
