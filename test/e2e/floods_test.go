package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// The limits of one exposure, and the memory that they fit in, as docs/reference/limits.md states them.
const (
	mostConnections = 16384
	mostUDPFlows    = 8192
	floodMemoryCap  = 1 << 30

	// excess is how far a flood goes beyond a limit.
	excess = 200
)

// floodScene has one proxy, which serves a flooded and a quiet exposure of each kind.
type floodScene struct {
	*scene
	proxy         procfs.Proc
	site, service netip.Addr
	// othersAnswer checks the quiet exposures, and the connections from before the flood.
	othersAnswer func()
}

// TestFloods takes both cores and most of its process's descriptors, so it does not run in parallel.
func TestFloods(t *testing.T) {
	s := floodScene{scene: newSoleScene(t, sharedWorld, "floods")}
	s.apply(datapathClass("floods", wire.DatapathUserspace), group("floods", "ingress", 1, "proxyClass: floods"), backend("web"))
	for _, name := range []string{"floods-aim", "floods-quiet"} {
		s.apply(ingress(name+"-site", toService("web"), on("floods")), tailnetService(name, toApp("web"), on("floods")))
	}
	address := func(kind towlinev1.SourceKind, name string) netip.Addr {
		return netip.MustParseAddr(s.exposure(kind, name, onEveryReplica).Status.Addresses[0])
	}
	s.site, s.service = address(towlinev1.SourceIngress, "floods-aim-site"), address(towlinev1.SourceService, "floods-aim")
	quiet := address(towlinev1.SourceService, "floods-quiet")
	s.awaitApp(s.url("floods-aim-site", "/"), "web")
	stillOpen, notRestarted := s.user().hold(s.service, 7), s.watchRestarts("floods")
	s.othersAnswer = func() {
		s.awaitApp(s.url("floods-quiet-site", "/"), "web")
		s.user().checkEchoes(7, quiet)
		stillOpen()
	}
	s.othersAnswer()
	pid, err := s.cluster.Agent.PID(s.cluster.Namespace, "floods-0", "")
	check(t, err)
	s.proxy, err = procfs.NewProc(pid)
	check(t, err)

	for _, flood := range []func(){s.floodWithConnections, s.floodWithSlowHandshakes, s.floodWithDatagrams} {
		flood()
		status, err := s.proxy.NewStatus()
		check(t, err)
		if t.Logf("the proxy's peak is %d MiB", status.VmHWM>>20); status.VmHWM > floodMemoryCap {
			t.Fatalf("that is over %d MiB", floodMemoryCap>>20)
		}
	}
	notRestarted()
}

// flood makes count attempts, and gives the number that the proxy did not turn away.
// The connections stay open while the quiet exposures are checked.
func (s floodScene) flood(to netip.AddrPort, count int, use func(net.Conn) error) int {
	var mu sync.Mutex
	var taken []net.Conn
	defer func() {
		for _, conn := range taken {
			_ = conn.Close()
		}
	}()
	s.repeat(count, func(ctx context.Context) error {
		conn, err := s.user().dial(ctx, "tcp", to.String())
		if err == nil {
			if err = use(conn); err != nil {
				_ = conn.Close()
			}
		}
		if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
			return nil
		}
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			taken = append(taken, conn)
		}
		return err
	})
	s.othersAnswer()
	return len(taken)
}

func (s floodScene) repeat(count int, attempt func(context.Context) error) {
	attempts, ctx := errgroup.WithContext(s.t.Context())
	attempts.SetLimit(16)
	for range count {
		attempts.Go(func() error { return attempt(ctx) })
	}
	check(s.t, attempts.Wait())
}

func (s floodScene) floodWithConnections() {
	taken := s.flood(netip.AddrPortFrom(s.service, 7), mostConnections+excess, func(conn net.Conn) error {
		return echoOnce(conn, 1, *patience)
	})
	if want := mostConnections - 1; taken != want { // One is from before the flood.
		s.t.Errorf("%d connections were taken, want %d", taken, want)
	}
	s.awaitDescriptorsBelow(excess)
}

// floodWithSlowHandshakes announces a TLS record of the greatest size on each connection, and never sends it.
func (s floodScene) floodWithSlowHandshakes() {
	s.flood(netip.AddrPortFrom(s.site, 443), mostConnections+excess, func(conn net.Conn) error {
		_, err := io.WriteString(conn, "\x16\x03\x01\x3f\xff")
		return err
	})
	s.awaitApp(s.url("floods-aim-site", "/"), "web")
}

// floodWithDatagrams sends from so many random ports that the distinct ones exceed the limit.
func (s floodScene) floodWithDatagrams() {
	s.repeat(2*mostUDPFlows, func(ctx context.Context) error {
		conn, err := s.user().dial(ctx, "udp", netip.AddrPortFrom(s.service, 7).String())
		if err != nil {
			return err
		}
		_ = echoOnce(conn, 1, replyTimeout) // The wait paces the flood, and a datagram may be lost.
		return conn.Close()
	})
	// Each flow has a socket to the backend.
	if open := s.awaitDescriptorsBelow(mostUDPFlows + excess); open < mostUDPFlows {
		s.t.Errorf("the proxy has %d descriptors, so the flood did not reach the limit of %d flows", open, mostUDPFlows)
	}
	s.othersAnswer()
}

func (s floodScene) awaitDescriptorsBelow(limit int) (open int) {
	s.t.Helper()
	s.eventually(func(context.Context) (err error) {
		if open, err = s.proxy.FileDescriptorsLen(); err == nil && open >= limit {
			err = fmt.Errorf("the proxy has %d descriptors, want under %d", open, limit)
		}
		return err
	})
	return open
}
