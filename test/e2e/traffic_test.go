package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/lab/control"
)

// fetch gets a URL from the laptop on a new connection, and decodes the app's answer.
func (w *world) fetch(ctx context.Context, url string) (app.Reply, error) {
	var reply app.Reply
	body, err := w.laptop.Get(ctx, url)
	if err == nil {
		err = json.Unmarshal([]byte(body), &reply)
	}
	return reply, err
}

// awaitApp waits until the named app answers a URL.
func (s *scene) awaitApp(url, name string) (reply app.Reply) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if reply, err = s.fetch(ctx, url); err == nil && reply.Name != name {
			err = fmt.Errorf("%s is answered by %q, want %q", url, reply.Name, name)
		}
		return err
	})
	return reply
}

// awaitStatus waits until a URL gives a status, and returns the response's headers.
func (s *scene) awaitStatus(url string, status int) (header http.Header) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		resp, err := s.laptop.HTTP.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if header = resp.Header; resp.StatusCode != status {
			return fmt.Errorf("%s gives %d, want %d", url, resp.StatusCode, status)
		}
		return nil
	})
	return header
}

// openWebSocket connects to the app's echo. The function it returns fails the
// test unless that same connection still works.
func (s *scene) openWebSocket(hostname string) (stillOpen func()) {
	s.t.Helper()
	conn, _, err := websocket.Dial(s.t.Context(), "wss://"+s.fqdn(hostname)+"/ws", &websocket.DialOptions{HTTPClient: &http.Client{Transport: s.laptop.Transport()}})
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.CloseNow() })
	return func() {
		s.t.Helper()
		ctx, cancel := context.WithTimeout(s.t.Context(), *patience)
		defer cancel()
		check(s.t, conn.Write(ctx, websocket.MessageText, []byte("ping")))
		if _, echo, err := conn.Read(ctx); err != nil || string(echo) != "ping" {
			s.t.Fatalf("the WebSocket echoed %q: %v", echo, err)
		}
	}
}

// sharedAddress waits for a Tailscale Service, and until accept takes it.
func (s *scene) sharedAddress(hostname string, accept func(control.Service) bool) (service control.Service) {
	s.t.Helper()
	s.eventually(func(context.Context) (err error) {
		if service, err = s.tailnet.Service("svc:" + hostname); err == nil && !accept(service) {
			err = fmt.Errorf("the Tailscale Service is %+v", service)
		}
		return err
	})
	return service
}

// tally is the result of steady traffic.
type tally struct {
	served int
	// unconnected are attempts whose TCP connection was refused or timed out,
	// and broken those that failed after it was made.
	unconnected, broken []error
	// longestGap is the longest time in which no request succeeded.
	longestGap time.Duration
}

// traffic is clients that each fetch a URL again and again, on a new
// connection and with no retries.
type traffic struct {
	served  atomic.Int64
	stop    context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	last time.Time
	tally
}

func (s *scene) startTraffic(url string, clients int) *traffic {
	return s.startAttempts(clients, func() (bool, error) { return s.attempt(url) })
}

// startAttempts is startTraffic for any kind of request.
func (s *scene) startAttempts(clients int, attempt func() (connected bool, err error)) *traffic {
	ctx, stop := context.WithCancel(s.t.Context())
	load := &traffic{stop: stop, last: time.Now()}
	s.t.Cleanup(func() { load.end() })
	for range clients {
		load.running.Go(func() {
			pace := time.NewTicker(50 * time.Millisecond)
			defer pace.Stop()
			for ; ctx.Err() == nil; <-pace.C {
				load.count(attempt())
			}
		})
	}
	return load
}

// attempt allows a connection 10 s, in which TCP sends its SYN four times.
func (s *scene) attempt(url string) (connected bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var dialled atomic.Bool
	transport := s.laptop.Transport()
	defer transport.CloseIdleConnections()
	transport.DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := s.laptop.DialContext(ctx, network, address)
		dialled.Store(err == nil)
		return conn, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return dialled.Load(), err
	}
	defer resp.Body.Close()
	if _, err = io.Copy(io.Discard, resp.Body); err == nil && resp.StatusCode != http.StatusOK {
		err = errors.New(resp.Status)
	}
	return true, err
}

func (l *traffic) count(connected bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		l.tally.served = int(l.served.Add(1))
		l.longestGap, l.last = max(l.longestGap, time.Since(l.last)), time.Now()
	case connected:
		l.broken = append(l.broken, err)
	default:
		l.unconnected = append(l.unconnected, err)
	}
}

// awaitMore waits until n more requests have succeeded.
func (s *scene) awaitMore(load *traffic, n int64) {
	s.t.Helper()
	goal := load.served.Load() + n
	s.eventually(func(context.Context) error {
		if served := load.served.Load(); served < goal {
			return fmt.Errorf("%d more requests should have succeeded", goal-served)
		}
		return nil
	})
}

// end lets the requests in flight finish.
func (l *traffic) end() tally {
	l.stop()
	l.running.Wait()
	return l.tally
}
