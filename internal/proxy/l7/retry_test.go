package l7

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// flaky is a rule whose backend reads each request, fails the first ones, and echoes the others.
func flaky(t *testing.T, failures int32, fail http.HandlerFunc) (towlinev1.Rule, *atomic.Int32) {
	var calls atomic.Int32
	backend := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if calls.Add(1) <= failures {
			fail(w, r)
			return
		}
		_, _ = w.Write(body)
	})
	return towlinev1.Rule{Targets: only(at(backend)), Retry: &towlinev1.Retry{Codes: []int32{503}, Attempts: 2}}, &calls
}

func failWith(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func TestRetries(t *testing.T) {
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	eachClient(t, func(t *testing.T, kind clientKind) {
		for name, tc := range map[string]struct {
			method         string
			size           int
			streamed       bool
			fail           http.HandlerFunc
			failures, want int32
			status         int
		}{
			"a listed status":         {"GET", 0, false, failWith(503), 2, 3, 200},
			"too many failures":       {"GET", 0, false, failWith(503), 3, 3, 503},
			"another status":          {"GET", 0, false, failWith(500), 1, 1, 500},
			"the longest body":        {"POST", maxResentBody, false, failWith(503), 2, 3, 200},
			"a longer one":            {"POST", maxResentBody + 1, false, failWith(503), 1, 1, 503},
			"a stream that has ended": {"POST", 100, true, failWith(503), 1, 2, 200},
			"a longer stream":         {"POST", maxResentBody + 1, true, failWith(503), 1, 1, 503},
			"no answer to a PUT":      {"PUT", 100, false, hangUp, 1, 2, 200},
			"no answer to a POST":     {"POST", 100, false, hangUp, 1, 1, 502},
		} {
			rule, calls := flaky(t, tc.failures, tc.fail)
			sent := strings.Repeat("x", tc.size)
			var body io.Reader = strings.NewReader(sent)
			if tc.streamed {
				body = io.MultiReader(body)
			}
			got := kind.connect(t, startSite(t, startProxy(t, Options{}), serving(rule)), Arrival{}).send(t, tc.method, "/", body)
			if got.status != tc.status || calls.Load() != tc.want || got.status == http.StatusOK && got.body != sent {
				t.Errorf("%s: %d with %d bytes after %d calls, want %d after %d", name, got.status, len(got.body), calls.Load(), tc.status, tc.want)
			}
		}
	})
}

func TestTheBackendTimeoutBoundsEachAttempt(t *testing.T) {
	var attempts int
	r := &retry{towlinev1.Retry{Attempts: 2}, time.Millisecond}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
	_, err := r.roundTrip(req, func(req *http.Request) (*http.Response, error) { //nolint:bodyclose // There is none.
		attempts++
		<-req.Context().Done()
		return nil, req.Context().Err()
	})
	if attempts != 3 || !errors.Is(err, errTimeout) {
		t.Errorf("%v after %d attempts", err, attempts)
	}
	rule, _ := flaky(t, 3, stall)
	rule.BackendTimeout = &metav1.Duration{Duration: time.Millisecond}
	if got := oneRequest(t, rule, "GET / HTTP/1.1", "Host: web"); got.status != http.StatusGatewayTimeout {
		t.Errorf("the answer is %d", got.status)
	}
}

func TestTheRequestTimeoutEndsABackoff(t *testing.T) {
	rule, calls := flaky(t, 1, failWith(503))
	rule.Retry.Backoff.Duration, rule.Timeout = time.Hour, &metav1.Duration{Duration: 100 * time.Millisecond}
	if got := oneRequest(t, rule, "GET / HTTP/1.1", "Host: web"); got.status != http.StatusGatewayTimeout || calls.Load() > 1 {
		t.Errorf("%d after %d calls", got.status, calls.Load())
	}
}
