package egress

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/test/must"
)

// service stands for a ClusterIP. The Pod that answers depends on the call's number.
func service(t *testing.T, s *Server, address, target string, podPort int32, pod func(call int32) string) *atomic.Int32 {
	e := toTarget(address, target, tcpPort(80, podPort))
	e.Status.ClusterName, e.Status.Replicas = address, 2
	s.Set(e)
	calls := &atomic.Int32{}
	if pod == nil {
		return calls
	}
	ln := must.Get(net.Listen("tcp", netip.AddrPortFrom(netip.MustParseAddr(address), wire.HealthPort).String()))
	server := &httptest.Server{Listener: ln, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Pod-IPv4", pod(calls.Add(1)))
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return calls
}

func here(int32) string { return podAddr.String() }

func TestDrainWaitsForARunOfOtherPods(t *testing.T) {
	s, _ := newServer(t, Options{Scale: 0.05})
	late := service(t, s, "127.83.1.1", "100.64.0.1", 10000, func(call int32) string {
		if call == 1 || call == 33 {
			return here(call)
		}
		return "10.0.0.9"
	})
	early := service(t, s, "127.83.1.2", "100.64.0.1", 10001, func(int32) string { return "10.0.0.9" })
	s.Remove("127.83.1.2")
	failed := service(t, s, "127.83.1.3", "gone.ts.net", 10002, here)
	if moved := s.leaving.awaitDrain(t.Context()); !moved || late.Load() != 65 || early.Load() != 16 || failed.Load() != 0 {
		t.Errorf("moved %v after %d, %d and %d calls; want 65, 16 and 0", moved, late.Load(), early.Load(), failed.Load())
	}
}

func TestDrainDoesNotWaitWhereNoOtherPodServes(t *testing.T) {
	s, _ := newServer(t, Options{})
	if s.leaving.awaitDrain(t.Context()) {
		t.Error("waited with no Services")
	}
	service(t, s, "127.83.1.1", "100.64.0.1", 10000, nil)
	if s.leaving.awaitDrain(t.Context()) {
		t.Error("waited for a Service with no endpoint")
	}
}

func TestDrainGivesUpAndKeepsForwarding(t *testing.T) {
	s, _ := newServer(t, Options{Scale: 0.001})
	service(t, s, "127.83.1.1", "100.64.0.1", 10000, here)
	response := httptest.NewRecorder()
	s.PreStop(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, wire.PathPreStop, nil))
	if response.Code != http.StatusOK || !works(10000) {
		t.Errorf("status %d", response.Code)
	}
}

func TestDrainLastsWhileFlowsStillArrive(t *testing.T) {
	s, _ := newServer(t, Options{Scale: 0.05})
	service(t, s, "127.83.1.1", "100.64.0.1", 10000, func(int32) string { return "10.0.0.9" })
	done := make(chan struct{})
	go func() {
		s.PreStop(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, wire.PathPreStop, nil))
		close(done)
	}()
	// Another node's kube-proxy is three settling times behind.
	for behind := time.After(3 * s.options.Scale.Of(drainSettle)); behind != nil; {
		select {
		case <-done:
			t.Fatal("the hook returned under traffic")
		case <-behind:
			behind = nil
		case <-time.After(10 * time.Millisecond):
			works(10000)
		}
	}
	<-done
}

func TestWhichFailuresMeanNoEndpoint(t *testing.T) {
	for err, want := range map[error]verdict{
		syscall.ECONNREFUSED: nowhere, syscall.EPERM: nowhere, syscall.EHOSTUNREACH: nowhere, syscall.ENETUNREACH: nowhere,
		&net.DNSError{IsNotFound: true}: nowhere, &net.DNSError{IsTimeout: true}: unknown, syscall.ETIMEDOUT: unknown,
	} {
		if got := verdictOf(&net.OpError{Op: "dial", Err: err}); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}

func TestDrainEndsWhenProbesOnlyFailAndFlowsHaveStopped(t *testing.T) {
	const busy = 20 // rounds, which is two settling times
	s, _ := newServer(t, Options{Scale: 0.02})
	calls := service(t, s, "127.83.1.1", "100.64.0.1", 10000, func(call int32) string {
		if call <= busy {
			s.leaving.Arrivals.Add(1)
		}
		panic(http.ErrAbortHandler)
	})
	if moved := s.leaving.awaitDrain(t.Context()); moved || calls.Load() <= busy {
		t.Errorf("moved %v after %d calls", moved, calls.Load())
	}
}
