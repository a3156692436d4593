package tailnet_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
)

func TestPacerSpacesOutFailures(t *testing.T) {
	for name, c := range map[string]struct {
		failure tailnet.Error
		seconds []int
	}{
		"an outage":   {tailnet.Error{Kind: tailnet.Unavailable}, []int{0, 2, 6, 14, 30, 62, 122}},
		"a refusal":   {tailnet.Error{Kind: tailnet.Invalid}, []int{0, 15, 45, 105}},
		"Retry-After": {tailnet.Error{Kind: tailnet.Unavailable, RetryAfter: 100 * time.Second}, []int{0, 100}},
	} {
		synctest.Test(t, func(t *testing.T) {
			pacer := tailnet.NewPacer(0)
			var called []int
			for second := range 150 {
				err := pacer.Do("key", func() error {
					called = append(called, second)
					return &c.failure
				})
				if !tailnet.Is(err, c.failure.Kind) {
					t.Fatalf("%s: at %d s the error is %v", name, second, err)
				}
				time.Sleep(time.Second)
			}
			if !slices.Equal(called, c.seconds) {
				t.Errorf("%s: called at %v, want %v", name, called, c.seconds)
			}
			if err := pacer.Do("corrected", func() error { return nil }); err != nil {
				t.Errorf("%s: other input was held back: %v", name, err)
			}
		})
	}
}

func TestViewKeepsItsItemsWhenAListingFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failure error
		listings := 0
		view := tailnet.NewView(func(context.Context) ([]string, error) {
			if listings++; failure != nil {
				return nil, failure
			}
			return []string{"a"}, nil
		}, func(s string) string { return s }, time.Minute)

		for range 100 {
			if _, found, err := view.Get(t.Context(), "a"); !found || err != nil {
				t.Fatalf("got %t, %v", found, err)
			}
		}
		failure = &tailnet.Error{Kind: tailnet.Unavailable}
		time.Sleep(2 * time.Minute)
		_, _, _ = view.Get(t.Context(), "a") // This starts the refresh.
		synctest.Wait()
		if _, found, err := view.Get(t.Context(), "a"); !found || err == nil || listings != 2 {
			t.Errorf("after %d listings: %t, %v", listings, found, err)
		}
	})
}

func TestAListingUnderWayDoesNotUndoOurOwnWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		view := tailnet.NewView(func(context.Context) ([]string, error) {
			time.Sleep(time.Second)
			return []string{"released"}, nil
		}, func(s string) string { return s }, time.Minute)
		go func() { _, _ = view.All(t.Context()) }()
		synctest.Wait()
		view.Drop("released")
		view.Put("claimed")
		time.Sleep(2 * time.Second)
		if all, err := view.All(t.Context()); err != nil || !slices.Equal(all, []string{"claimed"}) {
			t.Errorf("got %q, %v", all, err)
		}
	})
}

func TestSecretsDoNotPrint(t *testing.T) {
	key := tailnet.Key{Secret: "tskey-auth-secret"}
	var out strings.Builder
	fmt.Fprintf(&out, "%v %+v %#v %s %q", key, key, key, key.Secret, key.Secret)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("key", "key", key, "secret", key.Secret)
	if strings.Contains(out.String(), "tskey") {
		t.Error(out.String())
	}
}
