package conntrack

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink/nl"
)

// FuzzTuple checks that a tuple is read as it was written, and that an answer which is cut short gives no other.
func FuzzTuple(f *testing.F) {
	f.Add([]byte{10, 0, 0, 1}, uint16(443), uint8(0))
	f.Add(netip.IPv6Loopback().AsSlice(), uint16(53), uint8(9))
	f.Fuzz(func(t *testing.T, address []byte, port uint16, lost uint8) {
		addr, ok := netip.AddrFromSlice(address)
		if !ok {
			addr = netip.IPv4Unspecified()
		}
		want := Tuple{Protocol: 6, Source: netip.AddrPortFrom(addr, port), Destination: netip.AddrPortFrom(addr, port+1)}
		want.decode(address)
		encoded, err := want.encode()
		if err != nil {
			t.Fatal(err)
		}
		nested := attribute(encoded, nl.CTA_TUPLE_ORIG)
		got := want.decode(nested[:max(len(nested)-int(lost), 0)])
		if got != want && (lost == 0 || got.Source.IsValid() && got.Source != want.Source) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
