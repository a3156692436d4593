package meter

import (
	"bytes"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

var (
	laptop = netip.MustParseAddrPort("100.64.0.1:5000")
	server = netip.MustParseAddrPort("100.64.0.2:22")
	pod    = netip.MustParseAddrPort("10.1.0.5:6000")
)

func testSet() *Set {
	paths := map[netip.Addr]node.Path{laptop.Addr(): node.PathDirect, server.Addr(): node.PathDERP}
	s := NewSet(func() func(netip.Addr) node.Path { return func(addr netip.Addr) node.Path { return paths[addr] } })
	for name, spec := range map[string]towlinev1.ExposureSpec{
		"web": {HTTP: &towlinev1.HTTP{}}, "in": {Forward: &towlinev1.Forward{}}, "out": {Egress: &towlinev1.Egress{}},
	} {
		e := &towlinev1.Exposure{Spec: spec}
		e.Name, e.Spec.Source = name, towlinev1.Source{Kind: towlinev1.SourceService, Namespace: "shop", Name: name}
		s.Add(e)
	}
	return s
}

// scrape gives the series without the labels that repeat the Exposure's name.
func scrape(t *testing.T, s *Set) string {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(s)
	families, err := registry.Gather()
	var text strings.Builder
	for _, family := range families {
		_, writeErr := expfmt.MetricFamilyToText(&text, family)
		err = errors.Join(err, writeErr)
	}
	if err != nil {
		t.Fatal(err)
	}
	short := text.String()
	for _, name := range []string{"web", "in", "out"} {
		short = strings.ReplaceAll(short, `,source_kind="Service",source_name="`+name+`",source_namespace="shop"`, "")
	}
	return short
}

func expect(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("missing %s in:\n%s", want, text)
		}
	}
}

func TestFlowsAreCountedWhileOpenAndByPath(t *testing.T) {
	s := testSet()
	in := s.Flows("in")
	closed := in.Opened(l4.Flow{Network: l4.TCP, Source: laptop}, pod, time.Millisecond)
	in.Bytes(l4.TCP).Sent.Add(7)
	in.Refused(l4.UDP)
	s.Flows("out").Opened(l4.Flow{Network: l4.UDP, Source: pod}, server, 0)()
	expect(t, scrape(t, s),
		`open_connections{exposure="in",protocol="tcp"} 1`,
		`bytes_total{direction="from_client",exposure="in",protocol="tcp"} 7`,
		`connection_failures_total{exposure="in",protocol="udp"} 1`,
		`connect_duration_seconds_count{exposure="in"} 1`,
		`active_peers{exposure="in",path="direct"} 1`,
		`active_peers{exposure="out",path="derp"} 1`)
	closed()
	expect(t, scrape(t, s), `open_connections{exposure="in",protocol="tcp"} 0`, `connections_total{exposure="in",protocol="tcp"} 1`)
}

func TestSeriesAreBoundedAndEndWithTheExposure(t *testing.T) {
	s := testSet()
	for status := 600; status < 1000; status++ {
		s.Request(l7.Record{Site: "web", Status: status})
	}
	s.Request(l7.Record{Site: "web", Status: 101})
	expect(t, scrape(t, s), `requests_total{code="other",exposure="web"} 400`, `request_duration_seconds_count{exposure="web"} 400`)

	s.Remove("web")
	s.Request(l7.Record{Site: "web", Status: 200})
	if text := scrape(t, s); strings.Contains(text, "web") || strings.Contains(text, "http_requests") {
		t.Errorf("series outlive their Exposure:\n%s", text)
	}
}

func TestIdlePeersAreForgottenWithoutAScrape(t *testing.T) {
	var p peers
	now, addr := time.Now(), laptop.Addr()
	p.add(addr, 1, now)
	for range 10000 {
		now, addr = now.Add(time.Second), addr.Next()
		p.add(addr, 1, now)
		p.add(addr, -1, now)
	}
	if len(p.seen) > 200 {
		t.Errorf("%d addresses are remembered", len(p.seen))
	}
	if left := p.recent(now.Add(time.Hour)); len(left) != 1 || left[0] != laptop.Addr() {
		t.Errorf("recent = %v, want only the one with an open connection", left)
	}
}

func TestAccessLog(t *testing.T) {
	var out bytes.Buffer
	devices := map[netip.AddrPort]l7.Identity{laptop: {Node: "laptop", Login: "ann"},
		server: {Node: "db", Tags: []string{"tag:db"}, Login: "tagged-devices"}}
	log := NewAccessLog(slog.New(slog.NewTextHandler(&out, nil)), testSet(), func(addr netip.AddrPort) (l7.Identity, error) {
		return devices[addr], nil
	})

	log.Request(l7.Record{Site: "web"})
	log.Flow("in", l4.Flow{Network: l4.TCP, Source: laptop})(l4.Result{})
	early := log.Flow("in", l4.Flow{Network: l4.TCP, Source: laptop})
	if out.Len() > 0 {
		t.Fatalf("logged while off: %s", &out)
	}
	log.SetEnabled(true)
	early(l4.Result{Sent: 3})
	late := log.Flow("in", l4.Flow{Network: l4.UDP, Source: laptop})
	delete(devices, laptop)
	late(l4.Result{Err: l4.ErrNoBackend})
	pods := map[netip.Addr]string{pod.Addr(): "shop/app"}
	log.PodAt = func(addr netip.Addr) string { return pods[addr] }
	outbound := log.Flow("out", l4.Flow{Network: l4.TCP, Source: pod, Target: "db:5432"})
	clear(pods)
	outbound(l4.Result{Backend: server})
	log.Request(l7.Record{Site: "web", Path: "/a\nlevel=ERROR" + strings.Repeat("x", 5000), Err: errors.New("?token=secret")})

	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != 4 || len(lines[3]) > 2*maxText || strings.Contains(lines[3], "secret") {
		t.Fatalf("want four short lines without the request's error:\n%s", &out)
	}
	expect(t, lines[0], "protocol=tcp", "bytes_from_client=3", "source=Service/shop/in device=laptop user=ann")
	expect(t, lines[1], "protocol=udp", "no backend", "device=laptop user=ann")
	expect(t, lines[2], "origin=cluster", "client="+pod.String(), "pod=shop/app target=db:5432", "device=db tags=tag:db")
}

func BenchmarkRequest(b *testing.B) {
	s := testSet()
	for b.Loop() {
		s.Request(l7.Record{Site: "web", Status: 200, Duration: time.Millisecond})
	}
}

func BenchmarkFlow(b *testing.B) {
	m := testSet().Flows("in")
	for b.Loop() {
		m.Opened(l4.Flow{Network: l4.TCP, Source: laptop}, pod, time.Millisecond)()
	}
}
