package nameserver

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

const records = `{"version":"v1alpha1",
 "ip4":{"four.example.ts.net":["10.0.0.1","10.0.0.2"],"Both.Corp.Example.":["10.0.0.3"],"bad.example.ts.net":["fd00::9","x"],"a..b":["10.0.0.9"]},
 "ip6":{"six.example.ts.net.":["fd00::1"],"both.corp.example":["fd00::3"]}}`

type fakeConfigMaps struct {
	first  *corev1.ConfigMap
	events *watch.FakeWatcher
}

func (f fakeConfigMaps) List(context.Context, metav1.ListOptions) (*corev1.ConfigMapList, error) {
	return &corev1.ConfigMapList{Items: []corev1.ConfigMap{*f.first}}, nil
}

// Watch refuses to stream a list, as older API servers do.
func (f fakeConfigMaps) Watch(_ context.Context, o metav1.ListOptions) (watch.Interface, error) {
	if o.SendInitialEvents != nil {
		return nil, apierrors.NewBadRequest("sendInitialEvents is forbidden")
	}
	return f.events, nil
}

func configMap(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: wire.RecordsConfigMap}, Data: map[string]string{wire.RecordsKey: text}}
}

type fixture struct {
	events    *watch.FakeWatcher
	addresses map[string]string
}

func start(t *testing.T, text string) fixture {
	t.Helper()
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := fixture{watch.NewFake(), map[string]string{"udp": udp.LocalAddr().String(), "tcp": tcp.Addr().String()}}
	var server Server
	if err := server.Follow(t.Context(), fakeConfigMaps{configMap(text), f.events}); err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- server.Serve(t.Context(), udp, tcp) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return f
}

func (f fixture) exchange(t *testing.T, network string, query *dns.Msg) *dns.Msg {
	t.Helper()
	reply, _, err := (&dns.Client{Net: network, Timeout: 10 * time.Second}).Exchange(query, f.addresses[network])
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func (f fixture) ask(t *testing.T, network, name string, qtype uint16) string {
	t.Helper()
	reply := f.exchange(t, network, new(dns.Msg).SetQuestion(name, qtype))
	if !reply.Authoritative || reply.RecursionAvailable {
		t.Errorf("%s: the answer must be authoritative and not recursive", name)
	}
	words := []string{dns.RcodeToString[reply.Rcode]}
	for _, rr := range reply.Answer {
		if rr.Header().Ttl != 0 || rr.Header().Name != name {
			t.Errorf("record %v: want TTL 0 and the name as asked", rr)
		}
		words = append(words, dns.Field(rr, 1))
	}
	slices.Sort(words[1:])
	return strings.Join(words, " ")
}

func TestAnswers(t *testing.T) {
	f := start(t, records)
	for _, c := range []struct {
		name  string
		qtype uint16
		want  string
	}{
		{"four.example.ts.net.", dns.TypeA, "NOERROR 10.0.0.1 10.0.0.2"},
		{"FOUR.example.TS.net.", dns.TypeA, "NOERROR 10.0.0.1 10.0.0.2"},
		{"four.example.ts.net.", dns.TypeAAAA, "NOERROR"},
		{"six.example.ts.net.", dns.TypeA, "NOERROR"},
		{"six.example.ts.net.", dns.TypeAAAA, "NOERROR fd00::1"},
		{"both.corp.example.", dns.TypeA, "NOERROR 10.0.0.3"},
		{"both.corp.example.", dns.TypeAAAA, "NOERROR fd00::3"},
		{"other.example.ts.net.", dns.TypeA, "NXDOMAIN"},
		{"other.example.ts.net.", dns.TypeAAAA, "NXDOMAIN"},
		{"bad.example.ts.net.", dns.TypeA, "NXDOMAIN"},
		{"four.example.ts.net.", dns.TypeTXT, "NOERROR"},
		{"four.example.ts.net.", dns.TypeHTTPS, "NOERROR"},
		{"_pg._tcp.four.example.ts.net.", dns.TypeSRV, "NXDOMAIN"},
		{"example.ts.net.", dns.TypeSOA, "NOERROR"},
		{"example.ts.net.", dns.TypeAXFR, "NOTIMP"},
		{`a\000b.ts.net.`, dns.TypeA, "FORMERR"},
	} {
		for network := range f.addresses {
			if got := f.ask(t, network, c.name, c.qtype); got != c.want {
				t.Errorf("%s %s over %s: got %q, want %q", dns.TypeToString[c.qtype], c.name, network, got, c.want)
			}
		}
	}
	if reply := f.exchange(t, "udp", &dns.Msg{}); reply.Rcode != dns.RcodeFormatError {
		t.Errorf("no question: got %s, want FORMERR", dns.RcodeToString[reply.Rcode])
	}
}

func TestFollowsEditsAndKeepsTheLastGoodRecords(t *testing.T) {
	f := start(t, records)
	f.events.Modify(configMap(`{"version":"v1alpha1","ip4":{"new.ts.net":["10.1.1.1"]}}`))
	f.events.Modify(configMap(`{"version":"v2"}`))
	f.events.Modify(configMap(`not JSON`))
	for deadline := time.Now().Add(10 * time.Second); f.ask(t, "udp", "new.ts.net.",
		dns.TypeA) != "NOERROR 10.1.1.1"; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the new record is not served")
		}
	}
	if got := f.ask(t, "udp", "four.example.ts.net.", dns.TypeA); got != "NXDOMAIN" {
		t.Errorf("a removed name gives %q", got)
	}
	for _, text := range []string{`{"version":"v2"}`, `not JSON`} {
		if z, err := parseZone(text); z != nil || err == nil {
			t.Errorf("%s: got %v, %v, want it refused whole", text, z, err)
		}
	}
}

func TestLongAnswerIsTruncatedOnlyOverUDP(t *testing.T) {
	var addresses []string
	for i := range 100 {
		addresses = append(addresses, fmt.Sprintf(`"10.0.0.%d"`, i))
	}
	f := start(t, `{"version":"v1alpha1","ip4":{"many.ts.net":[`+strings.Join(addresses, ",")+`]}}`)
	query := new(dns.Msg).SetQuestion("many.ts.net.", dns.TypeA)
	if !f.exchange(t, "udp", query).Truncated {
		t.Error("the UDP answer is not marked as truncated")
	}
	if got := len(f.exchange(t, "tcp", query).Answer); got != len(addresses) {
		t.Errorf("the TCP answer has %d records, want %d", got, len(addresses))
	}
}
