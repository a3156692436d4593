package l7

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/reach"
	"github.com/towline-k8s/towline/test/must"
)

func TestA502IsLoggedWithItsCauseButNotEachTime(t *testing.T) {
	const requests = 100
	lines, address := make(chan string, requests), closedPort(t)
	p := startProxy(t, Options{Log: funcr.New(func(_, line string) { lines <- line }, funcr.Options{})})
	c := https2.connect(t, startSite(t, p, everything(at(address))), Arrival{Origin: FromFunnel})
	for range requests {
		got := c.send(t, http.MethodGet, "/?token=secret", nil)
		if got.status != http.StatusBadGateway || strings.Contains(got.body, "127.0.0.1") {
			t.Fatalf("got %d %q", got.status, got.body)
		}
	}
	if n := len(lines); n == 0 || n == requests {
		t.Fatalf("%d lines", n)
	}
	line := <-lines
	if !strings.Contains(line, "refused the connection") || !strings.Contains(line, address) || strings.Contains(line, "secret") {
		t.Errorf("logged %s", line)
	}
}

func TestAProbeAsksForNoResourceAndNamesTheCause(t *testing.T) {
	address := startBackend(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "*" {
			t.Errorf("the application was asked for %s", r.RequestURI)
		}
	})
	p := startProxy(t, Options{})
	for _, c := range []struct {
		address  string
		protocol towlinev1.BackendProtocol
		want     wire.Cause
	}{
		{address, towlinev1.BackendHTTP, ""},
		{address, towlinev1.BackendH2C, ""},
		{address, towlinev1.BackendHTTPS, wire.CauseNotTLS},
		{closedPort(t), towlinev1.BackendHTTP, wire.CauseRefused},
	} {
		b := must.Get(compiler{transports: p.transports, balanced: map[servicePort]balanced{}}.compileBackend(
			towlinev1.Backend{Addresses: []string{c.address}, Protocol: c.protocol}))
		if got := b.Probe(t.Context(), reach.Target{Network: "tcp", Address: netip.MustParseAddrPort(c.address)}); got != c.want {
			t.Errorf("%q at %s: got %q, want %q", c.protocol, c.address, got, c.want)
		}
	}
}

func TestDroppedRequestsAreAnOutageUnlessTheyCameThroughFunnel(t *testing.T) {
	target := reach.Target{Network: "tcp", Address: netip.MustParseAddrPort("192.0.2.1:80")}
	accepts := reach.Dialer(func(context.Context, reach.Target) (net.Conn, error) {
		near, _ := net.Pipe()
		return near, nil
	})
	for origin, outage := range map[Origin]bool{FromTailnet: true, FromFunnel: false} {
		synctest.Test(t, func(t *testing.T) {
			monitor := reach.NewMonitor(0, func(string) {})
			monitor.Follow(&towlinev1.Exposure{Spec: towlinev1.ExposureSpec{Forward: &towlinev1.Forward{
				Ports: []towlinev1.ForwardPort{{Protocol: "TCP", Port: 80, Addresses: []string{target.Address.String()}}}}}})
			defer monitor.Forget("")
			req := new(http.Request).WithContext(context.WithValue(t.Context(), connKey{}, &conn{arrival: Arrival{Origin: origin}}))
			for range 60 {
				conclude(monitor.Begin("", target, accepts), req, io.EOF)
				time.Sleep(time.Second)
			}
			if failing := monitor.Failing(""); (failing != nil) != outage {
				t.Errorf("from %v the verdict is %+v", origin, failing)
			}
		})
	}
}
