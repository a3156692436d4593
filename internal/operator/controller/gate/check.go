package gate

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

const (
	// parallelism is how many Services are checked at once for one Pod.
	parallelism = 16
	// roundTimeout keeps Services that never answer from hiding news about the Pod.
	roundTimeout = 30 * time.Second
)

// checker asks Services' health ports until the answer comes from one Pod.
type checker struct {
	transport http.RoundTripper
	pod       netip.Addr
	tries     int
}

// all gives the outcome for each address. It takes them in random order, so that
// a round that runs out of time does not always leave out the same ones.
func (c checker) all(ctx context.Context, addresses []string) []outcome {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	order, outcomes := rand.Perm(len(addresses)), make([]outcome, len(addresses))
	workqueue.ParallelizeUntil(ctx, parallelism, len(order), func(i int) { outcomes[order[i]] = c.check(ctx, addresses[order[i]]) })
	return outcomes
}

// check gives the most telling outcome of its tries.
func (c checker) check(ctx context.Context, address string) (best outcome) {
	for try := 0; try < c.tries && ctx.Err() == nil && best != arrived; try++ {
		best = max(best, c.try(ctx, address))
	}
	return best
}

func (c checker) try(ctx context.Context, address string) outcome {
	ctx, cancel := context.WithTimeout(ctx, wire.EgressHealthTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+wire.PathHealth, nil)
	if err != nil {
		return unresolved
	}
	resp, err := cmp.Or(c.transport, wire.EgressHealthTransport).RoundTrip(req)
	if errors.As(err, new(*net.DNSError)) {
		return unresolved
	}
	if err != nil {
		return unanswered
	}
	_ = resp.Body.Close()
	header := resp.Header.Get(wire.PodHeader(c.pod))
	switch answered, _ := netip.ParseAddr(header); {
	case header == "":
		return arrived // an old proxy, whose answers cannot be told apart
	case answered != c.pod:
		return elsewhere
	case resp.StatusCode != http.StatusOK:
		return unhealthy
	}
	return arrived
}
