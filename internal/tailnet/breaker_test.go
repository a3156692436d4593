package tailnet

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-k8s/towline/internal/wait"
)

// server is a control plane whose calls take delay and end in err.
type server struct {
	ControlPlane
	mu             sync.Mutex
	delay          time.Duration
	err, deleteErr error
	keysErr        error
	inFlight, peak int
}

var errDown = &Error{Kind: Unavailable, Message: "it did not answer"}

const callTimeout = 15 * time.Second

func (s *server) set(delay time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delay, s.err = delay, err
}

func (s *server) serve() error {
	s.mu.Lock()
	s.inFlight++
	s.peak = max(s.peak, s.inFlight)
	delay, err := s.delay, s.err
	s.mu.Unlock()
	time.Sleep(delay)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight--
	return err
}

func (s *server) Keys(context.Context) ([]Key, error)            { return nil, cmp.Or(s.serve(), s.keysErr) }
func (s *server) Device(context.Context, string) (Device, error) { return Device{}, s.serve() }
func (s *server) Devices(context.Context) ([]Device, error)      { return nil, s.serve() }
func (s *server) DeleteKey(context.Context, string) error        { return s.serve() }
func (s *server) DeleteDevice(context.Context, string) error     { return s.deleteErr }

// inFakeTime runs a test on a clock that jumps, and lets its probes end.
func inFakeTime(t *testing.T, s *server, test func(*testing.T, *Tailnet)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, New(s, "", 0))
		time.Sleep(4 * callTimeout)
	})
}

// crowd makes 16 calls at once, and counts those that fail and those that outlast the stall limit.
func crowd(ctx context.Context, net *Tailnet) (failed, held int32) {
	var failures, slow atomic.Int32
	var calls sync.WaitGroup
	for range 16 {
		calls.Go(func() {
			start := time.Now()
			if net.DeleteKey(ctx, "k") != nil {
				failures.Add(1)
			}
			if time.Since(start) > stallLimit {
				slow.Add(1)
			}
		})
	}
	calls.Wait()
	return failures.Load(), slow.Load()
}

func TestHangingServerHoldsFewCallersAndOnlyOnce(t *testing.T) {
	s := &server{delay: callTimeout, err: errDown}
	inFakeTime(t, s, func(t *testing.T, net *Tailnet) {
		if failed, held := crowd(t.Context(), net); failed != 16 || held != maxInFlight {
			t.Errorf("%d calls failed and %d were held, want 16 and %d", failed, held, maxInFlight)
		}
		for range 100 {
			start := time.Now()
			if err := net.DeleteKey(t.Context(), "k"); !Is(err, Unavailable) ||
				!strings.Contains(err.Error(), errDown.Message) || time.Since(start) > 0 {
				t.Fatalf("a call during the outage took %s and gave %v", time.Since(start), err)
			}
			time.Sleep(time.Second)
		}
		s.set(0, nil)
		for start := time.Now(); net.DeleteKey(t.Context(), "k") != nil; time.Sleep(time.Second) {
			if time.Since(start) > callTimeout+2*probeInterval {
				t.Fatal("the circuit stays open after the server has recovered")
			}
		}
	})
}

func TestRefusingServerOpensTheCircuit(t *testing.T) {
	inFakeTime(t, &server{delay: time.Second, err: errDown}, func(t *testing.T, net *Tailnet) {
		_ = net.DeleteKey(t.Context(), "k")
		time.Sleep(3 * time.Second)
		start := time.Now()
		if err := net.DeleteKey(t.Context(), "k"); err == nil || time.Since(start) > 0 {
			t.Errorf("the next call took %s and gave %v", time.Since(start), err)
		}
	})
}

func TestBusyServerFailsNoCall(t *testing.T) {
	s := &server{delay: stallLimit - time.Millisecond}
	inFakeTime(t, s, func(t *testing.T, net *Tailnet) {
		if failed, _ := crowd(t.Context(), net); failed != 0 || s.peak != maxInFlight {
			t.Errorf("%d calls failed with %d in flight, want 0 and %d", failed, s.peak, maxInFlight)
		}
	})
}

func TestOneFailingOperationStopsNoOther(t *testing.T) {
	inFakeTime(t, &server{delay: time.Millisecond, deleteErr: errDown}, func(t *testing.T, net *Tailnet) {
		for range 20 {
			if net.DeleteDevice(t.Context(), "d") == nil {
				t.Fatal("the failure was lost")
			}
			if err := net.DeleteKey(t.Context(), "k"); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestHangingFirstListingHoldsReadersBriefly(t *testing.T) {
	inFakeTime(t, &server{delay: callTimeout, err: errDown}, func(t *testing.T, net *Tailnet) {
		start := time.Now()
		for range 10 {
			if _, _, err := net.SeenDevices.Get(t.Context(), "d"); !Is(err, Unavailable) {
				t.Errorf("got %v, want Unavailable", err)
			}
		}
		if took := time.Since(start); took > firstListingLimit {
			t.Errorf("ten readers took %s", took)
		}
	})
}

func TestAFailingListingOfKeysStopsNoOtherCall(t *testing.T) {
	inFakeTime(t, &server{delay: time.Millisecond, keysErr: errDown}, func(t *testing.T, net *Tailnet) {
		_, _ = net.Keys(t.Context())
		time.Sleep(time.Second)
		if err := net.DeleteKey(t.Context(), "k"); err != nil {
			t.Error(err)
		}
	})
}

// largeServer is a server whose listings of devices take listingTime, unless they are given up.
type largeServer struct {
	server
	listingTime time.Duration
	listings    atomic.Int32
}

func (s *largeServer) Devices(ctx context.Context) ([]Device, error) {
	s.listings.Add(1)
	if wait.Sleep(ctx, s.listingTime) != nil {
		return nil, errDown
	}
	return []Device{{ID: "d"}}, nil
}

func TestSlowListingsHoldUpNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		net := New(&largeServer{listingTime: 30 * time.Second}, "", 0)
		var listings sync.WaitGroup
		for range maxInFlight {
			listings.Go(func() {
				if _, err := net.Devices(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(10 * stallLimit)
		if failed, held := crowd(t.Context(), net); failed+held > 0 {
			t.Errorf("%d calls failed and %d were held", failed, held)
		}
		listings.Wait()
	})
}

func TestAListingEndsWhenTheServerTurnsOutToHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := &largeServer{listingTime: time.Hour}, time.Now()
		s.set(callTimeout, errDown)
		if _, err := New(s, "", 0).Devices(t.Context()); !Is(err, Unavailable) || time.Since(start) > time.Minute {
			t.Errorf("it took %s and gave %v", time.Since(start), err)
		}
		time.Sleep(4 * callTimeout)
	})
}

func TestASlowListingIsRepeatedSeldom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &largeServer{listingTime: 30 * time.Second}
		net := New(s, "", 0)
		for range 590 {
			net.SeenDevices.Refresh(t.Context())
			time.Sleep(time.Second)
		}
		if _, found, err := net.SeenDevices.Get(t.Context(), "d"); !found || err != nil || s.listings.Load() != 4 {
			t.Errorf("after %d listings in ten minutes, found is %t, with %v", s.listings.Load(), found, err)
		}
	})
}
