package e2e_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/towline-k8s/towline/lab"
)

// This file keeps allowed and refused callers going during an upgrade, and judges what they saw.

var (
	errWrongAnswer = errors.New("wrong answer")
	errAdmitted    = errors.New("admitted")
)

const (
	// callTimeout lets TCP send its SYN four times.
	callTimeout = 10 * time.Second
	// refusalTimeout is short, as nothing watches the rule while a request waits for a replica that has gone.
	refusalTimeout = 2 * time.Second
)

// endpoint is an address on the tailnet, as one client reaches it.
type endpoint struct {
	from    *lab.Client
	address netip.Addr
	roots   *x509.CertPool
}

func (e endpoint) by(from *lab.Client) endpoint { e.from = from; return e }

// transport speaks HTTP/1.1, so that a request that times out takes its dead connection with it.
func (e endpoint) transport(connected *atomic.Bool) *http.Transport {
	return &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: e.roots},
		TLSHandshakeTimeout: callTimeout,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			conn, err := e.dial(ctx, port)
			connected.Store(err == nil)
			return conn, err
		},
	}
}

func (e endpoint) dial(ctx context.Context, port string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return e.from.DialContext(ctx, "tcp", net.JoinHostPort(e.address.String(), port))
}

// getAnswer gives a response's status, and as text its Location and body.
func getAnswer(transport http.RoundTripper, url string, timeout time.Duration) (status int, text string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, resp.Header.Get("Location") + string(body), err
}

// call is one attempt of an allowed caller, on a new connection.
type call func() (connected bool, err error)

// gets is a request whose answer must have the status, and contain want.
func (e endpoint) gets(url string, status int, want string) call {
	return func() (bool, error) {
		var connected atomic.Bool
		transport := e.transport(&connected)
		defer transport.CloseIdleConnections()
		got, text, err := getAnswer(transport, url, callTimeout)
		if err == nil && (got != status || !strings.Contains(text, want)) {
			err = fmt.Errorf("%w: %d %.100q", errWrongAnswer, got, text)
		}
		return connected.Load(), err
	}
}

// reachesApp is a request that the named app must answer.
func (e endpoint) reachesApp(url, name string) call {
	return e.gets(url, http.StatusOK, fmt.Sprintf(`"name":%q`, name))
}

// echoes sends a byte to a TCP port, and waits for it to come back.
func (e endpoint) echoes(port string) call {
	return func() (bool, error) {
		conn, err := e.dial(context.Background(), port)
		if err != nil {
			return false, err
		}
		defer func() { _ = conn.Close() }()
		return true, echoOnce(conn, 1, callTimeout)
	}
}

// refusal is one attempt of a caller that a rule excludes. It gives nil if the proxy refused it,
// errAdmitted if the backend answered, and another error if that stayed unknown.
type refusal func() error

// isForbidden keeps its connections open, which makes frequent requests cheap.
func (e endpoint) isForbidden(url string) refusal {
	transport := e.transport(new(atomic.Bool))
	return func() error {
		status, text, err := getAnswer(transport, url, refusalTimeout)
		switch {
		case status == http.StatusOK:
			return fmt.Errorf("%w: %.100q", errAdmitted, text)
		case err == nil && status != http.StatusForbidden:
			return fmt.Errorf("%w: %d %.100q", errWrongAnswer, status, text)
		}
		return err
	}
}

func (e endpoint) getsNoEcho(port string) refusal {
	return func() error {
		var failure net.Error
		switch _, err := e.echoes(port)(); {
		case err == nil:
			return errAdmitted
		case errors.As(err, &failure) && failure.Timeout():
			return err
		}
		return nil
	}
}

// caller repeats a call or a refusal until it is ended.
type caller struct {
	name string
	// replicated says that a group of two serves it, which must take every connection.
	replicated bool
	load       *traffic
}

// callers are all that run in a test.
type callers struct {
	s   *scene
	all []caller
}

func (c *callers) await(name string, attempt call) {
	c.s.t.Helper()
	c.s.eventually(func(context.Context) error {
		if _, err := attempt(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

// allow waits until a call succeeds, and then repeats it.
func (c *callers) allow(name string, replicated bool, attempt call) {
	c.s.t.Helper()
	c.await(name, attempt)
	interval := 2 * time.Second
	if replicated {
		interval = 500 * time.Millisecond
	}
	c.all = append(c.all, caller{name, replicated, c.s.startAttemptsEvery(interval, 1, func() (bool, error) {
		connected, err := attempt()
		// A dial gives these if its handshake was completed, and the address moved before the dialler ran again.
		return connected || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE), withTime(err)
	})})
}

// refuse waits until a caller is refused, and then has it try again and again.
func (c *callers) refuse(name string, attempt refusal) {
	c.s.t.Helper()
	c.await(name, func() (bool, error) { return true, attempt() })
	load := c.s.startAttemptsEvery(400*time.Millisecond, 1, func() (bool, error) { return true, withTime(attempt()) })
	c.all = append(c.all, caller{name: name, load: load})
}

// withTime lets a failure be found in the Pods' logs.
func withTime(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("at %s: %w", time.Now().Format("15:04:05.000"), err)
}

// awaitAll waits until each caller has again got what it should.
func (c *callers) awaitAll() {
	c.s.t.Helper()
	goals := make([]int64, len(c.all))
	for i, one := range c.all {
		goals[i] = one.load.served.Load() + 1
	}
	c.s.eventually(func(context.Context) error {
		for i, one := range c.all {
			if one.load.served.Load() < goals[i] {
				return fmt.Errorf("%s has stopped working", one.name)
			}
		}
		return nil
	})
}

// end fails the test if a rule was ever open, an answer was wrong, or a group took no connection.
// A group may lose the one request that is in flight, each time that its address moves.
func (c *callers) end(moves int) {
	for _, one := range c.all {
		one.load.stop()
	}
	for _, one := range c.all {
		result := one.load.end()
		c.s.t.Logf("%-38s %4d as expected, %2d not connected, %2d failed, longest gap %4.1f s",
			one.name+":", result.served, len(result.unconnected), len(result.broken), result.longestGap.Seconds())
		for _, fault := range []error{errAdmitted, errWrongAnswer} {
			if i := slices.IndexFunc(result.broken, func(err error) bool { return errors.Is(err, fault) }); i >= 0 {
				c.s.t.Errorf("%s: %v", one.name, result.broken[i])
			}
		}
		if one.replicated && (len(result.unconnected) > 0 || len(result.broken) > moves) {
			c.s.t.Errorf("%s: connections failed with %v, and requests with %v", one.name, result.unconnected, result.broken)
		}
	}
}
