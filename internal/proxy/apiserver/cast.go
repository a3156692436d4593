package apiserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"tailscale.com/sessionrecording"
)

// cast writes a session in the asciicast v2 format: a header, then one JSON
// array for each event. It is safe for concurrent use.
type cast struct {
	mu       sync.Mutex
	out      *json.Encoder
	terminal bool
	// header is nil once it is written.
	header *sessionrecording.CastHeader
	start  time.Time
	// partial holds, by stream, the first bytes of a character whose rest is still to come.
	partial map[uint32][]byte
}

func newCast(w io.Writer, terminal bool, header sessionrecording.CastHeader) *cast {
	header.Version = 2
	if terminal {
		header.Width, header.Height = 80, 24
	}
	return &cast{out: json.NewEncoder(w), terminal: terminal, header: &header, partial: map[uint32][]byte{}}
}

// begin starts the clock. A terminal's header waits for the first event,
// which is usually its size.
func (c *cast) begin() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.start = time.Now()
	c.header.Timestamp = c.start.Unix()
	if c.terminal {
		return nil
	}
	return c.writeHeader()
}

func (c *cast) output(stream uint32, data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	data = append(c.partial[stream], data...)
	whole := wholeCharacters(data)
	c.partial[stream] = slices.Clone(data[whole:])
	return c.event("o", data[:whole])
}

// wholeCharacters is the length of data without an unfinished last character.
func wholeCharacters(data []byte) int {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}

// resize takes a message of the resize stream. What is not a size is left to the server to refuse.
func (c *cast) resize(message []byte) error {
	size, ok := parseSize(message)
	if !ok {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.header != nil {
		c.header.Width, c.header.Height = int(size.Width), int(size.Height)
		return c.writeHeader()
	}
	return c.event("r", fmt.Appendf(nil, "%dx%d", size.Width, size.Height))
}

type terminalSize struct{ Width, Height uint16 }

func parseSize(message []byte) (size terminalSize, ok bool) {
	ok = json.Unmarshal(message, &size) == nil
	return size, ok
}

// end writes what is held back, and reports whether the session ever began.
func (c *cast) end() (began bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.start.IsZero() {
		return false, nil
	}
	err = c.writeHeader()
	for _, stream := range slices.Sorted(maps.Keys(c.partial)) {
		err = errors.Join(err, c.event("o", c.partial[stream]))
	}
	return true, err
}

func (c *cast) writeHeader() error {
	header := c.header
	if header == nil {
		return nil
	}
	c.header = nil
	return c.out.Encode(header)
}

func (c *cast) event(code string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if err := c.writeHeader(); err != nil {
		return err
	}
	return c.out.Encode([3]any{time.Since(c.start).Round(time.Microsecond).Seconds(), code, string(data)})
}
