package node

import (
	"bytes"
	"slices"
	"testing"

	"tailscale.com/net/packet"
)

// FuzzSegment checks that the parts of a segment make up its packet, and that a damaged one is not intact.
func FuzzSegment(f *testing.F) {
	for _, six := range []bool{false, true} {
		whole := newSender(six, 1000).next(100, 0)
		f.Add(whole)
		f.Add(whole[:50])
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var p packet.Parsed
		p.Decode(bytes.Clone(raw))
		s := readSegment(&p)
		if s.payload == nil {
			return
		}
		if !bytes.Equal(slices.Concat(s.ip, []byte(s.tcp), s.payload), raw) || s.continues(s) {
			t.Fatalf("%x is read as %+v", raw, s)
		}
		was := s.intact()
		if s.payload[0] ^= 1; was && s.intact() {
			t.Errorf("%x is intact with a bit changed", raw)
		}
	})
}
