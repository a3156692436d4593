// Package wait scales the product's long waits: drains, polls and back-offs.
// Deadlines on single calls, and waits that others ask for, are never scaled.
package wait

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

// Env is the variable that sets the Scale of the operator and its proxies.
const Env = "TOWLINE_WAIT_SCALE"

// Scale multiplies long waits. The zero value leaves them as they are.
type Scale float64

// Parse reads the value of Env.
func Parse(s string) (Scale, error) {
	if s == "" {
		return 0, nil
	}
	f, err := strconv.ParseFloat(s, 64)
	if err == nil && f >= 0.001 && f <= 10 {
		return Scale(f), nil
	}
	return 0, fmt.Errorf("%s is %q: give a number from 0.001 to 10, or leave it unset", Env, s)
}

// Of scales d.
func (s Scale) Of(d time.Duration) time.Duration {
	if s == 0 {
		return d
	}
	return time.Duration(float64(d) * float64(s))
}

// String gives the value for Env.
func (s Scale) String() string { return strconv.FormatFloat(float64(s), 'f', -1, 64) }

// Sleep waits for d, and returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
