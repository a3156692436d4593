package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestProberTiming(t *testing.T) {
	for name, test := range map[string]struct {
		eager    bool
		delay    int32
		from, to time.Duration // when the check succeeds
		want     []string
	}{
		"quick first success":       {true, 0, 900 * time.Millisecond, time.Hour, []string{"1s true"}},
		"extra checks do not count": {true, 0, time.Hour, time.Hour, []string{"20s false"}},
		"initial delay":             {true, 5, 0, time.Hour, []string{"5s true"}},
		"threshold after a success": {true, 0, 0, 15 * time.Second, []string{"0s true", "40s false"}},
		"liveness waits a period":   {false, 0, 0, 0, []string{"30s false"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			p := prober{
				eager: test.eager,
				probe: &corev1.Probe{InitialDelaySeconds: test.delay, PeriodSeconds: 10, TimeoutSeconds: 1, SuccessThreshold: 1, FailureThreshold: 3},
				check: func(context.Context) error {
					if age := time.Since(began); age < test.from || age >= test.to {
						return errors.New("down")
					}
					return nil
				},
			}
			var got []string
			p.run(ctx, began, func(err error) bool {
				got = append(got, fmt.Sprint(time.Since(began).Round(time.Second), err == nil))
				return true
			})
			if !slices.Equal(got, test.want) {
				t.Errorf("%s: got %q, want %q", name, got, test.want)
			}
		})
	}
}
