package rest

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// answer is one step of a script. Status 0 breaks the connection, and hang
// never answers.
type answer struct {
	status int
	header http.Header
	body   string
}

const hang = -1

func after(status int, retryAfter string) answer {
	return answer{status: status, header: http.Header{"Retry-After": {retryAfter}}}
}

// script is a transport that gives its answers in turn, and then 200. It uses
// no network, so tests run on synctest's clock and times are exact.
type script struct {
	answers []answer
	sent    int
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	a := answer{status: http.StatusOK}
	if s.sent < len(s.answers) {
		a = s.answers[s.sent]
	}
	s.sent++
	switch a.status {
	case 0:
		return nil, errors.New("read tcp 127.0.0.1:54321: connection reset")
	case hang:
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return &http.Response{StatusCode: a.status, Header: a.header, Body: io.NopCloser(strings.NewReader(a.body)), Request: r}, nil
}

func newCaller(t *testing.T, o Options, answers ...answer) (*Caller, *script) {
	t.Helper()
	s := &script{answers: answers}
	o.HTTP = &http.Client{Transport: s}
	c, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	return c, s
}

var read = Request{Operation: "read", Action: "read", Method: http.MethodGet, URL: "http://127.0.0.1/x", Idempotent: true, MaxReply: 8}

func TestRetries(t *testing.T) {
	for name, tt := range map[string]struct {
		answers      []answer
		once         bool
		sent, status int
		failure      string
		least, most  time.Duration
	}{
		"passing outage": {answers: []answer{{status: 500}, {}}, sent: 3,
			status: 200, least: 300 * time.Millisecond, most: 600 * time.Millisecond},
		"lasting outage":      {answers: []answer{{status: 502}, {status: 502}, {status: 503}}, sent: 3, status: 503, most: time.Second},
		"refusal":             {answers: []answer{{status: 400}}, sent: 1, status: 400},
		"write, server error": {answers: []answer{{status: 500}}, once: true, sent: 1, status: 500},
		"write, reply lost":   {answers: []answer{{}}, once: true, sent: 1, failure: "broke off"},
		"write, rate limited": {answers: []answer{after(429, "2")}, once: true,
			sent: 2, status: 200, least: 2 * time.Second, most: 2 * time.Second},
		"429 without a time": {answers: []answer{{status: 429}}, sent: 2, status: 200, least: time.Second, most: time.Second},
		"time-out": {answers: []answer{{status: hang}}, sent: 1,
			failure: "did not answer in time", least: defaultTimeout, most: defaultTimeout},
		"redirect":              {answers: []answer{{status: 307, header: http.Header{"Location": {"/y"}}}}, sent: 1, status: 307},
		"reply at the limit":    {answers: []answer{{status: 200, body: "12345678"}}, sent: 1, status: 200},
		"reply above the limit": {answers: []answer{{status: 200, body: "123456789"}}, sent: 1, failure: "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, s := newCaller(t, Options{}, tt.answers...)
				req, start := read, time.Now()
				req.Idempotent = !tt.once
				reply, err := c.Do(t.Context(), req)
				if took := time.Since(start); s.sent != tt.sent || reply.Status != tt.status || took < tt.least || took > tt.most {
					t.Errorf("%d requests in %v gave %d, want %+v", s.sent, took, reply.Status, tt)
				}
				if (err != nil) != (tt.failure != "") {
					t.Fatalf("got error %v, want %q", err, tt.failure)
				}
				if err != nil &&
					(!tailnet.Is(err, tailnet.Unavailable) || !strings.Contains(err.Error(), tt.failure) || strings.Contains(err.Error(), "54321")) {
					t.Errorf("got error %#v, want %q and no local port", err, tt.failure)
				}
			})
		})
	}
}

func TestLongRetryAfterStopsEveryCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, s := newCaller(t, Options{Scale: 0.01}, after(503, "60"))
		start := time.Now()
		if reply, err := c.Do(t.Context(), read); err != nil || reply.RetryAfter != time.Minute {
			t.Fatalf("got %+v, %v; want to be told to wait a minute", reply, err)
		}

		time.Sleep(20 * time.Second)
		_, err := c.Do(t.Context(), read)
		if e, ok := errors.AsType[*tailnet.Error](err); !ok || e.RetryAfter != 40*time.Second ||
			time.Since(start) != 20*time.Second || s.sent != 1 {
			t.Fatalf("got %#v after %d requests, want to fail at once with 40s left", err, s.sent)
		}

		time.Sleep(39 * time.Second)
		if reply, err := c.Do(t.Context(), read); err != nil || reply.Status != http.StatusOK || time.Since(start) != time.Minute {
			t.Errorf("got %+v, %v after %v; want to sit out the last second", reply, err, time.Since(start))
		}
	})
}

func TestRetryAfterHeader(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	date := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for _, tt := range []struct {
		value, date string
		want        time.Duration
		ok          bool
	}{
		{"7", "", 7 * time.Second, true},
		{"0", "", 0, true},
		{"99999999999999999999", "", maxHold, true},
		{date(time.Minute), "", time.Minute, true},
		{date(-time.Minute), "", 0, true},
		{date(time.Hour + time.Second), date(time.Hour), time.Second, true},
		{"", "", 0, false},
		{"-1", "", 0, false},
		{"soon", "", 0, false},
	} {
		if got, ok := retryAfter(http.Header{"Retry-After": {tt.value}, "Date": {tt.date}}, now); got != tt.want || ok != tt.ok {
			t.Errorf("%+v gives %v, %v", tt, got, ok)
		}
	}
}

func TestRateLimit(t *testing.T) {
	for o, want := range map[Options]time.Duration{{}: 500 * time.Millisecond, {Scale: 0.1}: 50 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			c, _ := newCaller(t, o)
			start := time.Now()
			for range 150 {
				if _, err := c.Do(t.Context(), read); err != nil {
					t.Fatal(err)
				}
			}
			if took := time.Since(start); (took - want).Abs() > time.Millisecond {
				t.Errorf("a burst and 100 more requests took %v, want %v", took, want)
			}
		})
	}
}

func TestA429LowersTheLimitForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newCaller(t, Options{}, answer{status: http.StatusTooManyRequests})
		timeOf := func(requests int) time.Duration {
			start := time.Now()
			for range requests {
				if _, err := c.Do(t.Context(), read); err != nil {
					t.Fatal(err)
				}
			}
			return time.Since(start).Round(time.Second)
		}
		timeOf(1)
		if took := timeOf(100); took != 5*time.Second {
			t.Errorf("100 requests after a 429 took %v", took)
		}
		time.Sleep(carefulTime)
		if took := timeOf(250); took != time.Second {
			t.Errorf("250 requests took %v once it was forgotten", took)
		}
	})
}

func TestCallersShareMetrics(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for range 2 {
		c, _ := newCaller(t, Options{Scale: 0.001, Registerer: registry}, answer{status: 500})
		if _, err := c.Do(t.Context(), read); err != nil {
			t.Fatal(err)
		}
	}
	families, err := registry.Gather()
	if err != nil || len(families) != 2 {
		t.Fatalf("got %v, %v; want a counter and a histogram", families, err)
	}
	for _, family := range families {
		counts := map[string]uint64{}
		for _, m := range family.GetMetric() {
			counts[m.GetLabel()[0].GetValue()+" "+m.GetLabel()[1].GetValue()] = uint64(m.GetCounter().GetValue()) + m.GetHistogram().GetSampleCount()
		}
		if len(counts) != 2 || counts["read ok"] != 2 || counts["read server_error"] != 2 {
			t.Errorf("%s counts %v", family.GetName(), counts)
		}
	}
}

func TestASlowRequestGetsTwoMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newCaller(t, Options{}, answer{status: hang})
		start := time.Now()
		_, err := c.Do(t.Context(), Request{Method: http.MethodGet, URL: "http://127.0.0.1/", Slow: true})
		if took := time.Since(start); err == nil || took != 2*time.Minute {
			t.Errorf("it took %s and gave %v", took, err)
		}
	})
}
