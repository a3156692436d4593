package l7

import (
	"errors"
	"io"
	"syscall"
	"time"
)

// An answer may come before its upload has ended. Closing a connection with unread
// bytes resets it, and the sender's failed write then hides the answer that it has been sent.
const (
	// lingerTimeout bounds how long the rest of a caller's upload is discarded, and lingerIdleTimeout a pause in it.
	lingerTimeout     = 30 * time.Second
	lingerIdleTimeout = 5 * time.Second
)

// linger lets a caller finish an upload that has been answered, as many read nothing until then.
func (c *conn) linger() {
	if errors.Is(c.CloseWrite(), errors.ErrUnsupported) {
		return // The caller could not tell that the answer is over.
	}
	buf := buffers.Get()
	defer buffers.Put(buf)
	for start := time.Now(); time.Since(start) < lingerTimeout; {
		if c.SetReadDeadline(time.Now().Add(lingerIdleTimeout)) != nil {
			return
		}
		if _, err := c.Conn.Read(buf); err != nil {
			return
		}
	}
}

// mayHoldAnswer reports whether a write failed because the backend closed in the middle of a request,
// while what it sent is yet to be read. That read then ends the request, with an answer or without.
func (c *meteredConn) mayHoldAnswer(err error) bool {
	return isHangUp(err) && c.written.Load() > c.requestStart.Load() && !c.readEnded.Load()
}

// endedByReset is a refusal without a length. It ends with its connection, which the unread upload resets.
type endedByReset struct{ io.ReadCloser }

func (b endedByReset) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, syscall.ECONNRESET) {
		err = io.EOF
	}
	return n, err
}
