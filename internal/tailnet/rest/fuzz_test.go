package rest

import (
	"net/http"
	"testing"
	"time"
)

// FuzzRetryAfter checks that no answer holds calls back for longer than maxHold.
func FuzzRetryAfter(f *testing.F) {
	for _, seed := range []string{"120", "-1", "99999999999999999999", "Sat, 02 Jan 2027 03:04:05 GMT"} {
		f.Add(seed, "Thu, 01 Jan 1970 00:00:00 GMT")
	}
	f.Fuzz(func(t *testing.T, value, date string) {
		if d, _ := retryAfter(http.Header{"Retry-After": {value}, "Date": {date}}, time.Now()); d < 0 || d > maxHold {
			t.Errorf("%q at %q gives %v", value, date, d)
		}
	})
}
