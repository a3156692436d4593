package streams

import "sync/atomic"

// MaxHandshakes bounds a Server's TLS clients that are yet to be relayed, and
// so are under no limit of package l4. One more is reset.
const MaxHandshakes = 4096

// handshakes counts those clients.
type handshakes struct{ open atomic.Int32 }

// begin reports whether there is room. If so, the caller must call end.
func (h *handshakes) begin() bool {
	if h.open.Add(1) > MaxHandshakes {
		h.end()
		return false
	}
	return true
}

func (h *handshakes) end() { h.open.Add(-1) }
