package l7

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/pick"
)

// Limits on mirrors. A copy beyond them is dropped, so that a slow mirror
// holds up no request.
const (
	// MaxMirrorBody bounds the body of a request that is copied.
	MaxMirrorBody = 256 << 10
	// MaxMirrorsInFlight bounds the copies that one mirror has yet to answer.
	MaxMirrorsInFlight = 128
	// MirrorTimeout bounds each copy.
	MirrorTimeout = 30 * time.Second
)

type mirror struct {
	backend  *backend
	chosen   pick.Weighted[bool]
	inFlight atomic.Int32
}

func (c compiler) compileMirror(in towlinev1.Mirror) (*mirror, error) {
	b, err := c.compileBackend(in.Backend)
	if err != nil {
		return nil, err
	}
	m := &mirror{backend: b}
	if in.Denominator <= 0 {
		in.Numerator, in.Denominator = 1, 1
	}
	m.chosen.Add(true, in.Numerator)
	m.chosen.Add(false, in.Denominator-in.Numerator)
	return m, nil
}

// mirror sends copies of a rewritten request, once its body has passed through.
func (p *Proxy) mirror(mirrors []*mirror, out *http.Request, caller netip.Addr) {
	var chosen []*mirror
	for _, m := range mirrors {
		if m.chosen.Next() {
			chosen = append(chosen, m)
		}
	}
	if len(chosen) == 0 || out.Header.Get("Upgrade") != "" || out.ContentLength > MaxMirrorBody {
		return
	}
	pattern := out.Clone(p.running)
	if loginStepOf(pattern.Header) != noLogin {
		// Copies travel on shared connections, which this would log in.
		pattern.Header.Del("Authorization")
	}
	send := func(body []byte) {
		for _, m := range chosen {
			if m.inFlight.Add(1) > MaxMirrorsInFlight {
				m.inFlight.Add(-1)
				continue
			}
			go p.sendCopy(m, pattern, body, caller)
		}
	}
	if out.Body == nil {
		send(nil)
	} else {
		out.Body = &recordedBody{ReadCloser: out.Body, limit: MaxMirrorBody, complete: send}
	}
}

func (p *Proxy) sendCopy(m *mirror, pattern *http.Request, body []byte, caller netip.Addr) {
	defer m.inFlight.Add(-1)
	ctx, cancel := context.WithTimeout(p.running, MirrorTimeout)
	defer cancel()
	req := pattern.Clone(ctx)
	req.Body, req.ContentLength, req.TransferEncoding, req.Trailer = nil, int64(len(body)), nil, nil
	req.Header.Del("Expect")
	if req.UserAgent() == "" {
		req.Header.Set("User-Agent", "") // Otherwise net/http sends its own.
	}
	if len(body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	resp, err := m.backend.roundTrip(req, caller)
	if err != nil {
		p.log.V(1).Info("Mirror failed", "service", m.backend.Service, "cause", err)
		return
	}
	// Reading a short answer to its end keeps the connection for the next copy.
	_, _ = io.CopyN(io.Discard, resp.Body, MaxMirrorBody)
	_ = resp.Body.Close()
}

// recordedBody keeps what is read from it, and hands that over at the end.
type recordedBody struct {
	io.ReadCloser
	limit int
	kept  []byte
	// complete is nil once it has been called, or the body has proved too long.
	complete func([]byte)
}

func (b *recordedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.complete == nil || len(b.kept)+n > b.limit {
		b.kept, b.complete = nil, nil
		return n, err
	}
	if b.kept = append(b.kept, p[:n]...); err == io.EOF {
		b.complete(b.kept)
		b.complete = nil
	}
	return n, err
}
