package egress

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	drainPoll = time.Second
	// drainSettle is how long no flow may arrive. The probes ask only this
	// node's kube-proxy, and others may be further behind.
	drainSettle = 10 * time.Second
	// drainLimit leaves room, in a grace period of 360 s, to settle and shut down.
	drainLimit       = 5 * time.Minute
	drainParallelism = 16
	// Each Service must miss this Pod so many times for each replica. The last
	// few share a larger number: a run of 3 happens by chance in one try of 20,
	// and the tries are repeated.
	missesPerService, missesInAll = 3, 16
)

// verdict is where one Service's traffic goes.
type verdict int

const (
	stillHere verdict = iota
	movedOn           // to other Pods
	nowhere           // it has no endpoint left, so waiting helps no one
	unknown           // its probes fail, perhaps by looping back to this Pod
)

// Drain tells when cluster traffic has left a Pod.
type Drain struct {
	DrainOptions
	// Arrivals counts new flows.
	Arrivals atomic.Uint64
	// turn lets one pre-stop call probe at a time.
	turn chan struct{}
}

// DrainOptions configure a Drain.
type DrainOptions struct {
	// Addresses are the Pod's.
	Addresses []netip.Addr
	// Services gives the health address of each Service that may lead here, with the number of Pods that may be behind it.
	Services func() map[string]int
	Scale    wait.Scale
	Log      logr.Logger
}

// NewDrain returns a Drain. It starts nothing.
func NewDrain(o DrainOptions) *Drain { return &Drain{DrainOptions: o, turn: make(chan struct{}, 1)} }

// PreStop handles wire.PathPreStop. It answers once no egress Service sends
// new connections to this Pod. It changes nothing: the Pod forwards throughout.
func (d *Drain) PreStop(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), d.Scale.Of(drainLimit))
	defer cancel()
	if d.awaitDrain(ctx) {
		d.awaitSilence(ctx)
	}
	w.WriteHeader(http.StatusOK)
}

func (d *Drain) awaitSilence(ctx context.Context) {
	for {
		before := d.Arrivals.Load()
		if wait.Sleep(ctx, d.Scale.Of(drainSettle)) != nil || d.Arrivals.Load() == before {
			return
		}
	}
}

// awaitDrain reports whether any traffic may have moved to other Pods.
func (d *Drain) awaitDrain(ctx context.Context) (moved bool) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return true
	}
	done := map[string]verdict{}
	quietSince, arrivals := time.Now(), d.Arrivals.Load()
	for {
		pending, answered := d.Services(), false
		maps.DeleteFunc(pending, func(address string, _ int) bool { _, ok := done[address]; return ok })
		for address, v := range d.probeAll(ctx, pending) {
			answered = answered || v == stillHere
			if v == movedOn || v == nowhere {
				done[address] = v
				delete(pending, address)
			}
			moved = moved || v == movedOn
		}
		if now := d.Arrivals.Load(); answered || now != arrivals {
			quietSince, arrivals = time.Now(), now
		}
		// Some networks drop what is sent to a Service without endpoints.
		if len(pending) == 0 || time.Since(quietSince) >= d.Scale.Of(drainSettle) {
			return moved
		}
		if wait.Sleep(ctx, d.Scale.Of(drainPoll)) != nil {
			d.Log.Info("Stopping although cluster traffic still arrives; is the operator running?", "services", len(pending))
			return true
		}
	}
}

func (d *Drain) probeAll(ctx context.Context, pending map[string]int) map[string]verdict {
	var (
		mu       sync.Mutex
		verdicts = map[string]verdict{}
		group    errgroup.Group
	)
	group.SetLimit(drainParallelism)
	misses := max(missesPerService, missesInAll/max(1, len(pending)))
	for address, replicas := range pending {
		group.Go(func() error {
			v := d.probeService(ctx, address, misses*replicas)
			mu.Lock()
			defer mu.Unlock()
			verdicts[address] = v
			return nil
		})
	}
	_ = group.Wait()
	return verdicts
}

func (d *Drain) probeService(ctx context.Context, address string, tries int) verdict {
	result := nowhere
	for range tries {
		switch d.probe(ctx, address) {
		case stillHere:
			return stillHere
		case movedOn:
			result = movedOn
		case unknown:
			if result == movedOn {
				return stillHere // The Service works, so this one may have looped back.
			}
			return unknown
		case nowhere:
		}
	}
	return result
}

func (d *Drain) probe(ctx context.Context, address string) verdict {
	ctx, cancel := context.WithTimeout(ctx, wire.EgressHealthTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+wire.PathHealth, nil)
	if err != nil {
		return nowhere
	}
	resp, err := wire.EgressHealthTransport.RoundTrip(req)
	if err != nil {
		return verdictOf(err)
	}
	_ = resp.Body.Close()
	answered := func(own netip.Addr) bool { return resp.Header.Get(wire.PodHeader(own)) == own.String() }
	if slices.ContainsFunc(d.Addresses, answered) {
		return stillHere
	}
	return movedOn
}

// verdictOf reads a failed probe. Networks differ in how they turn away a
// connection to a Service without endpoints.
func verdictOf(err error) verdict {
	var dns *net.DNSError
	if errors.As(err, &dns) && dns.IsNotFound {
		return nowhere
	}
	for _, refusal := range []error{syscall.ECONNREFUSED, syscall.EPERM, syscall.EHOSTUNREACH, syscall.ENETUNREACH} {
		if errors.Is(err, refusal) {
			return nowhere
		}
	}
	return unknown
}
