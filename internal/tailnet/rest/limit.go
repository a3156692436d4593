package rest

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/towline-k8s/towline/internal/wait"
)

// Tailscale publishes no rate limit, so the server's answers set the pace. Few
// calls are in flight at a time, which keeps a distant server well under the first.
const (
	// requestInterval makes a limit of 200 requests a second.
	requestInterval = 5 * time.Millisecond
	burst           = 50
	// carefulInterval makes one of 20 a second, for carefulTime after the server has asked for a pause.
	carefulInterval = 50 * time.Millisecond
	carefulTime     = 10 * time.Minute
)

// limit spaces out requests.
type limit struct {
	scale          wait.Scale
	usual, careful *rate.Limiter
	// warned lasts while the careful limit applies.
	warned hold
}

func newLimit(scale wait.Scale) *limit {
	return &limit{
		scale:   scale,
		usual:   rate.NewLimiter(rate.Every(scale.Of(requestInterval)), burst),
		careful: rate.NewLimiter(rate.Every(scale.Of(carefulInterval)), 1),
	}
}

func (l *limit) wait(ctx context.Context) error {
	if l.warned.remaining() > 0 {
		return l.careful.Wait(ctx)
	}
	return l.usual.Wait(ctx)
}

func (l *limit) slowDown() { l.warned.extend(l.scale.Of(carefulTime)) }
