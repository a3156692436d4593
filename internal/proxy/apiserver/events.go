package apiserver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"tailscale.com/sessionrecording"
)

const (
	// maxEventBody is the largest object that the API server accepts. Of a
	// longer body, such as one for a proxied Service, an event has the start.
	maxEventBody = 3 << 20
	eventTimeout = 5 * time.Second
)

// newEventClient keeps connections open. The library's SendEvent makes a new
// one for each event, and has no deadline.
func newEventClient(dial func(context.Context, string, string) (net.Conn, error)) *http.Client {
	return &http.Client{
		Timeout:       eventTimeout,
		Transport:     &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// report tells the first recorder that listens about a request. It leaves the body to be read again.
func (p *Proxy) report(r *http.Request, c *caller, info requestInfo) error {
	p.eventsAttempted.Inc()
	body, err := io.ReadAll(io.LimitReader(r.Body, maxEventBody))
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
	if err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	event, err := json.Marshal(sessionrecording.Event{
		Type:       sessionrecording.KubernetesAPIEventType,
		Timestamp:  time.Now().Unix(),
		UserAgent:  r.UserAgent(),
		Request:    sessionrecording.Request{Method: r.Method, Path: r.URL.RequestURI(), Body: body, QueryParameters: r.URL.Query()},
		Kubernetes: info,
		Source:     c.source,
	})
	if err != nil {
		return fmt.Errorf("encoding the event: %w", err)
	}
	var failures []error
	for _, recorder := range c.recorders {
		if err = p.sendEvent(r.Context(), recorder, event); err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func (p *Proxy) sendEvent(ctx context.Context, recorder netip.AddrPort, event []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+recorder.String()+"/v2/event", bytes.NewReader(event))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	// This sends no header. It allows a second try when a kept connection turns out to be closed.
	req.Header["Idempotency-Key"] = nil
	resp, err := p.events.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // Only a finished answer frees the connection.
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("recorder %s answered %s", recorder, resp.Status)
	}
	return nil
}
